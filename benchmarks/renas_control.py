"""Searched networks against random wiring and operations, under the same limit and with the same training.

    python benchmarks/renas_control.py cifar10 --out runs/control

Each seed is one run with `control=True`. The same command resumes, and more seeds add to those that are done.
"""

import argparse
from pathlib import Path

from scipy import stats

import netwright
from netwright.units import format_count


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--max-madds", default="4M")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--search-epochs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("an interval needs at least two seeds")
    print("| Seed | Searched | Random |\n|---|---|---|")
    differences = []
    for seed in range(arguments.seeds):
        result = netwright.search(
            arguments.data,
            method="renas",
            max_madds=arguments.max_madds,
            epochs=arguments.epochs,
            out=arguments.out / f"seed{seed}",
            seed=seed,
            control=True,
            options={"search_epochs": arguments.search_epochs},
        )
        searched, control = result.searched, result.control
        cells = (
            f"{each['test_accuracy']:.2%} at {format_count(each['madds'])}" for each in (searched, control)
        )
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)
        differences.append(100 * (searched["test_accuracy"] - control["test_accuracy"]))
    low, high = stats.ttest_1samp(differences, 0).confidence_interval(0.95)
    print(f"\nSearched less random: {(low + high) / 2:+.2f} points")
    print(f"95% paired t interval: {low:+.2f} to {high:+.2f}")


if __name__ == "__main__":
    main()
