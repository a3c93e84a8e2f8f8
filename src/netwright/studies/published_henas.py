"""HENAS as published. Line numbers are those of the paper's Algorithm 1."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.seeds import derive_seed
from netwright.studies.genetics import Breeding, Population
from netwright.studies.region import Region
from netwright.studies.space import UNUSED, Code, Point, Space
from netwright.studies.strategy import History, Plan, Proposal, at_random, require_range
from netwright.studies.surrogates.boosted import BoostedTrees

Predict = Callable[[Sequence[Point]], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class PaperHenas:
    batch: ClassVar[int] = 1  # not used: the schedule decides the size of each round
    initial: int = 100  # N
    generations: int = 50  # maxGen
    population: int = 300
    crossover: float = 0.5
    mutation: float = 0.1
    first_update: int = 5  # S_start
    update_interval: int = 5  # S_step
    updates: int = 5  # S_t
    best: int = 64  # K
    uncertain: int = 5  # numConf
    aliases: int = 10  # numAug
    trees: int = 3000
    final: int = 1  # the paper ends on a prediction; so many of the last generation are measured
    augmentation: bool = True
    confidence: bool = True
    one_hot: bool = True

    def __post_init__(self) -> None:
        require_range(self, 2, 100_000, "initial", "population")
        require_range(self, 1, 100_000, "generations", "first_update", "update_interval", "best", "trees")
        require_range(self, 0, 1000, "updates", "uncertain", "aliases", "final")
        require_range(self, 0, 1, "crossover", "mutation")

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        """Run the generations up to the next real evaluations, which make one round."""
        memory = history.memory
        if not memory or not history.measured:
            if memory and history.points("pending"):
                return Plan([], memory)
            return Plan(at_random(region, history, self.initial, generator), {"generation": 0})  # line 2
        if history.points("pending") or memory["generation"] > self.generations:
            return Plan([], memory)

        predict = self.fit(region.space, history.measured, history.fitness, generator)  # lines 4 and 15
        spreads: dict[Code, float] = {}

        def rate(points: Sequence[Point]) -> Population:
            if not points:
                return Population([], np.empty(0))
            fitness, spread = predict(points)
            spreads.update(zip((point.key for point in points), spread.tolist(), strict=True))
            return Population(points, fitness)

        def recall(name: str) -> list[Point]:
            return [region.locate(tuple(code)) for code in memory.get(name, [])]

        def most_uncertain(individuals: Population) -> Population:
            spread = np.array([spreads[point.key] for point in individuals.points])
            return individuals.take(np.argsort(-spread, kind="stable")[: self._uncertain])

        def measure(chosen: Population, wanted: int) -> list[Proposal]:
            if not chosen.points:  # evolution is stuck among measured networks
                return at_random(region, history, wanted, generator)
            pairs = zip(chosen.points, chosen.fitness.tolist(), strict=True)
            return [Proposal(point, fitness, spreads[point.key]) for point, fitness in pairs]

        parents = rate(recall("population") or history.measured).best(self.population)  # lines 5 and 19
        pool = rate(recall("pool"))  # line 16
        breeding = Breeding(2, self.crossover, self.mutation)
        for generation in range(memory["generation"] + 1, self.generations + 1):
            living = {point.key for point in parents.points}
            offspring = rate(breeding.offspring(region, parents, self.population, generator, living))
            if offspring.points:  # lines 9 and 10
                promising = offspring.take(np.flatnonzero(offspring.fitness > offspring.fitness.mean()))
                pool += most_uncertain(promising.without(history.taken, _keys(pool.points)))
            everyone = parents + offspring
            if self._updates_in(generation):  # lines 11 to 14
                wanted = self.best + self.uncertain
                best = _eligible(everyone, region, history).best(wanted - self._uncertain)
                pool = pool.without(history.taken, _keys(best.points))
                chosen = best + most_uncertain(pool)
                others = _eligible(everyone, region, history).without(_keys(chosen.points))
                chosen += others.best(wanted - len(chosen.points))  # only where the pool has run dry
                kept = {"population": everyone.points, "pool": pool.without(_keys(chosen.points)).points}
                codes = {name: [point.code for point in points] for name, points in kept.items()}
                return Plan(measure(chosen, wanted), {"generation": generation, **codes})
            parents = everyone.best(self.population)  # line 19
        last = _eligible(parents, region, history).best(self.final)  # line 22
        return Plan(measure(last, self.final), {"generation": self.generations + 1})

    def fit(
        self, space: Space, points: Sequence[Point], scores: np.ndarray, generator: np.random.Generator
    ) -> Predict:
        """The surrogate, as a function from points to their fitness and uncertainty."""
        trees = BoostedTrees(self.encode(space, points), scores, self.trees, int(generator.integers(2**32)))
        return lambda others: trees.predict(self.encode(space, others))

    def encode(self, space: Space, points: Sequence[Point]) -> np.ndarray:
        """Each point's own encoding, then its aliases: the same with the unused genes drawn again."""
        aliases = self.aliases if self.augmentation else 0
        own = np.array([point.code for point in points])
        for gene, kind in space.ranges.items():  # the paper knows only choices, so a range is cut into parts
            own[:, gene] = np.rint(kind.positions(own[:, gene]) * (space.sizes[gene] - 1))
        codes = np.repeat(own[:, None], 1 + aliases, axis=1)
        for encodings, point in zip(codes, points, strict=True):
            unused = np.array(point.key) == UNUSED
            generator = np.random.default_rng(derive_seed(0, *point.key))
            encodings[1:, unused] = generator.integers(space.sizes[unused], size=(aliases, unused.sum()))
        if not self.one_hot:
            return codes.astype(np.float32)
        rows = np.zeros((*codes.shape[:2], space.sizes.sum()), np.float32)
        np.put_along_axis(rows, codes + np.cumsum(space.sizes) - space.sizes, 1, axis=2)
        return rows

    @property
    def _uncertain(self) -> int:
        """Without aliases there is no spread. The pool's share then goes to the best, as in Table V."""
        return self.uncertain if self.confidence and self.augmentation and self.aliases else 0

    def _updates_in(self, generation: int) -> bool:
        done, rest = divmod(generation - self.first_update, self.update_interval)
        return rest == 0 and 0 <= done < self.updates


def _keys(points: Iterable[Point]) -> set[Code]:
    return {point.key for point in points}


def _eligible(individuals: Population, region: Region, history: History) -> Population:
    outside = _keys(point for point in individuals.points if not region.holds(point))
    return individuals.without(history.taken, outside)
