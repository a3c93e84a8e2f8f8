"""Kendall's τ of the default surrogate on unseen networks, and its speed against the paper's.

python -m benchmarks.search.surrogate TABLES [--speed]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.stats import kendalltau

from benchmarks.search.problems import MEASURED, Measured, mean_and_error, print_table
from netwright.studies.published_henas import PaperHenas
from netwright.studies.surrogate import Surrogate

SIZES = 25, 100, 400


def default(data: Measured, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return Surrogate(data.space, data.at(train), data.scores[train]).predict(data.at(test))[0]


def published(data: Measured, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    predict = PaperHenas().fit(data.space, data.at(train), data.scores[train], np.random.default_rng(0))
    return predict(data.at(test))[0]


def cost_alone(data: Measured, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return np.array([point.cost for point in data.at(test)])


def judge(surrogate: Callable, data: Measured, size: int, seed: int) -> tuple[float, float]:
    """τ, and the CPU seconds to fit and predict."""
    rest, test = data.split(seed, size)
    started = time.process_time()
    predicted = surrogate(data, rest[:size], test)
    seconds = time.process_time() - started
    return kendalltau(predicted, data.scores[test])[0], seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--speed", action="store_true", help="time both surrogates: about a minute")
    arguments = parser.parse_args()
    seeds = range(arguments.seeds)
    if arguments.speed:
        import sklearn.ensemble  # noqa: F401  (so that its import is not timed)

        data = Measured.read(arguments.tables / MEASURED[0])
        ours = np.median([judge(default, data, max(SIZES), seed)[1] for seed in range(5)])
        tau, theirs = judge(published, data, max(SIZES), 0)
        print(f"CPU seconds: default {ours:.2f}, paper {theirs:.1f} (τ {tau:.3f}); {theirs / ours:.0f}×")
        return
    rows = []
    for file in MEASURED:
        data = Measured.read(arguments.tables / file)
        cases = [(cost_alone, 0), *((default, size) for size in SIZES)]
        taus = [[judge(surrogate, data, size, seed)[0] for seed in seeds] for surrogate, size in cases]
        rows.append([file, *(mean_and_error(values, 3) for values in taus)])
    print_table(["Table", "Cost alone", *(f"From {size}" for size in SIZES)], rows)


if __name__ == "__main__":
    main()
