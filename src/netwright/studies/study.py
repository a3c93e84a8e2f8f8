"""A search by ask and tell, and the loop that drives it."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
from threadpoolctl import ThreadpoolController

from netwright.errors import NetwrightError
from netwright.seeds import derive_seed
from netwright.spaces.region import Region
from netwright.spaces.space import Candidate, Code, Point, Space
from netwright.studies.methods import make_strategy
from netwright.studies.store import Store
from netwright.studies.strategy import History
from netwright.studies.trial import Trial, front_indices

Genes = Mapping[str, Any]
Outcome = tuple[Genes, float | BaseException, Mapping[str, Any] | None]

# Failures in a row that stop a run: few while nothing has ever worked, more once something has.
FAILURES_AT_FIRST, FAILURES_LATER = 5, 12


class _Waiting(NamedTuple):
    """A candidate that has been chosen but not yet asked for."""

    code: Code
    batch: int
    predicted: float | None = None
    deviation: float | None = None


class Study:
    """Looks for the candidate of a space with the highest score.

    Args:
        method: henas, henas-paper, evolution or random.
        max_cost: No candidate that costs more is ever handed out.
        min_cost: Cheaper candidates are handed out only when no other can be found.
        storage: A SQLite file. Opening it again continues the study exactly where it stopped.
        options: The method's hyper-parameters.
    """

    def __init__(
        self,
        space: Space,
        method: str = "henas",
        *,
        max_cost: float | None = None,
        min_cost: float | None = None,
        seed: int = 0,
        storage: str | PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(space, Space):
            raise NetwrightError("A study needs a Space: wrap the genes in netwright.Space(...).")
        self.space, self.method, self.seed = space, method, seed
        self._strategy = make_strategy(method, options or {})
        self._regions = _regions(space, min_cost, max_cost)  # the preferred one first
        self._allowed = self._regions[-1]
        self._trials: list[Trial] = []
        self._points: dict[Code, Point] = {}
        self._numbers: dict[Code, int] = {}
        self._waiting: list[_Waiting] = []
        self._memory: Mapping[str, Any] = {}
        self._store = None
        if storage is not None:
            settings = {"genes": list(space.genes.items()), "method": method, "seed": seed}
            limits = {"max_cost": self._allowed.max_cost, "min_cost": self._regions[0].min_cost}
            self._store = Store(storage, settings | limits | vars(self._strategy))
            self._restore(self._store)
        self._interrupted = self._pending()

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials)

    @property
    def waiting(self) -> int:
        """How many candidates are enqueued, or left of a batch, and will be asked for first."""
        return len(self._waiting)

    @property
    def front(self) -> list[Trial]:
        """The measured trials within the limit that no cheaper one matches, cheapest first."""
        limit = self._allowed.max_cost
        trials = [trial for trial in self._trials if trial.state == "complete" and (trial.cost or 0) <= limit]
        costs, scores = [trial.cost or 0 for trial in trials], [trial.score or 0 for trial in trials]
        return [trials[index] for index in front_indices(costs, scores)]

    @property
    def best(self) -> Trial:
        """The measured trial within the limit with the highest score; of equals, the cheapest."""
        if front := self.front:
            return front[-1]
        reasons = [trial.reason for trial in self._trials if trial.reason]
        remedy = f"mend the last failure, {reasons[-1]}" if reasons else "tell() the study one first."
        raise NetwrightError(f"No candidate within the limits has a score yet: {remedy}")

    def ask(self, count: int = 1) -> list[Candidate]:
        """Candidates to evaluate; fewer or none when the space or the method's schedule has no more.

        A reopened study first repeats those that it never heard back about.
        """
        _require_count("The number of candidates", count, 0)
        unanswered = [trial for trial in self._interrupted if self._trials[trial.number].state == "pending"]
        trials, self._interrupted = unanswered[:count], unanswered[count:]
        while len(trials) < count and (self._waiting or self._plan(count - len(trials))):
            trials += self._hand_out(count - len(trials))
        return [trial.candidate for trial in trials]

    def tell(self, candidate: Genes, score: float, info: Mapping[str, Any] | None = None) -> None:
        """Record a score, higher being better. NaN and infinity are failures."""
        self._finish(candidate, _result(score, info))

    def fail(
        self, candidate: Genes, reason: str | BaseException, info: Mapping[str, Any] | None = None
    ) -> None:
        """Record that the candidate could not be scored. It is not tried again."""
        self._finish(candidate, _failure(reason, info))

    def add(self, candidate: Genes, score: float, info: Mapping[str, Any] | None = None) -> None:
        """Learn from an earlier result, unless the study already has one for that network."""
        point, result = self._locate(candidate), _result(score, info)
        if point.key in self._numbers:
            if self._trials[self._numbers[point.key]].state == "pending":
                self._finish(candidate, result)
        elif point.cost < math.inf:
            waiting = [entry for entry in self._waiting if self._allowed.locate(entry.code).key != point.key]
            self._commit([(self._trial(len(self._trials), point, **result), point)], waiting)

    def enqueue(self, candidates: Iterable[Genes]) -> None:
        """Have these asked for first, apart from those over the limit or already known."""
        known = {self._allowed.locate(entry.code).key for entry in self._waiting} | self._points.keys()
        points = {point.key: point for point in map(self._locate, candidates) if point.key not in known}
        if codes := [point.code for point in points.values() if self._allowed.holds(point)]:
            self._commit([], [_Waiting(code, len(self._trials)) for code in codes] + self._waiting)

    def run(
        self,
        evaluate_batch: Callable[[list[Candidate]], Iterable[Outcome]],
        evaluations: int | None = None,
        *,
        batch: int | None = None,
    ) -> None:
        """Evaluate until the study has made `evaluations` in all, failures included and added results not.

        `evaluate_batch(candidates)` yields `(candidate, score or exception, info)` in any order. With
        `evaluations=None` the run ends with the method's schedule, or with the space.
        """
        for name, count, least in ("evaluations", evaluations, 0), ("batch", batch, 1):
            if count is not None:
                _require_count(name, count, least)
        done = sum(trial.evaluated for trial in self._trials)
        left = math.inf if evaluations is None else evaluations - done
        unanswered, failures = self._pending(), 0
        # Whole batches are planned whatever the budget, so a larger budget continues the same history.
        while left > 0 and (unanswered or self._waiting or self._plan(batch or self._strategy.batch)):
            size = int(min(left, batch or len(unanswered or self._waiting)))
            trials, unanswered = unanswered[:size] or self._hand_out(size), unanswered[size:]
            for candidate, outcome, info in evaluate_batch([trial.candidate for trial in trials]):
                if isinstance(outcome, BaseException):
                    self.fail(candidate, outcome, info)
                else:
                    self.tell(candidate, outcome, info)
                failures = self._count_failures(self._trials[self._number(candidate)], failures)
            if any(self._trials[trial.number].state == "pending" for trial in trials):
                raise NetwrightError("The evaluator left a candidate out: yield one result for each.")
            left -= len(trials)

    def optimize(
        self,
        evaluate: Callable[[Candidate], float],
        evaluations: int | None = None,
        *,
        batch: int | None = None,
    ) -> Trial:
        """`run` with a function that scores one candidate, whose exceptions are failures. Returns `best`."""

        def evaluate_batch(candidates: list[Candidate]) -> Iterator[Outcome]:
            for candidate in candidates:
                outcome: float | Exception
                try:
                    outcome = evaluate(candidate)
                except Exception as error:
                    outcome = error
                yield candidate, outcome, None

        self.run(evaluate_batch, evaluations, batch=batch)
        return self.best

    def close(self) -> None:
        if self._store:
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(self, count: int) -> bool:
        history, number = History(self._trials, self._points, self._memory), len(self._trials)
        for region in self._regions:
            generator = np.random.default_rng(derive_seed(self.seed, "plan", number))
            # More threads would sum in another order, and a last digit can change which candidate wins.
            with _thread_pools().limit(limits=1, user_api="blas"):
                proposals, memory = self._strategy.propose(region, history, count, generator)
            if proposals:
                waiting = [_Waiting(point.code, number, *prediction) for point, *prediction in proposals]
                self._commit([], waiting, memory)
                return True
        return False

    def _hand_out(self, count: int) -> list[Trial]:
        records = []
        for number, entry in enumerate(self._waiting[:count], len(self._trials)):
            point = self._allowed.locate(entry.code)
            known = {"batch": entry.batch, "predicted": entry.predicted, "deviation": entry.deviation}
            records.append((self._trial(number, point, **known), point))
        self._commit(records, self._waiting[count:])
        return [trial for trial, _ in records]

    def _finish(self, candidate: Genes, result: Mapping[str, Any]) -> None:
        trial = self._trials[self._number(candidate)]
        if trial.state != "pending":
            raise NetwrightError(f"Trial {trial.number} already has a result: tell each candidate once.")
        self._commit([(replace(trial, **result), self._points[self._key(candidate)])])

    def _commit(
        self,
        records: list[tuple[Trial, Point]],
        waiting: list[_Waiting] | None = None,
        memory: Mapping[str, Any] | None = None,
    ) -> None:
        """The only way in which the study changes: on disk first, so that a failed write changes nothing."""
        if self._store:
            facts = {"waiting": waiting, "memory": memory}
            changed = {name: value for name, value in facts.items() if value is not None}
            self._store.write([(trial, point.code) for trial, point in records], changed)
        for trial, point in records:
            self._remember(trial, point)
        self._waiting = self._waiting if waiting is None else waiting
        self._memory = self._memory if memory is None else memory

    def _remember(self, trial: Trial, point: Point) -> None:
        self._trials[trial.number : trial.number + 1] = [trial]
        self._points[point.key], self._numbers[point.key] = point, trial.number

    def _restore(self, store: Store) -> None:
        for trial, code in store.trials():
            point = Point(*self.space.identify(code), trial.cost or 0.0)
            if point.key in self._points:
                self.close()
                raise NetwrightError(
                    f"Trials {self._numbers[point.key]} and {trial.number} are now the same network: "
                    "keep the `unused` and `canonical` that the study was made with."
                )
            self._remember(replace(trial, candidate=self.space.decode(point.code)), point)
        self._waiting = [_Waiting(tuple(code), *rest) for code, *rest in store.facts.get("waiting", [])]
        self._memory = store.facts.get("memory", {})

    def _count_failures(self, trial: Trial, failures: int) -> int:
        if trial.state == "complete":
            return 0
        worked = any(other.state == "complete" and other.batch is not None for other in self._trials)
        if failures + 1 >= (FAILURES_LATER if worked else FAILURES_AT_FIRST):
            raise NetwrightError(
                f"{failures + 1} evaluations failed in a row. Mend the cause: {trial.reason}"
            )
        return failures + 1

    def _pending(self) -> list[Trial]:
        return [trial for trial in self._trials if trial.state == "pending"]

    def _trial(self, number: int, point: Point, **known: Any) -> Trial:
        return Trial(
            number, self.space.decode(point.code), cost=point.cost if self.space.cost else None, **known
        )

    def _locate(self, candidate: Genes) -> Point:
        return self._allowed.locate(self.space.encode(candidate))

    def _key(self, candidate: Genes) -> Code:
        return self.space.identify(self.space.encode(candidate))[1]

    def _number(self, candidate: Genes) -> int:
        if (key := self._key(candidate)) not in self._numbers:
            raise NetwrightError("The study did not ask for this candidate: record it with add() instead.")
        return self._numbers[key]


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()  # finding the loaded libraries takes milliseconds


def _regions(space: Space, min_cost: float | None, max_cost: float | None) -> list[Region]:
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


def _require_count(name: str, count: int, least: int) -> None:
    if not isinstance(count, Integral) or count < least:
        raise NetwrightError(f"{name} is {count!r}: give a whole number, {least} or more.")


def _result(score: float, info: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        finite = math.isfinite(score)
    except (TypeError, ValueError, RuntimeError) as error:  # the last two come from torch
        raise NetwrightError(f"The score is {score!r:.60}: give one number, higher being better.") from error
    if not finite:
        return _failure(f"The score was {float(score)}.", info)
    return {"state": "complete", "score": float(score), "info": _plain(info)}


def _failure(reason: str | BaseException, info: Mapping[str, Any] | None) -> dict[str, Any]:
    text = f"{type(reason).__name__}: {reason}" if isinstance(reason, BaseException) else str(reason)
    return {"state": "failed", "reason": " ".join(text.split()), "info": _plain(info)}


def _plain(info: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy as it would come back from the store. NumPy and torch values become plain ones."""
    try:
        return json.loads(json.dumps(dict(info or {}), default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError) as error:
        raise NetwrightError(f"Cannot keep this info ({error}): give a dict that JSON can hold.") from error
