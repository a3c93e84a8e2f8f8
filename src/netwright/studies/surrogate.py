"""The Gaussian process over a space's points."""

from collections.abc import Sequence

import numpy as np

from netwright.studies.features import Features, first_guess
from netwright.studies.space import Point, Space
from netwright.studies.surrogates.gaussian import SHARED, Belief, Columns, GaussianProcess, fit_settings
from netwright.studies.surrogates.warp import Warp


class Model:
    """For targets of about unit variance. Fits its settings from those given, unless `refit=False`."""

    def __init__(
        self,
        space: Space,
        points: Sequence[Point],
        targets: np.ndarray,
        settings: np.ndarray | None = None,
        refit: bool = True,
    ) -> None:
        self.points, self.features = points, Features(space, points)
        rows, columns = self.features(points), Columns(*self.features.columns)
        self._offset = first_guess(rows).mean()
        data = rows, targets - first_guess(rows) + self._offset, columns
        if settings is not None and len(settings) != SHARED + len(columns.widths):
            settings = None  # stored by a version with another kernel
        self.settings = fit_settings(*data, settings) if refit or settings is None else settings
        self._process = GaussianProcess(*data, self.settings)

    def believe(self, points: Sequence[Point]) -> Belief:
        """On the scale of the targets."""
        rows = self.features(points)
        return Belief(self._process, rows, first_guess(rows) - self._offset)


class Surrogate(Model):
    """A model of warped scores."""

    def __init__(
        self,
        space: Space,
        points: Sequence[Point],
        scores: np.ndarray,
        settings: np.ndarray | None = None,
        refit: bool = True,
    ) -> None:
        self.warp = Warp(scores)
        super().__init__(space, points, self.warp.targets, settings, refit)

    def predict(self, points: Sequence[Point]) -> tuple[np.ndarray, np.ndarray]:
        """Scores and their deviations, in the scores' own unit."""
        return self.restore(self.believe(points))

    def restore(self, belief: Belief) -> tuple[np.ndarray, np.ndarray]:
        low, middle, high = (self.warp.restore(belief.mean + k * belief.deviation) for k in (-1, 0, 1))
        return middle, (high - low) / 2
