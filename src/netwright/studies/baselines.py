"""The methods without a surrogate, against which the others are judged."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from netwright.studies.genetics import Breeding, Population
from netwright.studies.region import Region
from netwright.studies.strategy import History, Plan, Proposal, at_random, require_range


@dataclass(frozen=True)
class Random:
    batch: ClassVar[int] = 4

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        return Plan(at_random(region, history, count, generator), {})


@dataclass(frozen=True)
class Evolution:
    """Regularised evolution (Real et al., 2019): mutate a tournament's winner; the oldest dies."""

    batch: ClassVar[int] = 4
    population: int = 10
    tournament: int = 5

    def __post_init__(self) -> None:
        require_range(self, 1, 100_000, "population", "tournament")

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        children = []
        if len(history.measured) >= self.population:
            living = Population(history.measured[-self.population :], history.fitness[-self.population :])
            breeding = Breeding(self.tournament, crossover=0, mutation=0, patience=50)
            children = breeding.offspring(region, living, count, generator, history.taken)
        return Plan([*map(Proposal, children)] or at_random(region, history, count, generator), {})
