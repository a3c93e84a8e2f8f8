"""Regret of henas against peers that get more evaluations: three times as many on tables, twice on ranges.

    python -m benchmarks.search.regret TABLES --half held-out --cache search.jsonl

Runs are cached by problem, method and seed. After changing a method, delete its lines from the cache.
SMAC3 needs `pip install smac`, in an environment of its own. Tune nothing on the held-out half.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.search.peers import run_peer
from benchmarks.search.problems import HALVES, Problem, Results, load_problem, print_table

SEEDS = {"henas": 20, "random": 20, "evolution": 20, "optuna-tpe": 20, "optuna-gp": 10, "smac": 3}
TABLE_BUDGETS, RANGE_BUDGETS = (25, 75), (40, 80)  # for henas, and for its peers


def run(problem: Problem, method: str, seed: int, evaluations: int) -> list[float]:
    if method in ("henas", "random", "evolution"):
        return problem.search(method, seed, evaluations)
    return run_peer(problem, method, seed, evaluations)


def summary(regrets: list[float]) -> str:
    error = np.std(regrets, ddof=1) / len(regrets) ** 0.5
    return f"{np.mean(regrets):.4g} ± {error:.2g} ({np.median(regrets):.4g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--half", default="held-out", choices=HALVES)
    parser.add_argument("--cache", type=Path, default=Path("search.jsonl"))
    parser.add_argument("--problems", nargs="+", help="in place of a whole half")
    parser.add_argument("--methods", nargs="+", default=list(SEEDS), choices=SEEDS)
    parser.add_argument("--seeds", type=int, help=f"for every method, in place of {SEEDS}")
    parser.add_argument("--equal", action="store_true", help="show the peers at the budget of henas")
    arguments = parser.parse_args()
    results, rows = Results(arguments.cache), []
    for name in arguments.problems or HALVES[arguments.half]:
        problem = load_problem(name, arguments.tables, results)
        ours, theirs = RANGE_BUDGETS if problem.space.ranges else TABLE_BUDGETS
        rows.append([name])
        for method in arguments.methods:
            budget = ours if method == "henas" else theirs
            curves = [
                results.get(f"{name}/{method}/{seed}", run, problem, method, seed, budget)
                for seed in range(arguments.seeds or SEEDS[method])
            ]
            rows[-1].append(summary([curve[(ours if arguments.equal else budget) - 1] for curve in curves]))
    print_table(["Problem", *arguments.methods], rows)


if __name__ == "__main__":
    main()
