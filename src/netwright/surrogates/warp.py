"""Scores on a scale that a Gaussian process can fit, and back."""

import numpy as np
from scipy.special import ndtri


class Warp:
    """Keeps the better half as it is and gives the worse half its normal ranks, then standardises.

    A few networks that hardly learn would otherwise take up all the variance, and the differences
    among the good ones would pass for noise.
    """

    def __init__(self, scores: np.ndarray) -> None:
        self._scores, inverse, counts = np.unique(scores, return_inverse=True, return_counts=True)
        median = np.median(scores)
        self._unit = np.sqrt(np.mean((scores[scores >= median] - median) ** 2)) or scores.std() or 1.0
        ranks = (np.cumsum(counts) - counts / 2) / len(scores)
        levels = np.where(self._scores < median, ndtri(ranks), (self._scores - median) / self._unit)
        spread = levels[inverse].std() or 1.0
        self._levels = (levels - levels[inverse].mean()) / spread
        self._unit *= spread
        self.targets: np.ndarray = self._levels[inverse]

    def restore(self, targets: np.ndarray) -> np.ndarray:
        beyond = targets - np.clip(targets, self._levels[0], self._levels[-1])
        return np.interp(targets, self._levels, self._scores) + beyond * self._unit
