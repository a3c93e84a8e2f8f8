"""The searched network at each budget, against the best stock network at that budget and at twice it.

    python benchmarks/half_cost.py flowers.zip runs/half --budgets 10 20 40 --seeds 0 1 2 --epochs 10

Budgets are in millions of multiply-adds. All networks get the same epochs. Runs resume, and `--jobs` of
them run at a time, which suits a GPU.
"""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

from netwright.pipeline.run import Run
from netwright.report.verdict import paired_interval


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[10, 20, 40])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    def search(budget: int, seed: int) -> dict:
        folder = arguments.out / f"{budget}M-seed{seed}"
        options = [
            f"--out={folder}",
            f"--max-madds={budget}M",
            f"--seed={seed}",
            f"--epochs={arguments.epochs}",
        ]
        command = [sys.executable, "-m", "netwright", "search", arguments.data, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return Run(folder).get("outcome")

    def correct(role: str, budget: int) -> np.ndarray:
        """Over the test images of all seeds. One seed has the same ones at every budget."""
        outcomes = [runs[budget, seed].result() for seed in arguments.seeds]
        return np.concatenate([np.equal(each["predictions"][role], each["labels"]) for each in outcomes])

    budgets = sorted({factor * budget for budget in arguments.budgets for factor in (1, 2)})
    with ThreadPoolExecutor(arguments.jobs) as pool:
        runs = {key: pool.submit(search, *key) for key in product(budgets, arguments.seeds)}
        print("| Budget | Searched | Stock | Stock at twice the budget | Searched minus that, 95% interval |")
        for budget in budgets:
            searched, stock, rival = correct("searched", budget), correct("stock", budget), "| |"
            if budget in arguments.budgets:
                gain = paired_interval(searched, doubled := correct("stock", 2 * budget))
                points = f"{100 * gain.estimate:+.1f} ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"
                rival = f"{doubled.mean():.1%} | {points} |"
            print(f"| {budget}M | {searched.mean():.1%} | {stock.mean():.1%} | {rival}", flush=True)


if __name__ == "__main__":
    main()
