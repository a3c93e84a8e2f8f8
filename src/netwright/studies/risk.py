"""The chance that a candidate can be scored, and keeps the limits that only an evaluation shows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from netwright.studies.space import Point, Space
from netwright.studies.strategy import History
from netwright.studies.surrogate import Model

MOST_ROWS = 100  # the latest of each kind
WORKED, FAILED = -0.3, 0.7  # so the edge is taken to lie nearer to what has worked
CAUTION = 2.0  # with 1, over half of the trials near a sharp edge fail
SHARPNESS = 20.0  # of the bend that keeps a gain above zero, so that it has a logarithm


class Risk:
    """One model for failure and one for each limit, of a level that is above zero where things go wrong."""

    def __init__(self, space: Space, history: History) -> None:
        worked, failed = history.measured[-MOST_ROWS:], history.points("failed")[-MOST_ROWS:]
        self._models: list[tuple[Model, float]] = []
        if failed:
            self._learn(space, worked + failed, np.repeat([WORKED, FAILED], [len(worked), len(failed)]))
        for excess in history.excesses[:, -MOST_ROWS:] if worked else ():
            levels = np.arcsinh(excess / (np.median(abs(excess)) or 1))
            self._learn(space, worked, levels / (levels.std() or 1))

    def __call__(self, points: Sequence[Point]) -> np.ndarray:
        """The logarithm of the chance that all goes well."""
        total = np.zeros(len(points))
        for model, centre in self._models:
            belief = model.believe(points)
            total += log_ndtr(-(belief.mean + centre) / belief.deviation)
        return total

    def _learn(self, space: Space, points: Sequence[Point], levels: np.ndarray) -> None:
        self._models.append((Model(space, points, levels - levels.mean()), levels.mean()))


def discount(gain: np.ndarray, log_chance: np.ndarray) -> np.ndarray:
    """The logarithm of a hoped-for gain times a power of its chance."""
    return np.log(np.logaddexp(0, np.maximum(SHARPNESS * gain, -700))) + CAUTION * log_chance
