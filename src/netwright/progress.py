"""Progress and notices, always on standard error."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS, WORTH_LOGGING_SECONDS = 30, 5
_SHOWING = threading.Lock()  # there is one terminal


def say(message: str) -> None:
    """Print one notice. Users' text in it is never read as markup."""
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar with the time remaining, or a line now and then in a log. Yields `advance(count)`."""
    if not _SHOWING.acquire(blocking=False):  # part of a larger job, whose bar says enough
        yield lambda count: None
        return
    try:
        yield from _shown(label, total, done)
    finally:
        _SHOWING.release()


def _shown(label: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    remaining = TimeRemainingColumn(elapsed_when_finished=True)
    with Progress(*columns, remaining, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=total, completed=done)
        started = logged = time.monotonic()
        advanced = 0

        def advance(count: int) -> None:
            nonlocal logged, advanced
            bar.advance(task, count)
            advanced += count
            now = time.monotonic()
            if not console.is_terminal and advanced and now - logged > LOG_INTERVAL_SECONDS:
                logged = now
                left = (now - started) / advanced * (total - done - advanced)
                say(f"{label}: {(done + advanced) / total:.0%}, about {left:.0f} s left")

        yield advance
    if not console.is_terminal and (took := time.monotonic() - started) > WORTH_LOGGING_SECONDS:
        say(f"{label}: done in {took:.0f} s")
