"""The part of a space within cost limits, and how to find new candidates in it however small it is."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from numbers import Real

import numpy as np

from netwright.errors import NetwrightError
from netwright.studies.space import UNUSED, Code, Point, Space

LISTABLE = 100_000  # encodings that are gone through one by one when nothing else finds a candidate
DRAWS = 50  # plain random draws for each candidate wanted, before draws are repaired
REPAIRS = 10  # repaired draws for each candidate wanted
REMEMBERED = 2**14  # costs


class Region:
    def __init__(self, space: Space, min_cost: float = -math.inf, max_cost: float = math.inf) -> None:
        self.space, self.min_cost, self.max_cost = space, min_cost, max_cost
        self.locate = lru_cache(REMEMBERED)(space.locate)

    def holds(self, point: Point) -> bool:
        return self.min_cost <= point.cost <= self.max_cost and point.cost < math.inf

    def require_candidates(self) -> None:
        if self.max_cost < math.inf and self.cheapest.cost > self.max_cost:
            raise NetwrightError(
                f"No candidate was found within max_cost={self.max_cost:.12g}: "
                f"raise it to {self.cheapest.cost!r}, the smallest cost, or more."
            )

    def draw(self, count: int, generator: np.random.Generator, taken: Mapping[Code, Point]) -> list[Point]:
        """Random candidates whose keys are not taken. Fewer only when no more can be found."""
        found: dict[Code, Point] = {}
        attempts = self._attempts(count, generator, taken, found)
        while len(found) < count and (point := next(attempts, None)):
            if point.key not in taken and self.holds(point):
                found.setdefault(point.key, point)
        return list(found.values())

    @cached_property
    def cheapest(self) -> Point:
        point = self._extreme(1)
        if point.cost > self.max_cost and self._listable:
            return min(self._listed, key=lambda point: point.cost)
        return point

    @cached_property
    def dearest(self) -> Point:
        return self._extreme(-1)

    @property
    def _listable(self) -> bool:
        return bool(self.space.members) or self.space.size <= LISTABLE

    @cached_property
    def _listed(self) -> list[Point]:
        return list({point.key: point for point in map(self.space.locate, self.space.codes())}.values())

    def _attempts(
        self,
        count: int,
        generator: np.random.Generator,
        taken: Mapping[Code, Point],
        found: Mapping[Code, Point],
    ) -> Iterator[Point]:
        """Ever more thorough ways to a candidate, of which the first is exactly uniform."""
        for _ in range(DRAWS):
            yield from map(self.locate, self.space.sample(count, generator))
        if self._listable:
            yield from (self._listed[index] for index in generator.permutation(len(self._listed)))
            return
        if self.min_cost > -math.inf and self.min_cost > self.dearest.cost:
            return
        for code in self.space.sample(REPAIRS * (count + 2), generator):
            yield self._repair(self.locate(code), generator)
        # Nearly everything is taken: what is left borders on what is known.
        yield self.cheapest
        frontier = [point for point in (*taken.values(), *found.values()) if self.holds(point)]
        visited = {point.key for point in frontier}
        while frontier:
            centre = frontier.pop(generator.integers(len(frontier)))
            for gene in generator.permutation(len(centre.code)).tolist():
                for point in self._variants(centre, gene):
                    if point.key not in visited and self.holds(point):
                        visited.add(point.key)
                        frontier.append(point)
                        yield point

    def _repair(self, point: Point, generator: np.random.Generator) -> Point:
        """Step towards the cheapest or the dearest candidate, just until the limit is crossed."""
        for _ in range(4):  # one step can jump over a narrow band, and then the way leads back
            if self.holds(point):
                break
            too_cheap = point.cost < self.min_cost
            goal = self.dearest if too_cheap else self.cheapest
            path = self._path(point.code, goal.code, generator)
            point, outside, inside = goal, -1, len(path) - 1
            while inside - outside > 1:  # bisection spends the cost function sparingly
                middle = (inside + outside) // 2
                probe = self.locate(tuple(path[middle].tolist()))
                if probe.cost >= self.min_cost if too_cheap else probe.cost <= self.max_cost:
                    point, inside = probe, middle
                else:
                    outside = middle
        return point

    def _path(self, start: Code, goal: Code, generator: np.random.Generator) -> np.ndarray:
        """Codes from after `start` to `goal`, one step of one gene apart."""
        distance = np.subtract(goal, start)
        steps = np.where(self.space.ordered, np.minimum(abs(distance), 16), distance != 0)
        genes = np.repeat(np.arange(len(start)), steps)
        # Each gene moves at a pace of its own, so that some stay large while others reach the end.
        times = generator.random(len(genes)) * generator.random(len(start))[genes]
        moved = np.cumsum(genes[np.argsort(times), None] == np.arange(len(start)), axis=0)
        path = start + distance * moved // np.maximum(steps, 1)
        for gene, kind in self.space.ranges.items():
            first, last = kind.positions(np.array([start[gene], goal[gene]]))
            path[:, gene] = kind.codes(first + (last - first) * moved[:, gene] / max(steps[gene], 1))
        return path

    def _variants(self, point: Point, gene: int) -> Iterable[Point]:
        if point.key[gene] == UNUSED:
            return [point]
        before, after = point.code[:gene], point.code[gene + 1 :]
        codes = ((*before, choice, *after) for choice in self.space.marks[gene])
        return map(self.locate, map(self.space.nearest, codes))

    def _extreme(self, sign: int) -> Point:
        """Coordinate descent on sign × cost: exact where each gene has one cheapest choice."""

        def rank(point: Point) -> float:
            return sign * point.cost if point.cost < math.inf else math.inf

        corners = [tuple(marks[end] for marks in self.space.marks) for end in (0, -1)]
        starts = [*map(self.space.nearest, corners), *self.space.sample(30, np.random.default_rng(0))]
        ends = []
        for point in sorted(map(self.locate, starts), key=rank)[:3]:
            previous = None
            while point != previous:
                previous = point
                for gene in range(len(point.code)):
                    point = min((point, *self._variants(point, gene)), key=rank)
            ends.append(point)
        return min(ends, key=rank)


def regions(space: Space, min_cost: float | None, max_cost: float | None) -> list[Region]:
    """The preferred region, if there is one, and last the allowed one."""
    for name, limit in ("min_cost", min_cost), ("max_cost", max_cost):
        if limit is not None and not space.cost:
            raise NetwrightError(f"{name} needs a cost: give the space one, as in Space(genes, cost=...).")
        if limit is not None and (not isinstance(limit, Real) or math.isnan(limit)):
            raise NetwrightError(f"{name} is {limit!r}: give a number, in the unit of the space's cost.")
    allowed = Region(space, max_cost=math.inf if max_cost is None else float(max_cost))
    allowed.require_candidates()
    if min_cost is None:
        return [allowed]
    if min_cost > allowed.max_cost:
        raise NetwrightError(f"min_cost={min_cost} is above max_cost={max_cost}: lower it.")
    return [Region(space, float(min_cost), allowed.max_cost), allowed]
