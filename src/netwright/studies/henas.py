"""The default method: evolution on a Gaussian process that is refitted after every batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np

from netwright.errors import NetwrightError
from netwright.studies.features import Features, first_guess
from netwright.studies.genetics import Breeding, Population
from netwright.studies.pareto import Staircase
from netwright.studies.region import Region
from netwright.studies.risk import Risk, discount
from netwright.studies.space import Point
from netwright.studies.strategy import History, Plan, Proposal, require_range
from netwright.studies.surrogate import Surrogate
from netwright.studies.trial import front_indices

MOST_ROWS = 300  # the fit is cubic in them
REFIT_GROWTH = 1.1  # the settings are fitted again once the results have grown by this factor
ELITE, SURVIVORS = 8, 24  # measured networks that join the population, and its size
BROOD = 24  # children in a generation, for each of the first few candidates wanted
FULL_BROOD = 96  # which ranges always get, as they have many more neighbours
OPENING_DRAWS = 8  # for each candidate before the first fit
OPENING_CAUTION = 3.0  # deviations of the first guess that are given up for each unit of log chance
GENERATIONS = 7  # twice as many found hardly better networks


@dataclass(frozen=True)
class Henas:
    batch: ClassVar[int] = 4
    initial: int = 4  # candidates before the first fit
    exploration: float = 2.0  # β in mean + β·deviation
    pareto: bool = False  # improve the whole front of score against cost

    def __post_init__(self) -> None:
        require_range(self, 2, 100_000, "initial")
        require_range(self, 0, 100, "exploration")

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        if self.pareto and not region.space.cost:
            raise NetwrightError(
                "Pareto mode needs a cost: give the space one, as in Space(genes, cost=...)."
            )
        memory, risk = history.memory, Risk(region.space, history)
        if len(history.measured) < self.initial:
            return Plan(self._opening(region, history, risk, count, generator), memory)
        newcomers = region.draw(count, generator, history.taken)
        if not newcomers:
            return Plan([], memory)

        refit = len(history.measured) >= memory.get("fitted", 0) * REFIT_GROWTH
        rows = self._rows(history, generator)
        settings = np.array(memory["settings"]) if memory else None
        points = [history.measured[row] for row in rows]
        surrogate = Surrogate(region.space, points, history.scores[rows], settings, refit)
        front = Staircase(region, surrogate, history.within[rows]) if self.pareto else None

        def promise(points: Sequence[Point], mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
            hope = mean + self.exploration * deviation
            return front.gain(points, hope) if front else hope - surrogate.warp.targets[0]

        def rate(points: Sequence[Point]) -> Population:
            belief = surrogate.believe(points)
            return Population(points, discount(promise(points, belief.mean, belief.deviation), risk(points)))

        # The population lives on from batch to batch, so a few generations each time add up.
        carried = [region.locate(tuple(code)) for code in memory.get("population", [])]
        elite = front.points if front else list(filter(region.holds, points))[:ELITE]
        seen = _evolve(region, [*elite, *carried, *newcomers], rate, count, generator)

        pending = history.points("pending")[-MOST_ROWS:]
        # A lone choice changes no other, so the best of the evolution is the answer.
        ranked = seen.best(len(seen.points)).points
        fresh = (point for point in ranked if point.key not in history.taken)
        options = pending + list(islice(fresh, None if pending or count > 1 else 1))
        belief, safety = surrogate.believe(options), risk(options)
        predicted, deviation = surrogate.restore(belief)
        order: list[int] = []
        # Each choice counts as measured at its mean, so that the rest of the batch looks elsewhere.
        while len(order) < min(len(pending) + count, len(options)):
            index = len(order)
            if index >= len(pending):
                fitness = discount(promise(options, belief.mean, belief.deviation), safety)
                fitness[order] = -np.inf
                index = int(fitness.argmax())
            order.append(index)
            belief.expect(index)
            if front:
                front.add(options[index], belief.mean[index])
        return Plan(
            [
                Proposal(options[at], float(predicted[at]), float(deviation[at]))
                for at in order[len(pending) :]
            ],
            {
                "settings": surrogate.settings.tolist(),
                "fitted": len(history.measured) if refit else memory["fitted"],
                "population": [point.code for point in ranked[:SURVIVORS]],
            },
        )

    def _opening(
        self, region: Region, history: History, risk: Risk, count: int, generator: np.random.Generator
    ) -> list[Proposal]:
        """The likeliest of some random candidates, then any, so that a large batch cannot fail as one.

        Most that fit a limit leave much of it unused, and users put a range around what they expect.
        """
        picked = 0 if self.pareto and not history.points("failed") else min(count, self.initial)
        drawn = region.draw(count + (OPENING_DRAWS - 1) * picked, generator, history.taken)
        if not drawn:
            return []
        features = Features(region.space, drawn)
        guesses = first_guess(features(drawn)) - ((features.positions(drawn) - 0.5) ** 2).sum(axis=1)
        best = np.argsort(-(guesses + OPENING_CAUTION * risk(drawn)), kind="stable")[:picked].tolist()
        return [Proposal(drawn[index]) for index in dict.fromkeys([*best, *range(len(drawn))])][:count]

    def _rows(self, history: History, generator: np.random.Generator) -> np.ndarray:
        """The results to learn from, best first. Of too many: the best half, and the rest at random."""
        order = np.argsort(-history.fitness, kind="stable")
        if self.pareto:  # here the best are those that no cheaper one beats
            front = front_indices([point.cost for point in history.measured], history.fitness)
            order = order[np.argsort(~np.isin(order, front), kind="stable")]
        best, rest = order[: MOST_ROWS // 2], order[MOST_ROWS // 2 :]
        return np.concatenate([best, generator.permutation(rest)])[:MOST_ROWS]


def _evolve(
    region: Region,
    founders: Sequence[Point],
    rate: Callable[[Sequence[Point]], Population],
    count: int,
    generator: np.random.Generator,
) -> Population:
    """Every network that came up."""
    genes = len(region.space.genes)
    known = {point.key: point for point in founders if region.holds(point)}
    seen = rate(list(known.values()))
    breeding = Breeding(tournament=2, crossover=0.5, mutation=1 / genes, stepping=0.7, drift=0.6, patience=1)
    brood = FULL_BROOD if region.space.ranges else min(BROOD * count, FULL_BROOD)
    for _ in range(min(GENERATIONS, 1 + genes // 2)):
        if children := breeding.offspring(region, seen.best(SURVIVORS), brood, generator, known):
            known.update((child.key, child) for child in children)
            seen += rate(children)
    return seen
