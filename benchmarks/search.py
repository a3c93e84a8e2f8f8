"""Regret of henas after N evaluations against its peers after 2N.

    python benchmarks/search.py TABLES --cache search.jsonl

Runs are cached by problem, method and seed. After changing a method, delete its lines from the cache.
"""

import argparse
from pathlib import Path

from search_problems import PROBLEMS, Problem, Results, load_problem, mean_and_error, print_table

BUDGETS = 25, 50
PEERS = "random", "evolution", "optuna-tpe", "optuna-gp"


def run(problem: Problem, method: str, seed: int) -> list[float]:
    if method.startswith("optuna"):
        from search_peers import run_optuna

        return run_optuna(problem, method, seed, 2 * max(BUDGETS))
    if method == "henas":
        return problem.search(method, seed, max(BUDGETS))
    return problem.search(method, seed, 2 * max(BUDGETS), batch=1)  # peers hear every result at once


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--cache", type=Path, default=Path("search.jsonl"))
    parser.add_argument("--problems", nargs="+", default=PROBLEMS, choices=PROBLEMS)
    parser.add_argument("--methods", nargs="+", default=["henas", *PEERS], choices=["henas", *PEERS])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--slow-seeds", type=int, default=5, help="for Optuna GP on the predictor")
    arguments = parser.parse_args()
    results, rows = Results(arguments.cache), []
    for name in arguments.problems:
        problem = load_problem(name, arguments.tables, results)
        seeds = {"optuna-gp": arguments.slow_seeds} if problem.noise else {}
        curves = {
            method: [
                results.get(f"{name}/{method}/{seed}", run, problem, method, seed)
                for seed in range(seeds.get(method, arguments.seeds))
            ]
            for method in arguments.methods
        }
        for budget in BUDGETS:
            cells = [
                mean_and_error([curve[(budget if method == "henas" else 2 * budget) - 1] for curve in runs])
                for method, runs in curves.items()
            ]
            rows.append([name, str(budget), *cells])
    print_table(["Problem", "N", *arguments.methods], rows)


if __name__ == "__main__":
    main()
