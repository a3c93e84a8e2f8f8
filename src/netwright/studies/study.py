"""A search by ask and tell, and the loop that drives it."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import Any, Self

from netwright.errors import NetwrightError, is_out_of_memory
from netwright.progress import progress as progress_bar
from netwright.seeds import derive_seed
from netwright.studies.goal import Direction, Goal, Info, failure
from netwright.studies.ledger import Ledger
from netwright.studies.methods import make_strategy
from netwright.studies.region import regions
from netwright.studies.space import Candidate, Space
from netwright.studies.store import Store
from netwright.studies.strategy import History, Plan, make_plan
from netwright.studies.trial import Trial, as_table, front_indices

Genes = Mapping[str, Any]
Outcome = tuple[Genes, float | BaseException, Info]
Results = Iterable[tuple[Genes, Mapping[str, Any]]]
Callback = Callable[["Study", Trial], object]

MOST_FAILURES = 12  # in a row
_LOG = logging.getLogger("netwright")


class Study:
    """Looks for the candidate of a space with the best score.

    Threads may share a study, and processes may each open one on the same `storage`.

    Args:
        space: The genes, and what a candidate costs.
        method: "henas", "henas-paper", "evolution" or "random".
        direction: "maximize" or "minimize" the score.
        max_cost: No candidate that costs more is ever handed out.
        min_cost: Cheaper candidates are handed out only when no other can be found.
        limits: The most that may be measured, such as `{"latency": 3.0}`. Each result gives these in its
            `info`. The search learns where they hold, and a trial that breaks one is never `best`.
        seed: The same seed and results give the same candidates.
        storage: A SQLite file. Opening it again continues the study exactly where it stopped.
        options: The method's hyper-parameters.

    Raises:
        NetwrightError: If no candidate fits `max_cost`, or `storage` holds a study with other settings.

    Example:
        >>> import netwright as nw
        >>> study = nw.Study(nw.Space({"x": nw.Float(-10, 10)}), direction="minimize")
        >>> best = study.optimize(lambda candidate: (candidate["x"] - 2) ** 2, evaluations=20)
        >>> round(best["x"])
        2
    """

    def __init__(
        self,
        space: Space,
        method: str = "henas",
        *,
        direction: Direction = "maximize",
        max_cost: float | None = None,
        min_cost: float | None = None,
        limits: Mapping[str, float] | None = None,
        seed: int = 0,
        storage: str | PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(space, Space):
            raise NetwrightError("A study needs a Space: wrap the genes in netwright.Space(...).")
        self.space, self.method, self.seed, self.direction = space, method, seed, direction
        self._goal, self._strategy = Goal(direction, limits or {}), make_strategy(method, options or {})
        self._regions = regions(space, min_cost, max_cost)
        self._allowed = self._regions[-1]
        settings = {"genes": list(space.genes.items()), "method": method, "seed": seed}
        costs = {"max_cost": self._allowed.max_cost, "min_cost": self._regions[0].min_cost}
        store = Store(storage, settings | costs | vars(self._goal) | vars(self._strategy))
        self._ledger = Ledger(store, self._allowed, self._goal)
        self._stops = 0

    @property
    def trials(self) -> list[Trial]:
        """Every worker's trials, in the order in which they were asked for."""
        return self._ledger.trials()

    @property
    def waiting(self) -> int:
        """How many candidates are enqueued, or left of a batch, and will be asked for first."""
        return self._ledger.waiting()

    @property
    def feasible(self) -> list[Trial]:
        """The trials that have a score and keep every limit."""
        most = self._allowed.max_cost
        return [
            each for each in self.trials if self._goal.is_met(each) and math.inf > (each.cost or 0) <= most
        ]

    @property
    def front(self) -> list[Trial]:
        """The feasible trials that no cheaper one matches, cheapest first."""
        trials = self.feasible
        scores = [self._goal.sign * (trial.score or 0) for trial in trials]
        return [trials[index] for index in front_indices([trial.cost or 0 for trial in trials], scores)]

    @property
    def best(self) -> Trial:
        """The feasible trial with the best score; of equals, the cheapest.

        Raises:
            NetwrightError: If no trial is feasible yet.
        """
        if front := self.front:
            return front[-1]
        remedy = "tell() the study one first."
        if any(trial.state == "complete" for trial in self.trials):
            remedy = "evaluate more, or start a study with wider limits."
        elif reasons := [trial.reason for trial in self.trials if trial.reason]:
            remedy = f"mend the last failure, {reasons[-1]}"
        raise NetwrightError(f"No candidate within the limits has a score yet: {remedy}")

    def table(self) -> list[dict[str, Any]]:
        """The trials as rows for `pandas.DataFrame` or `csv.DictWriter`.

        Returns:
            A row for each trial, all with the same columns: the fields of `Trial`, `feasible`, and
            `gene_NAME` and `info_NAME` for each gene and each entry of `info`.

        Example:
            >>> pandas.DataFrame(study.table()).sort_values("score")
        """
        return as_table(self.trials, {trial.number for trial in self.feasible})

    def ask(self, count: int = 1) -> list[Candidate]:
        """Get candidates to evaluate. Those of a worker that has died or closed its study come first.

        Args:
            count: How many. They keep away from each other, and from those that are still pending.

        Returns:
            Mappings from gene to value: fewer or none when the space or the method's schedule has no more.

        Example:
            >>> for candidate in study.ask(4):
            ...     study.tell(candidate, accuracy(candidate))
        """
        _require_count("The number of candidates", count, 0)
        trials: list[Trial] = []
        while (left := count - len(trials)) and (more := self._ledger.take(left, partial(self._plan, left))):
            trials += more
        return [trial.candidate for trial in trials]

    def tell(self, candidate: Genes, score: float, info: Info = None) -> None:
        """Record the score of a candidate that any worker asked for.

        Args:
            candidate: As `ask` gave it.
            score: One number. NaN and infinity are failures.
            info: Anything else that JSON can hold, with a measured value for each of the study's `limits`.

        Raises:
            NetwrightError: If the candidate was not asked for or has a result, or `info` lacks a value.
        """
        self._finish(candidate, self._goal.result(score, info))

    def fail(self, candidate: Genes, reason: str | BaseException, info: Info = None) -> None:
        """Record that a candidate could not be scored. The search then avoids it and its like.

        Args:
            candidate: As `ask` gave it.
            reason: A sentence, or the error.
            info: Anything else that JSON can hold.

        Raises:
            NetwrightError: If the candidate was not asked for, or has a result.
        """
        self._finish(candidate, failure(reason, info))

    def add(self, candidate: Genes, score: float, info: Info = None) -> None:
        """Learn from an earlier result, unless that network has one. It counts as no evaluation.

        Args:
            candidate: A value for each gene that is used.
            score: As for `tell`.
            info: As for `tell`.

        Raises:
            NetwrightError: If the candidate is not in the space.
        """
        self._ledger.add(self._allowed.locate(self.space.encode(candidate)), self._goal.result(score, info))

    def enqueue(self, candidates: Iterable[Genes]) -> None:
        """Have some candidates asked for first, apart from those over `max_cost` or already known.

        Args:
            candidates: Each with a value for every gene that is used.

        Raises:
            NetwrightError: If one is not in the space.
        """
        self._ledger.enqueue([self._allowed.locate(self.space.encode(each)) for each in candidates])

    def optimize(
        self,
        evaluate: Callable[[Candidate], float | tuple[float, Info]],
        evaluations: int | None = None,
        *,
        batch: int = 1,
        timeout: float | None = None,
        catch: type[Exception] | Sequence[type[Exception]] = (),
        callbacks: Sequence[Callback] = (),
        progress: bool = False,
    ) -> Trial:
        """Evaluate one candidate after another.

        Args:
            evaluate: Takes a candidate, and returns its score or `(score, info)`.
            evaluations: The study's total over all calls and workers, failures included. With None, the
                search ends with `timeout`, `stop`, the method's schedule or the space.
            batch: How many candidates are chosen together. One at a time, each choice knows the most.
            timeout: Seconds after which no further evaluation begins.
            catch: Errors that are a candidate's failure, as running out of memory always is. Each failure
                is logged as a warning of the logger "netwright".
            callbacks: Each is called as `callback(study, trial)` after every evaluation.
            progress: Show a bar on standard error.

        Returns:
            The `best` trial.

        Raises:
            NetwrightError: If 12 evaluations in a row fail, or no trial is feasible at the end.
            Exception: Any other error of `evaluate`. Its candidate stays pending, and comes first next time.

        Example:
            >>> best = study.optimize(accuracy, 100, timeout=3600, catch=FloatingPointError, progress=True)
        """
        caught = tuple(catch) if isinstance(catch, Iterable) else (catch,)
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in caught):
            raise NetwrightError(f"catch is {catch!r}: give classes of errors, such as (ValueError,).")

        def results(candidates: list[Candidate]) -> Results:
            (candidate,) = candidates
            try:
                outcome = evaluate(candidate)
            except Exception as error:
                if isinstance(error, caught) or is_out_of_memory(error):
                    return [(candidate, failure(error))]  # as text, since the error holds on to the memory
                raise
            return [(candidate, self._goal.result(*split_outcome(outcome)))]

        self._drive(results, 1, evaluations, batch, timeout, callbacks, progress)
        return self.best

    def run(
        self,
        evaluate_batch: Callable[[list[Candidate]], Iterable[Outcome]],
        evaluations: int | None = None,
        *,
        batch: int | None = None,
        timeout: float | None = None,
        callbacks: Sequence[Callback] = (),
        progress: bool = False,
    ) -> None:
        """Evaluate batches, with a history that does not depend on the order of their results.

        Args:
            evaluate_batch: Takes a list of candidates, and yields `(candidate, score, info)` for each, in
                any order. An error that it yields in place of a score is that candidate's failure.
            evaluations: As for `optimize`, and so are `timeout`, `callbacks` and `progress`.
            batch: How many candidates are chosen and evaluated together; by default the method's own number.

        Raises:
            NetwrightError: If 12 evaluations in a row fail, or the evaluator leaves a candidate out.

        Example:
            >>> study.run(lambda batch: zip(batch, pool.map(accuracy, batch), repeat(None)), 64, batch=8)
        """

        def results(candidates: list[Candidate]) -> Results:
            for candidate, outcome, info in evaluate_batch(candidates):
                yield (
                    candidate,
                    failure(outcome, info)
                    if isinstance(outcome, BaseException)
                    else self._goal.result(outcome, info),
                )

        self._drive(results, batch, evaluations, batch, timeout, callbacks, progress)

    def stop(self) -> None:
        """End this object's `optimize` or `run` once the evaluations under way are recorded.

        Example:
            >>> study.optimize(accuracy, callbacks=[lambda study, trial: trial.number == 9 and study.stop()])
        """
        self._stops += 1

    def close(self) -> None:
        """Let go of the file, and leave pending candidates to other workers. The trials can still be read."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _drive(
        self,
        results: Callable[[list[Candidate]], Results],
        together: int | None,
        evaluations: int | None,
        batch: int | None,
        timeout: float | None,
        callbacks: Sequence[Callback],
        progress: bool,
    ) -> None:
        for name, count, least in ("evaluations", evaluations, 0), ("batch", batch, 1):
            if count is not None:
                _require_count(name, count, least)
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise NetwrightError(f"timeout is {timeout!r}: give a number of seconds.")
        budget, seconds = (math.inf if most is None else most for most in (evaluations, timeout))
        # Whole batches are planned whatever the budget, so a larger budget continues the same history.
        plan = partial(self._plan, batch or self._strategy.batch)
        started, stops, failures = time.monotonic(), self._stops, 0

        def percent() -> int:
            done = sum(trial.evaluated for trial in self.trials) if progress else 0
            return int(100 * min(1, max(done / (budget or 1), (time.monotonic() - started) / (seconds or 1))))

        shown = percent()
        self._ledger.release()
        try:
            with progress_bar("Searching", 100, shown) if progress else nullcontext(int) as advance:
                while stops == self._stops and time.monotonic() - started < seconds:
                    if not (taken := self._ledger.take(together, plan, budget)):
                        break
                    for trial in self._record(taken, results([each.candidate for each in taken]), callbacks):
                        failures = failures + 1 if trial.state == "failed" else 0
                    if failures >= MOST_FAILURES:
                        raise NetwrightError(
                            f"{failures} evaluations failed in a row. Mend the cause: {trial.reason}"
                        )
                    before, shown = shown, percent()
                    advance(shown - before)
        finally:
            self._ledger.release()

    def _record(self, taken: list[Trial], results: Results, callbacks: Sequence[Callback]) -> list[Trial]:
        finished = {}
        for candidate, result in results:
            trial = self._finish(candidate, result)
            finished[trial.number] = trial
            for callback in callbacks:
                callback(self, trial)
        if any(trial.number not in finished for trial in taken):
            raise NetwrightError("The evaluator left a candidate out: yield one result for each.")
        return [finished[trial.number] for trial in taken]

    def _plan(self, count: int, history: History) -> Plan:
        seed = derive_seed(self.seed, "plan", len(history.trials))
        return make_plan(self._strategy, self._regions, history, count, seed)

    def _finish(self, candidate: Genes, result: Mapping[str, Any]) -> Trial:
        trial = self._ledger.finish(self._allowed.locate(self.space.encode(candidate)), result)
        if trial.state == "failed":
            _LOG.warning("Trial %d failed: %s", trial.number, trial.reason)
        return trial


def split_outcome(outcome: Any) -> tuple[Any, Info]:
    """The score and the info, of an evaluator that may give the score alone."""
    paired = isinstance(outcome, tuple) and len(outcome) == 2 and isinstance(outcome[1], Mapping | None)
    return outcome if paired else (outcome, None)


def _require_count(name: str, count: int, least: int) -> None:
    if not isinstance(count, Integral) or count < least:
        raise NetwrightError(f"{name} is {count!r}: give a whole number, {least} or more.")
