"""The default method: evolution on a Gaussian process that is refitted after every batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.errors import NetwrightError
from netwright.spaces.features import Features, first_guess
from netwright.spaces.region import Region
from netwright.spaces.space import Point
from netwright.studies.genetics import Breeding, Population
from netwright.studies.pareto import Staircase
from netwright.studies.strategy import History, Plan, Proposal, require_range
from netwright.studies.surrogate import Surrogate
from netwright.studies.trial import front_indices

MOST_ROWS = 300  # the fit is cubic in them
REFIT_GROWTH = 1.1  # the settings are fitted again once the results have grown by this factor
ELITE, SURVIVORS = 8, 24  # measured networks that join the population, and its size
BROOD = 24  # children in a generation, for each of the first few candidates wanted
OPENING_DRAWS = 8  # for each candidate before the first fit
GENERATIONS = 7  # twice as many found hardly better networks
SAFE_RISK, RISK_PENALTY = 0.3, 10.0  # a chance of failure that is put up with; deviations for each unit more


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
        memory = history.memory
        if len(history.measured) < self.initial:
            return Plan(self._opening(region, history, count, generator), memory)
        newcomers = region.draw(count, generator, history.taken)
        if not newcomers:
            return Plan([], memory)

        refit = len(history.measured) >= memory.get("fitted", 0) * REFIT_GROWTH
        rows = self._rows(history, generator)
        settings = np.array(memory["settings"]) if memory else None
        points = [history.measured[row] for row in rows]
        surrogate = Surrogate(region.space, points, history.scores[rows], settings, refit)
        front = Staircase(region, surrogate) if self.pareto else None
        risk = _risk(region, history)

        def promise(points: Sequence[Point], mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
            hope = mean + self.exploration * deviation
            return front.gain(points, hope) if front else hope

        def rate(points: Sequence[Point]) -> Population:
            belief = surrogate.believe(points)
            return Population(points, promise(points, belief.mean, belief.deviation) - risk(points))

        # The population lives on from batch to batch, so a few generations each time add up.
        carried = [region.locate(tuple(code)) for code in memory.get("population", [])]
        elite = front.points if front else list(filter(region.holds, points))[:ELITE]
        seen, survivors = _evolve(region, [*elite, *carried, *newcomers], rate, count, generator)

        fresh = [point for point in seen if point.key not in history.taken]
        pending = history.points("pending")[-MOST_ROWS:]
        options = pending + fresh
        belief, penalty = surrogate.believe(options), risk(options)
        order: list[int] = []
        # Each choice counts as measured at its mean, so that the rest of the batch looks elsewhere.
        while len(order) < len(pending) + min(count, len(fresh)):
            index = len(order)
            if index >= len(pending):
                fitness = promise(options, belief.mean, belief.deviation) - penalty
                fitness[order] = -np.inf
                index = int(fitness.argmax())
            order.append(index)
            belief.expect(index)
            if front:
                front.add(options[index], belief.mean[index])
        chosen = [options[index] for index in order[len(pending) :]]
        predicted, deviation = surrogate.predict(chosen)
        return Plan(
            list(map(Proposal, chosen, predicted.tolist(), deviation.tolist())),
            {
                "settings": surrogate.settings.tolist(),
                "fitted": len(history.measured) if refit else memory["fitted"],
                "population": [point.code for point in survivors],
            },
        )

    def _opening(
        self, region: Region, history: History, count: int, generator: np.random.Generator
    ) -> list[Proposal]:
        """The largest of some random candidates. Most that fit a limit leave much of it unused."""
        drawn = region.draw(count if self.pareto else OPENING_DRAWS * count, generator, history.taken)
        guesses = first_guess(Features(region.space, drawn)(drawn)) if drawn else np.zeros(0)
        return [Proposal(drawn[index]) for index in np.argsort(-guesses, kind="stable")[:count]]

    def _rows(self, history: History, generator: np.random.Generator) -> np.ndarray:
        """The results to learn from, best first. Of too many: the best half, and the rest at random."""
        order = np.argsort(-history.scores, kind="stable")
        if self.pareto:  # here the best are those that no cheaper one beats
            front = front_indices([point.cost for point in history.measured], history.scores)
            order = order[np.argsort(~np.isin(order, front), kind="stable")]
        best, rest = order[: MOST_ROWS // 2], order[MOST_ROWS // 2 :]
        return np.concatenate([best, generator.permutation(rest)])[:MOST_ROWS]


def _evolve(
    region: Region,
    founders: Sequence[Point],
    rate: Callable[[Sequence[Point]], Population],
    count: int,
    generator: np.random.Generator,
) -> tuple[list[Point], Sequence[Point]]:
    """Every network that came up, and the last population."""
    genes = len(region.space.genes)
    seen = {point.key: point for point in founders if region.holds(point)}
    population = rate(list(seen.values()))
    breeding = Breeding(tournament=2, crossover=0.5, mutation=1 / genes, stepping=0.7, patience=1)
    for _ in range(min(GENERATIONS, 1 + genes // 2)):
        if children := breeding.offspring(region, population, BROOD * min(count, 4), generator, seen):
            seen.update((child.key, child) for child in children)
            population = (population + rate(children)).best(SURVIVORS)
    return list(seen.values()), population.best(SURVIVORS).points


def _risk(region: Region, history: History) -> Callable[[Sequence[Point]], np.ndarray]:
    """Failures have no score, so a second model keeps the search from returning to where they are."""
    failed = history.points("failed")[-MOST_ROWS // 3 :]
    if len(failed) < 2:
        return lambda points: np.zeros(len(points))
    worked = history.measured[-MOST_ROWS // 3 :]
    model = Surrogate(region.space, worked + failed, np.repeat([0.0, 1.0], [len(worked), len(failed)]))
    return lambda points: RISK_PENALTY * np.maximum(model.predict(points)[0] - SAFE_RISK, 0)
