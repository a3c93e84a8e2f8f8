"""The one evolutionary loop: tournament, uniform crossover, mutation and survival of the best."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.studies.region import Region
from netwright.studies.space import UNUSED, Code, Point, Space

SHORTEST, LONGEST = 0.005, 0.3  # deviations of a step, as shares of a range


@dataclass(frozen=True)
class Population:
    points: Sequence[Point]
    fitness: np.ndarray

    def __add__(self, other: Population) -> Population:
        return Population([*self.points, *other.points], np.concatenate([self.fitness, other.fitness]))

    def take(self, indices: np.ndarray) -> Population:
        return Population([self.points[index] for index in indices], self.fitness[indices])

    def best(self, count: int) -> Population:
        return self.take(np.argsort(-self.fitness, kind="stable")[:count])

    def without(self, *excluded: Container[Code]) -> Population:
        return self.take(np.flatnonzero([all(p.key not in keys for keys in excluded) for p in self.points]))


@dataclass(frozen=True)
class Breeding:
    tournament: int  # individuals drawn for each parent, of which the fittest wins
    crossover: float  # chance that a gene comes from the second parent
    mutation: float  # chance that a gene changes; a mere copy of a parent has one used gene changed
    stepping: float = 0.0  # chance that a change of an ordered gene is a small step, not a jump
    drift: float = 0.0  # chance that a range gene takes a step besides
    patience: int = 20  # tries for each child wanted

    def offspring(
        self,
        region: Region,
        parents: Population,
        count: int,
        generator: np.random.Generator,
        *excluded: Container[Code],
    ) -> list[Point]:
        """Up to `count` distinct networks within the region whose keys are in none of `excluded`."""
        children: dict[Code, Point] = {}
        codes = np.array([point.code for point in parents.points])
        used = np.array([point.key for point in parents.points]) != UNUSED
        for _ in range(self.patience):
            for code in self._vary(region.space, codes, used, parents.fitness, count, generator).tolist():
                child = region.locate(region.space.nearest(tuple(code)))
                if region.holds(child) and not any(child.key in keys for keys in excluded):
                    children.setdefault(child.key, child)
                    if len(children) == count:
                        return list(children.values())
        return list(children.values())

    def _vary(
        self,
        space: Space,
        codes: np.ndarray,
        used: np.ndarray,
        fitness: np.ndarray,
        count: int,
        generator: np.random.Generator,
    ) -> np.ndarray:
        shape = count, codes.shape[1]
        entrants = generator.integers(len(codes), size=(2 * count, self.tournament))
        first, second = entrants[np.arange(2 * count), fitness[entrants].argmax(axis=1)].reshape(2, count)
        children = np.where(generator.random(shape) < self.crossover, codes[second], codes[first])

        mutated = generator.random(shape) < self.mutation
        changeable = used[first] & (space.sizes > 1)
        copies = ~((mutated | (children != codes[first])) & changeable).any(axis=1)
        mutated[copies, (generator.random(shape) * changeable).argmax(axis=1)[copies]] = True

        jumps = (children + generator.integers(1, np.maximum(space.sizes, 2), shape)) % space.sizes
        stride = generator.integers(1, space.sizes // 8 + 2, shape) * generator.choice([-1, 1], shape)
        inside = (children + stride >= 0) & (children + stride < space.sizes)
        steps = np.clip(np.where(inside, children + stride, children - stride), 0, space.sizes - 1)
        stepped = space.ordered & (generator.random(shape) < self.stepping)
        varied = np.where(mutated, np.where(stepped, steps, jumps), children)
        if space.ranges:  # each child has a length of step of its own, so that some explore and some refine
            lengths = SHORTEST * (LONGEST / SHORTEST) ** generator.random((count, 1))
            drifts = (generator.random(shape) < self.drift) * lengths * generator.normal(size=shape)
            moves = drifts + (mutated & stepped) * generator.normal(size=shape) * np.maximum(
                lengths, 1 / space.sizes
            )
            landings, jumped = generator.random(shape), mutated & ~stepped
            for gene, kind in space.ranges.items():
                positions = kind.positions(children[:, gene]) + moves[:, gene]
                codes = kind.codes(np.where(jumped[:, gene], landings[:, gene], positions))
                varied[:, gene] = np.where(mutated[:, gene] | (moves[:, gene] != 0), codes, children[:, gene])
        return varied
