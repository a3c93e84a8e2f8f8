"""What a search method is given and what it answers.

A method keeps no state of its own. What it wants to remember it returns as JSON-able `memory`, which
the study stores in one transaction with the proposals. That is all there is to resuming.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from netwright.errors import NetwrightError
from netwright.studies.goal import Goal
from netwright.studies.region import Region
from netwright.studies.space import Code, Point
from netwright.studies.trial import State, Trial


@dataclass(frozen=True)
class History:
    """Trials in the order in which they were asked for, so the order of their results cannot matter."""

    trials: Sequence[Trial]
    taken: Mapping[Code, Point]  # by key, one for each trial
    memory: Mapping[str, Any] = field(default_factory=dict)
    goal: Goal = field(default_factory=Goal)

    def points(self, state: State) -> list[Point]:
        return [point for trial, point in self._pairs if trial.state == state]

    @cached_property
    def measured(self) -> list[Point]:
        return self.points("complete")

    @cached_property
    def scores(self) -> np.ndarray:
        """Higher is better, whatever the study's direction."""
        return self.goal.sign * np.array([trial.score for trial in self._complete], float)

    @cached_property
    def excesses(self) -> np.ndarray:
        """How far each measured trial is over each limit: a row for each limit."""
        rows = [
            [trial.info[name] - most for trial in self._complete] for name, most in self.goal.limits.items()
        ]
        return np.array(rows, float).reshape(len(rows), len(self._complete))

    @cached_property
    def within(self) -> np.ndarray:
        """Whether each measured trial keeps the limits."""
        return np.array([self.goal.is_met(trial) for trial in self._complete], bool)

    @cached_property
    def fitness(self) -> np.ndarray:
        """The scores, with trials that break a limit below all others: the further over, the lower."""
        over = np.maximum(self.excesses, 0)
        shares = (over / np.maximum(over.max(axis=1, keepdims=True), 1e-300)).sum(axis=0)
        return np.where(self.within, self.scores, self.scores.min() - shares * (np.ptp(self.scores) or 1))

    @cached_property
    def _complete(self) -> list[Trial]:
        return [trial for trial, _ in self._pairs if trial.state == "complete"]

    @cached_property
    def _pairs(self) -> list[tuple[Trial, Point]]:
        """Without those that a changed cost function rules out."""
        return [
            pair for pair in zip(self.trials, self.taken.values(), strict=True) if pair[1].cost < math.inf
        ]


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


def make_plan(strategy: Strategy, regions: Sequence[Region], history: History, count: int, seed: int) -> Plan:
    """From the first region that has candidates left."""
    for region in regions:
        # More threads would sum in another order, and a last digit can change which candidate wins.
        with _thread_pools().limit(limits=1, user_api="blas"):
            plan = strategy.propose(region, history, count, np.random.default_rng(seed))
        if plan.proposals:
            break
    return plan


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the loaded libraries takes milliseconds


def at_random(region: Region, history: History, count: int, generator: np.random.Generator) -> list[Proposal]:
    return [Proposal(point) for point in region.draw(count, generator, history.taken)]


def require_range(options: object, lowest: float, highest: float, *names: str) -> None:
    for name in names:
        if not lowest <= (value := getattr(options, name)) <= highest:
            raise NetwrightError(f"The option {name} is {value}: give it {lowest:,} to {highest:,}.")
