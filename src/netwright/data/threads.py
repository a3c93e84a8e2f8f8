"""Work on images side by side. Pillow releases the interpreter's lock while it decodes and resizes."""

import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

CHUNK = 16
MAX_THREADS = 16
TRIAL_ROWS = 3
# Anything quicker is mostly Python, for which threads would only queue at the interpreter's lock.
THREADING_SECONDS = 300e-6


def in_threads[Result](work: Callable[[int], Result], rows: Sequence[int]) -> Iterator[Result]:
    """`map(work, rows)`, on all cores unless the first rows prove too quick to gain from it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # remarks on odd tags that name no file
        seconds = []
        for row in rows[:TRIAL_ROWS]:
            started = time.perf_counter()
            result = work(row)
            seconds.append(time.perf_counter() - started)
            yield result
        quick = max(seconds[1:], default=0) < THREADING_SECONDS  # the first also loads a decoder
        yield from (map if quick else _pooled)(work, rows[TRIAL_ROWS:])


def _pooled[Result](work: Callable[[int], Result], rows: Sequence[int]) -> Iterator[Result]:
    """Unlike `Executor.map`, it runs only a few chunks ahead, so memory stays flat."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, MAX_THREADS)
    chunk = max(1, min(CHUNK, len(rows) // threads))
    running: deque[Future[list[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for start in range(0, len(rows), chunk):
            running.append(pool.submit(list, map(work, rows[start : start + chunk])))
            if len(running) > 2 * threads:
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
