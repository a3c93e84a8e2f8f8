"""CPU time of a suggestion beside Optuna's GP, and of a Study on the paper's 46 genes.

OMP_NUM_THREADS=1 python -m benchmarks.search.suggestions TABLES
"""

import argparse
import time
import warnings
from pathlib import Path

from benchmarks.search.peers import STARTUP, Optuna, locate
from benchmarks.search.problems import Problem, load_problem, print_table
from netwright import Space, Study
from netwright.architectures.ofa import PaperSpace

LIMIT, TRIALS = 300e6, 80
PROBLEMS = "hartmann-6", "training-mixed", "channel", "201"


def milliseconds(problem: Problem, method: str, seed: int) -> float:
    """The mean time to ask and to tell, over the trials in which Optuna's GP has a model."""
    if method == "henas":
        study = Study(problem.space, seed=seed)
        ask, tell = lambda: study.ask()[0], study.tell
    else:
        peer = Optuna(problem, method, seed)
        ask, tell = (
            lambda: problem.space.decode(locate(problem.space, peer.ask(None)).code),
            lambda _, score: peer.tell(score, None),
        )
    for trial in range(TRIALS):
        if trial == STARTUP + 1:  # after the first fit, which imports torch
            started = time.process_time()
        tell(candidate := ask(), problem.truth(candidate))
    return 1000 * (time.process_time() - started) / (TRIALS - STARTUP - 1)


def suggestions(tables: Path, seeds: int) -> None:
    rows = []
    for name in PROBLEMS:
        problem = load_problem(name, tables, None)
        *ours, theirs = (
            sum(milliseconds(problem, method, seed) for seed in range(seeds)) / seeds
            for method in ("henas", "sampler", "optuna-gp")
        )
        rows.append([name, f"{theirs:.0f}", *(f"{each:.1f} ({theirs / each:.1f}×)" for each in ours)])
    print_table(["Milliseconds", "Optuna GP", "Study", "HenasSampler"], rows)


def large_studies() -> None:
    paper = PaperSpace()
    space = Space(paper.genes, unused=paper.unused, cost=lambda each: paper.decode(each).cost().madds)

    def score(candidate) -> float:
        return paper.decode(candidate).cost().params ** 0.5 * candidate["resolution"]

    for batch in 4, 1:
        started = time.process_time()
        Study(space, max_cost=LIMIT).optimize(score, 200, batch=batch)
        print(f"200 trials in batches of {batch}: {time.process_time() - started:.1f} s")

    study = Study(space, max_cost=LIMIT)
    for candidate in Study(space, "random", max_cost=LIMIT, seed=1).ask(5000):
        study.add(candidate, score(candidate))
    started = time.process_time()
    study.ask(4)
    print(f"ask(4) at 5,000 trials, with a first fit: {time.process_time() - started:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    suggestions(arguments.tables, arguments.seeds)
    large_studies()
