"""Scores on a scale that a Gaussian process can fit, and back."""

import numpy as np

BEND = 2.0  # median shortfalls, within which the scale is nearly linear


class Warp:
    """The logarithm of the shortfall from a little above the best score, standardised.

    A few networks that hardly learn would otherwise take up all the variance, and the differences
    among the good ones would pass for noise. Normal ranks do that too, but blur what is additive.
    """

    def __init__(self, scores: np.ndarray) -> None:
        self._best = scores.max()
        shortfalls = self._best - scores
        self._unit = BEND * (np.median(shortfalls[shortfalls > 0]) if shortfalls.any() else 1.0)
        # Far out, arcsinh is a second logarithm, which tames even a diverged loss of 1e9.
        levels = -np.arcsinh(np.log1p(shortfalls / self._unit))
        self._centre, self._spread = levels.mean(), levels.std() or 1.0
        self.targets: np.ndarray = (levels - self._centre) / self._spread

    def restore(self, targets: np.ndarray) -> np.ndarray:
        levels = targets * self._spread + self._centre
        return self._best - self._unit * np.expm1(np.sinh(np.clip(-levels, -6, 6)))
