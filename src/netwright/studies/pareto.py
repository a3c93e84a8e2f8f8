"""What a candidate would add to the front of score against cost."""

from collections.abc import Sequence

import numpy as np

from netwright.studies.region import Region
from netwright.studies.space import Point
from netwright.studies.surrogate import Surrogate
from netwright.studies.trial import front_indices

MARGIN = 0.5  # in deviations, past the worst score and the largest cost, so that both ends count


class Staircase:
    """The best score so far at each log cost, on the surrogate's scales."""

    def __init__(self, region: Region, surrogate: Surrogate, within: np.ndarray) -> None:
        """Only the surrogate's points that are `within` the measured limits raise a step."""
        self._log_costs = surrogate.features.log_costs
        self._costs, self._levels = self._log_costs(surrogate.points), surrogate.warp.targets
        self._floor = self._levels.min() - MARGIN
        self._levels = np.where(within, self._levels, self._floor)
        top = region.dearest._replace(cost=min(region.dearest.cost, region.max_cost))
        self._end = self._log_costs([top])[0] + MARGIN
        self.points = [surrogate.points[index] for index in self._keep_corners()]

    def add(self, point: Point, level: float) -> None:
        self._costs = np.append(self._costs, self._log_costs([point]))
        self._levels = np.append(self._levels, level)
        self._keep_corners()

    def gain(self, points: Sequence[Point], levels: np.ndarray) -> np.ndarray:
        """The area that each would add under the stairs or, as a negative number, how far it falls short."""
        costs = self._log_costs(points)
        edges = np.minimum([-np.inf, *self._costs, np.inf], self._end)
        heights = levels[:, None] - [self._floor, *self._levels]
        widths = np.maximum(edges[1:] - np.maximum(edges[:-1], costs[:, None]), 0)
        here = heights[np.arange(len(costs)), np.searchsorted(self._costs, costs, side="right")]
        return (np.maximum(heights, 0) * widths).sum(axis=1) + np.minimum(here, 0)

    def _keep_corners(self) -> list[int]:
        corners = front_indices(self._costs, self._levels)
        self._costs, self._levels = self._costs[corners], self._levels[corners]
        return corners
