"""The Gaussian process over a space's points."""

from collections.abc import Sequence

import numpy as np

from netwright.spaces.features import Features, first_guess
from netwright.spaces.space import Point, Space
from netwright.surrogates.gaussian import Belief, GaussianProcess, fit_settings
from netwright.surrogates.warp import Warp


class Surrogate:
    """Fits its settings, starting from those given; with `refit=False` it keeps them."""

    def __init__(
        self,
        space: Space,
        points: Sequence[Point],
        scores: np.ndarray,
        settings: np.ndarray | None = None,
        refit: bool = True,
    ) -> None:
        self.points, self.features, self.warp = points, Features(space, points), Warp(scores)
        rows = self.features(points)
        self._offset = first_guess(rows).mean()
        data = rows, self.warp.targets - first_guess(rows) + self._offset, self.features.groups
        self.settings = fit_settings(*data, settings) if refit or settings is None else settings
        self._process = GaussianProcess(*data, self.settings)

    def believe(self, points: Sequence[Point]) -> Belief:
        """On the scale of `warp.targets`."""
        rows = self.features(points)
        return Belief(self._process, rows, first_guess(rows) - self._offset)

    def predict(self, points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """Scores and their deviations, in the scores' own unit."""
        belief = self.believe(points)
        low, middle, high = (self.warp.restore(belief.mean + k * belief.deviation) for k in (-1, 0, 1))
        return middle, (high - low) / 2
