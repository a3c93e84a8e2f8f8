"""Evaluate candidates side by side in this process."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from typing import Any

from netwright.studies.study import Genes, Outcome, split_outcome

# Takes a candidate, and returns its score, alone or with facts about it.
Evaluate = Callable[[Any], float | tuple[float, Mapping[str, Any]]]
EvaluateBatch = Callable[[Sequence[Any]], Iterator[tuple[Any, Any, Mapping[str, Any] | None]]]


def attempt(evaluate: Evaluate, candidate: Genes, worker: str) -> Outcome:
    """An exception is the candidate's failure, and not the run's."""
    try:
        outcome = evaluate(candidate)
    except Exception as error:
        return candidate, error, {"worker": worker}
    score, info = split_outcome(outcome)
    return candidate, score, {**(info or {}), "worker": worker}


@contextmanager
def in_threads(evaluate: Evaluate, threads: int, *, count_each: bool = True) -> Iterator[EvaluateBatch]:
    """For `Study.run`. torch releases the GIL, so threads share one parent at no cost in speed."""

    def work(candidate: Genes) -> Outcome:
        return attempt(evaluate, candidate, threading.current_thread().name if count_each else "local")

    def evaluate_batch(candidates: Sequence[Genes]) -> Iterator[Outcome]:
        if threads == 1:  # in this thread, where Ctrl-C can reach it
            return (attempt(evaluate, candidate, "local") for candidate in candidates)
        return (future.result() for future in as_completed([pool.submit(work, each) for each in candidates]))

    pool = ThreadPoolExecutor(threads, "local")
    try:
        yield evaluate_batch
    finally:
        pool.shutdown(cancel_futures=True)
