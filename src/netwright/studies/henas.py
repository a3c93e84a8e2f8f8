"""The default method: evolution on a Gaussian process that is refitted after every batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.spaces.features import Features
from netwright.spaces.region import Region
from netwright.spaces.space import Point, Space
from netwright.studies.genetics import Breeding, Population
from netwright.studies.strategy import History, Plan, Proposal, at_random, require_range
from netwright.surrogates.gaussian import Belief, GaussianProcess, fit_settings
from netwright.surrogates.warp import Warp

MOST_ROWS = 300  # the fit is cubic in them
REFIT_GROWTH = 1.1
SURVIVORS = 24
BROOD = 64
GENERATIONS = 4, 3


class Surrogate:
    """The Gaussian process over a space's points."""

    def __init__(
        self,
        space: Space,
        points: Sequence[Point],
        scores: np.ndarray,
        settings: np.ndarray | None = None,
        refit: bool = True,
    ) -> None:
        self._features, self._costs = Features(space), np.array([point.cost for point in points])
        self.warp = Warp(scores)
        data = self._features(points, self._costs), self.warp.targets, self._features.groups
        self.settings = fit_settings(*data, settings) if refit or settings is None else settings
        self._process = GaussianProcess(*data, self.settings)

    def predict(self, points: Sequence[Point]) -> Belief:
        """On the scale of `warp.targets`."""
        return self._process.predict(self._features(points, self._costs))


@dataclass(frozen=True)
class Henas:
    batch: ClassVar[int] = 4
    initial: int = 8  # random candidates before the first fit
    exploration: float = 1.0  # β in mean + β·deviation

    def __post_init__(self) -> None:
        require_range(self, 2, 100_000, "initial")
        require_range(self, 0, 100, "exploration")

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        if len(history.measured) < self.initial:
            return Plan(at_random(region, history, count, generator), {})
        memory = history.memory
        order = np.argsort(-history.scores, kind="stable")
        rows = np.concatenate([order[: MOST_ROWS // 2], generator.permutation(order[MOST_ROWS // 2 :])])[
            :MOST_ROWS
        ]
        points = [history.measured[row] for row in rows]
        refit = len(order) >= memory.get("fitted", 0) * REFIT_GROWTH
        settings = np.array(memory["settings"]) if memory else None
        surrogate = Surrogate(region.space, points, history.scores[rows], settings, refit)

        def rate(points: Sequence[Point]) -> Population:
            belief = surrogate.predict(points)
            return Population(points, belief.mean + self.exploration * belief.deviation)

        carried = [region.locate(tuple(code)) for code in memory.get("population", [])]
        starts = [
            *[p for p in points if region.holds(p)][:8],
            *carried,
            *region.draw(count, generator, history.taken),
        ]
        seen = {point.key: point for point in starts if region.holds(point)}
        if not seen:
            return Plan([], memory)
        population = rate(list(seen.values()))
        breeding = Breeding(2, 0.5, 1 / len(region.space.genes), stepping=0.7, patience=1)
        for _ in range(GENERATIONS[0] + GENERATIONS[1] * min(count, 4)):
            if children := breeding.offspring(region, population, BROOD, generator, seen):
                seen.update((child.key, child) for child in children)
                population = (population + rate(children)).best(SURVIVORS)
        pending = history.points("pending")[-MOST_ROWS:]
        fresh = [point for point in seen.values() if point.key not in history.taken]
        if not fresh:
            return Plan([], memory)
        belief = surrogate.predict(fresh + pending)
        predicted = surrogate.warp.restore(belief.mean)
        deviation = (
            surrogate.warp.restore(belief.mean + belief.deviation)
            - surrogate.warp.restore(belief.mean - belief.deviation)
        ) / 2
        for index in range(len(pending)):
            belief.expect(len(fresh) + index)
        chosen: list[int] = []
        for _ in range(min(count, len(fresh))):
            promise = (belief.mean + self.exploration * belief.deviation)[: len(fresh)]
            promise[chosen] = -np.inf
            chosen.append(int(promise.argmax()))
            belief.expect(chosen[-1])
        return Plan(
            [Proposal(fresh[i], float(predicted[i]), float(deviation[i])) for i in chosen],
            {
                "settings": surrogate.settings.tolist(),
                "fitted": len(order) if refit else memory["fitted"],
                "population": [point.code for point in population.points],
            },
        )
