"""A study's trials, as any number of threads and processes share them.

The store is the truth. Each change is one transaction, decided on what the store holds at that moment, and
the copy in memory is only ever read from the store. So Ctrl-C, at whatever line, leaves nothing half done.
"""

import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from netwright.errors import NetwrightError
from netwright.studies.goal import Goal, failure
from netwright.studies.region import Region
from netwright.studies.space import Code, Point
from netwright.studies.store import Record, Store
from netwright.studies.strategy import History, Plan
from netwright.studies.trial import Trial
from netwright.studies.workers import Worker


class _Waiting(NamedTuple):
    """A candidate that has been chosen but not yet asked for."""

    code: Code
    batch: int
    predicted: float | None = None
    deviation: float | None = None


class Ledger:
    def __init__(self, store: Store, region: Region, goal: Goal) -> None:
        self._store, self._region, self._goal = store, region, goal
        self._worker, self._lock = Worker(store.path), threading.RLock()
        self._trials: list[Trial] = []
        self._points: dict[Code, Point] = {}
        self._numbers: dict[Code, int] = {}
        self._pending: dict[int, Record] = {}
        self._asked: set[int] = set()  # those that count as evaluations
        self._waiting: dict[Code, _Waiting] = {}  # the stored queue, less what has become a trial
        self._seen, self._queues, self._closed = 0, -1, False
        try:
            self._change(self._reopen)
        except BaseException:
            self.close()
            raise

    def trials(self) -> list[Trial]:
        with self._lock:
            self._refresh()
            return list(self._trials)

    def waiting(self) -> int:
        with self._lock:
            self._refresh()
            return len(self._waiting)

    def take(
        self, count: int | None, plan: Callable[[History], Plan], budget: float = math.inf
    ) -> list[Trial]:
        """Up to `count` trials, or all there are: abandoned ones, else waiting ones, else a new plan's.

        No more are taken than brings the evaluations, finished or under way anywhere, to the budget.
        """

        def action() -> list[Trial]:
            living = self._worker.living() if any(each.worker for each in self._pending.values()) else set()
            free = sorted(number for number, each in self._pending.items() if each.worker not in living)
            begun = len(self._asked) - len(free)
            if (most := min(count or math.inf, budget - begun)) <= 0:
                return []
            size = None if most == math.inf else int(most)
            records = [self._pending[number] for number in free[:size]] or self._begin(size, plan)
            self._worker.enter()
            holder = self._worker.name, threading.get_ident()
            self._store.write(Record(record.trial, record.code, *holder) for record in records)
            return [record.trial for record in records]

        return self._change(action)

    def release(self) -> None:
        """Give this worker's trials up, apart from those that its other threads have in hand."""
        others = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        self._change(
            lambda: self._store.write(
                Record(trial, code)
                for trial, code, worker, thread in self._pending.values()
                if worker == self._worker.name and thread not in others
            )
        )

    def finish(self, point: Point, result: Mapping[str, Any]) -> Trial:
        def action() -> Trial:
            if (number := self._numbers.get(point.key)) is None:
                raise NetwrightError(
                    "The study did not ask for this candidate: record it with add() instead."
                )
            if number not in self._pending:
                raise NetwrightError(f"Trial {number} already has a result: tell each candidate once.")
            return self._settle(number, result)

        return self._change(action)

    def add(self, point: Point, result: Mapping[str, Any]) -> None:
        def action() -> None:
            if (number := self._numbers.get(point.key)) in self._pending:
                self._settle(number, result)
            elif number is None and point.cost < math.inf:
                self._store.write([self._record(len(self._trials), point, **result)])

        self._change(action)

    def enqueue(self, points: Sequence[Point]) -> None:
        def action() -> None:
            known = self._waiting.keys() | self._points.keys()
            if new := [_Waiting(each.code, len(self._trials)) for each in points if each.key not in known]:
                self._queue([*new, *self._waiting.values()])

        self._change(action)

    def close(self) -> None:
        with self._lock:
            if self._store.path:
                self._closed = True
                self._store.close()
                self._worker.leave()

    def _change[Result](self, action: Callable[[], Result]) -> Result:
        def up_to_date() -> Result:
            self._refresh()
            return action()

        with self._lock:
            if self._closed:
                raise NetwrightError(f"The study in {self._store.path} was closed: open it again.")
            result = self._store.atomically(up_to_date)
            self._refresh()
            return result

    def _refresh(self) -> None:
        if self._closed:
            return
        records, last = self._store.changes(self._seen)
        for record in records:
            number, point = record.trial.number, self._region.locate(record.code)
            if (first := self._numbers.setdefault(point.key, number)) != number:
                raise NetwrightError(
                    f"Trials {first} and {number} are now the same network: "
                    "keep the `unused` and `canonical` that the study was made with."
                )
            trial = replace(record.trial, **self._described(self._points.setdefault(point.key, point)))
            self._trials[number : number + 1] = [trial]
            self._pending.pop(number, None)
            self._waiting.pop(point.key, None)
            (self._asked.discard if trial.batch is None else self._asked.add)(number)
            if trial.state == "pending":
                self._pending[number] = record._replace(trial=trial)
        if (queues := self._store.fact("queues", 0)) != self._queues:
            self._waiting, self._queues = self._read_queue(), queues
        self._seen = last

    def _read_queue(self) -> dict[Code, _Waiting]:
        waiting: dict[Code, _Waiting] = {}
        for code, *rest in self._store.fact("waiting", []):
            point = self._region.locate(tuple(code))
            if point.key not in self._points and self._region.holds(point):
                waiting.setdefault(point.key, _Waiting(point.code, *rest))
        return waiting

    def _queue(self, waiting: list[_Waiting], **facts: Any) -> None:
        self._store.write([], waiting=waiting, queues=self._queues + 1, **facts)

    def _reopen(self) -> None:
        """The cost function may have changed: store today's costs, and withdraw what no longer fits."""
        self._worker.living()
        for record, point in zip(self._store.changes(0)[0], self._points.values(), strict=True):
            trial = self._trials[record.trial.number]
            if trial.state == "pending" and not self._region.holds(point):
                trial = replace(trial, batch=None, **failure("Its cost has changed, and is over the limit."))
            if (trial.cost, trial.state) != (record.trial.cost, record.trial.state):
                self._store.write([record._replace(trial=trial)])

    def _begin(self, count: int | None, plan: Callable[[History], Plan]) -> list[Record]:
        waiting, first = list(self._waiting.values()), len(self._trials)
        if not waiting:
            proposals, memory = plan(
                History(self._trials, self._points, self._store.fact("memory", {}), self._goal)
            )
            if not proposals:
                return []
            waiting = [
                _Waiting(point.code, first, predicted and self._goal.sign * predicted, deviation)
                for point, predicted, deviation in proposals
            ]
            self._queue(waiting, memory=memory)
        return [
            self._record(number, self._region.locate(code), batch=batch, predicted=mean, deviation=deviation)
            for number, (code, batch, mean, deviation) in enumerate(waiting[:count], first)
        ]

    def _settle(self, number: int, result: Mapping[str, Any]) -> Trial:
        trial = replace(self._trials[number], **result)
        self._store.write([Record(trial, self._pending[number].code)])
        return trial

    def _record(self, number: int, point: Point, **known: Any) -> Record:
        return Record(Trial(number, **self._described(point), **known), point.code)

    def _described(self, point: Point) -> dict[str, Any]:
        space = self._region.space
        return {"candidate": space.decode(point.code), "cost": point.cost if space.cost else None}
