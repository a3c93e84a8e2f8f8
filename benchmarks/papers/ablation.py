"""The HENAS paper's ablations, and the paper's search against the default one.

    python -m benchmarks.papers.ablation TABLES surrogate    Table IV, on the two measured OFA tables
    python -m benchmarks.papers.ablation TABLES search       Table V, on the OFA predictor with noise

Runs are cached. The trees are grown as in ablation_trees.py, which is first checked against scikit-learn.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.stats import kendalltau

from benchmarks.papers.ablation_trees import QuickTrees
from benchmarks.search.problems import MEASURED, Measured, Results, load_problem, mean_and_error, print_table
from netwright.studies.published_henas import PaperHenas
from netwright.studies.surrogates.boosted import BoostedTrees

ROUNDS, ROUND, DRAWN, UNCERTAIN = 4, 100, 300, 10
LONGEST = 100  # evaluations that henas gets to catch up
SURROGATES = {
    "Proposed": {},
    "Without one-hot": {"one_hot": False},
    "Without confidence": {"confidence": False},
    "Without augmentation or confidence": {"augmentation": False, "confidence": False},
}
SEARCHES = {"Proposed": {}, "Without confidence": {"confidence": False}}


def surrogate_tau(data: Measured, method: PaperHenas, seed: int) -> float:
    generator = np.random.default_rng(seed)
    rest, test = data.split(seed, ROUNDS * ROUND + ROUND)  # a round to spare, so the last has a choice too

    def fit(rows: np.ndarray):
        return method.fit(data.space, data.at(rows), data.scores[rows], generator)

    train, rest = np.split(rest, [ROUND if method.confidence else ROUNDS * ROUND])
    while len(train) < ROUNDS * ROUND:
        drawn = generator.permutation(rest)[:DRAWN]
        fitness, spread = fit(train)(data.at(drawn))
        unsure = drawn[np.argsort(-np.where(fitness > fitness.mean(), spread, -1), kind="stable")[:UNCERTAIN]]
        others, rest = np.split(rest[~np.isin(rest, unsure)], [ROUND - UNCERTAIN])
        train = np.concatenate([train, unsure, others])
    return kendalltau(fit(train)(data.at(test))[0], data.scores[test])[0]


def require_same_trees(data: Measured) -> None:
    """On a few trees, since the two part ways at the first tie between splits."""
    for one_hot in True, False:
        rows = PaperHenas(one_hot=one_hot).encode(data.space, data.points[:400])
        quick, plain = (
            kind(rows, data.scores[:400], 20, 0).predict(rows) for kind in (QuickTrees, BoostedTrees)
        )
        np.testing.assert_allclose(quick, plain, atol=1e-6)


@mock.patch("netwright.studies.published_henas.BoostedTrees", QuickTrees)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("part", choices=["surrogate", "search"])
    parser.add_argument("--cache", type=Path, default=Path("search.jsonl"))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--trees", type=int, default=PaperHenas.trees)
    arguments = parser.parse_args()
    require_same_trees(Measured.read(arguments.tables / MEASURED[0]))
    results, trees = Results(arguments.cache), arguments.trees
    if arguments.part == "surrogate":
        tables = {file: Measured.read(arguments.tables / file) for file in MEASURED}
        header, digits, variants = ["Kendall's τ", *tables], 3, SURROGATES

        def run(column: str, switches: dict, seed: int) -> float:
            return surrogate_tau(tables[column], PaperHenas(trees=trees, **switches), seed)
    else:
        problem = load_problem("ofa-limited", arguments.tables, results)
        header, digits, variants = ["Regret", "ofa-limited"], 2, SEARCHES

        def run(column: str, switches: dict, seed: int) -> float:
            return problem.search("henas-paper", seed, None, trees=trees, **switches)[-1]

    cells: dict[tuple[str, str], list[float]] = {}
    for seed in range(arguments.seeds):  # outermost, so that a run cut short has whole seeds
        for name, switches in variants.items():
            for column in header[1:]:
                value = results.get(f"{column}/{name}, {trees} trees/{seed}", run, column, switches, seed)
                cells.setdefault((name, column), []).append(value)
    rows = [
        [name, *(mean_and_error(cells[name, column], digits) for column in header[1:])] for name in variants
    ]
    print_table(header, rows)
    if arguments.part == "search":
        curves = [
            results.get(f"ofa-limited/henas, {LONGEST}/{seed}", problem.search, "henas", seed, LONGEST)
            for seed in range(20)
        ]
        level = np.flatnonzero(np.mean(curves, axis=0) <= np.mean(cells["Proposed", header[1]]))
        print(
            "\nEvaluations after which henas has as little regret:",
            level[0] + 1 if level.size else f"over {LONGEST}",
        )


if __name__ == "__main__":
    main()
