"""What a search method is given and what it answers.

A method keeps no state of its own. What it wants to remember it returns as JSON-able `memory`, which
the study stores in one transaction with the proposals. That is all there is to resuming.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from netwright.errors import NetwrightError
from netwright.spaces.region import Region
from netwright.spaces.space import Code, Point
from netwright.studies.trial import State, Trial


@dataclass(frozen=True)
class History:
    """Trials in the order in which they were asked for, so the order of their results cannot matter."""

    trials: Sequence[Trial]
    taken: Mapping[Code, Point]  # by key, one for each trial
    memory: Mapping[str, Any] = field(default_factory=dict)

    def points(self, state: State) -> list[Point]:
        pairs = zip(self.trials, self.taken.values(), strict=True)
        return [point for trial, point in pairs if trial.state == state]

    @cached_property
    def measured(self) -> list[Point]:
        return self.points("complete")

    @cached_property
    def scores(self) -> np.ndarray:
        return np.array([trial.score for trial in self.trials if trial.state == "complete"], float)


class Proposal(NamedTuple):
    point: Point
    predicted: float | None = None
    deviation: float | None = None


class Plan(NamedTuple):
    proposals: list[Proposal]
    memory: Mapping[str, Any]


class Strategy(Protocol):
    """A frozen dataclass whose fields are the method's options."""

    @property
    def batch(self) -> int:
        """How many candidates to ask for at a time, unless the user says."""

    def propose(self, region: Region, history: History, count: int, generator: np.random.Generator) -> Plan:
        """New candidates within the region: `count` of them, or a whole round of a fixed schedule."""


def at_random(region: Region, history: History, count: int, generator: np.random.Generator) -> list[Proposal]:
    return [Proposal(point) for point in region.draw(count, generator, history.taken)]


def require_range(options: object, lowest: float, highest: float, *names: str) -> None:
    for name in names:
        if not lowest <= (value := getattr(options, name)) <= highest:
            raise NetwrightError(f"The option {name} is {value}: give it {lowest:,} to {highest:,}.")
