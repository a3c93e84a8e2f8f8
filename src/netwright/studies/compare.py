"""Methods side by side on a table of measured architectures."""

from dataclasses import dataclass

import numpy as np

from netwright.studies.study import Study
from netwright.studies.tables import Table

RESAMPLES = 2000


@dataclass(frozen=True)
class Curve:
    """Regret after 1, 2, ... evaluations: the mean over seeds and its 95% interval."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def regrets_of(table: Table, evaluations: int, max_cost: float | None, method: str, seed: int) -> list[float]:
    """Regret is how far the best score so far is from the best in the table within the limit."""
    study = Study(table.space, method, max_cost=max_cost, seed=seed)
    study.optimize(table.score, evaluations)
    found = np.maximum.accumulate(np.array([trial.score for trial in study.trials]))
    return (max(table.within(max_cost)) - np.pad(found, (0, evaluations - len(found)), mode="edge")).tolist()


def regret_curve(regrets: np.ndarray) -> Curve:
    """From one row for each seed."""
    seeds = len(regrets)
    mean = regrets.mean(axis=0)
    # A bootstrap, because regret is far from normal: most seeds reach zero and a few do not.
    weights = np.random.default_rng(0).multinomial(seeds, np.full(seeds, 1 / seeds), RESAMPLES) / seeds
    low, high = np.quantile(weights @ regrets, [0.025, 0.975], axis=0)
    return Curve(mean, low, high)
