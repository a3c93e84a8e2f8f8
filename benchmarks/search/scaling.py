"""How a search scales over workers.

    python -m benchmarks.search.scaling ray               one and two real workers, on evaluations of a second
    python -m benchmarks.search.scaling driver TABLES     many workers and large batches, by simulation

The simulation runs the real `Study` and its store on the OFA predictor at 250M, in batches of one candidate
for each worker, and times the driver. Evaluations are stand-ins that take no time, and are counted as
`--seconds` each. Sending a candidate to a worker is counted as the `ray` part measures it.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

import netwright as nw
from benchmarks.search.problems import Results, load_problem, mean_and_error, print_table
from netwright.architectures.ofa import PaperSpace

ROUNDS = 3  # timed batches, after the random first one


def busy(seconds):
    def evaluate(candidate):
        start = time.thread_time()
        while time.thread_time() - start < seconds:
            pass
        return float(sum(candidate.values()))

    return evaluate


def on_real_ray(arguments):
    paper, taken = PaperSpace(), {}
    space = nw.Space(paper.genes, unused=paper.unused, cost=lambda each: paper.decode(each).cost().madds)
    for workers in 1, 2:
        with tempfile.TemporaryDirectory() as folder, nw.on_ray(lambda: busy(1.0), workers) as evaluate_batch:
            start = time.perf_counter()
            with nw.Study(space, max_cost=300e6, storage=Path(folder, "study.db")) as study:
                study.run(evaluate_batch, arguments.evaluations)
            taken[workers] = time.perf_counter() - start
        overhead = taken[workers] * workers / arguments.evaluations - 1
        print(f"{workers} workers: {taken[workers]:.1f} s, {overhead:.1%} more than the evaluations alone")
    print(f"Two against one: {taken[1] / taken[2]:.2f} times")
    with nw.on_ray(lambda: busy(0), 1) as evaluate_batch:
        start = time.perf_counter()
        count = len(list(evaluate_batch([dict(study.best)] * 1000)))
        print(f"To a worker and back: {(time.perf_counter() - start) / count * 1000:.1f} ms")


def driver_seconds(problem, workers):
    """For each batch, without the evaluations."""
    with (
        tempfile.TemporaryDirectory() as folder,
        nw.Study(problem.space, max_cost=problem.max_cost, storage=Path(folder, "study.db")) as study,
    ):
        study.optimize(problem.truth, workers, batch=workers)
        start = time.perf_counter()
        study.optimize(problem.truth, (1 + ROUNDS) * workers, batch=workers)
    return (time.perf_counter() - start) / ROUNDS


def simulated(arguments):
    results, rows = Results(arguments.cache), []
    problem = load_problem("ofa-limited", arguments.tables, results)
    for workers in 4, 64, 512:
        driver = driver_seconds(problem, workers) + workers * arguments.round_trip / 1000
        used = [f"{seconds / (seconds + driver):.0%}" for seconds in arguments.seconds]
        curves = np.array(
            [
                results.get(
                    f"batches of {workers}/{seed}",
                    problem.search,
                    "henas",
                    seed,
                    max(256, 4 * workers),
                    workers,
                )
                for seed in range(arguments.seeds)
            ]
        )
        regrets = mean_and_error(curves[:, 4 * workers - 1]), mean_and_error(curves[:, 255])
        rows.append([str(workers), f"{driver:.2f} s", *used, *regrets])
    used = [f"Busy, at {seconds:g} s each" for seconds in arguments.seconds]
    print_table(
        ["Workers", "Driver, a batch", *used, "Regret after 4 batches", "After 256 evaluations"], rows
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["ray", "driver"])
    parser.add_argument("tables", type=Path, nargs="?")
    parser.add_argument("--evaluations", type=int, default=24, help="for the ray part")
    parser.add_argument("--seconds", type=float, nargs="+", default=[1, 60])
    parser.add_argument("--round-trip", type=float, default=1.1, help="milliseconds, from the ray part")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cache", type=Path, default=Path("search.jsonl"))
    arguments = parser.parse_args()
    (on_real_ray if arguments.part == "ray" else simulated)(arguments)


if __name__ == "__main__":
    main()
