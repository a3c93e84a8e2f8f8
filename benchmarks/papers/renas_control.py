"""What ReNAS gains over random networks, and how much of that is due to the links.

    python -m benchmarks.papers.renas_control cifar10 --out runs/control

Each seed trains three networks under the same limit, on the same splits and by the same recipe: the searched
one, one with its operations and random links, and one with random operations and links. The same command
resumes, and more seeds add to those that are done.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import netwright
from netwright.architectures.documents import read_architecture, to_document
from netwright.architectures.wired import OPERATIONS
from netwright.renas.derive import derive
from netwright.renas.plan import WiringPlan
from netwright.runs import state
from netwright.runs.folder import Run
from netwright.seeds import derive_seed
from netwright.units import format_count

COLUMNS = "Searched", "Searched operations, random links", "Random operations and links"


def with_random_links(folder, seed):
    """The operations of a run's network with links drawn at random, and widths fitted to the limit again."""
    plan = WiringPlan.from_document(Run(folder)[state.PLAN]["details"])
    kept = [name for dag in read_architecture(folder).dags for name in dag.operations]
    alpha = np.array([[name == each for each in OPERATIONS] for name in kept], float)
    generator, blocks = np.random.default_rng(derive_seed(seed, "random links")), plan.nodes * plan.blocks
    return derive(plan, alpha, list(generator.random((plan.dags, blocks, blocks))))


def run_seed(arguments, seed):
    """The figures of the three networks."""
    # The views are fixed, because a search would test them and `train` would not.
    same = {
        "epochs": arguments.epochs,
        "seed": seed,
        "device": arguments.device,
        "mirror": True,
        "turn": False,
    }
    searched = netwright.search(
        arguments.data,
        method="renas",
        max_madds=arguments.max_madds,
        out=arguments.out / f"seed{seed}",
        control=True,
        options={"search_epochs": arguments.search_epochs},
        **same,
    )
    shape = to_document(with_random_links(searched.folder, seed))
    relinked = netwright.train(shape, arguments.data, out=arguments.out / f"seed{seed}-links", **same)
    return searched.searched, relinked.searched, searched.control


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-madds", default="4M")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--search-epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--processes", type=int, default=1, help="seeds that run side by side")
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("an interval needs at least two seeds")
    with ProcessPoolExecutor(arguments.processes, multiprocessing.get_context("spawn")) as pool:
        rows = list(pool.map(partial(run_seed, arguments), range(arguments.seeds)))
    print(f"| Seed | {' | '.join(COLUMNS)} |\n|---|---|---|---|")
    for seed, row in enumerate(rows):
        cells = (f"{each['test_accuracy']:.1%} at {format_count(each['madds'])}" for each in row)
        print(f"| {seed} | {' | '.join(cells)} |")
    searched, *controls = 100 * np.array([[each["test_accuracy"] for each in row] for row in rows]).T
    print("\nThe searched network's lead in points, with its paired 95% t interval:")
    for name, control in zip(COLUMNS[1:], controls, strict=True):
        low, high = stats.ttest_rel(searched, control).confidence_interval(0.95)
        print(f"{name}: {np.mean(searched - control):+.1f} ({low:+.1f} to {high:+.1f})")


if __name__ == "__main__":
    main()
