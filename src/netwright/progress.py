"""Progress and notices, always on standard error."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS, WORTH_LOGGING_SECONDS = 30, 5
_SHOWING = threading.Lock()  # there is one terminal
_STOP = ContextVar[threading.Event | None]("stop", default=None)
_DEADLINE = ContextVar[float | None]("deadline", default=None)


def say(message: str) -> None:
    """Print one notice. Users' text in it is never read as markup."""
    Console(stderr=True).print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def _set[Value](variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def in_background(stop: threading.Event) -> AbstractContextManager[None]:
    """Work in this block shows no progress, and ends at its next advance once `stop` is set."""
    return _set(_STOP, stop)


def ending_at(deadline: float | None) -> AbstractContextManager[None]:
    """Progress in this block also shows the time left until `deadline`, on the monotonic clock."""
    return _set(_DEADLINE, deadline)


def _whole_job() -> str:
    if (deadline := _DEADLINE.get()) is None:
        return ""
    minutes, seconds = divmod(max(0, round(deadline - time.monotonic())), 60)
    return f" (whole job: {minutes}:{seconds:02} left)"


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """A bar with the time remaining, or a line now and then in a log. Yields `advance(count)`."""
    stop = _STOP.get()

    def unseen(count: int) -> None:
        if stop and stop.is_set():
            raise CancelledError

    if stop or not _SHOWING.acquire(blocking=False):  # part of a larger job, whose bar says enough
        yield unseen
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
            bar.update(task, advance=count, description=label + _whole_job())
            advanced += count
            now = time.monotonic()
            if not console.is_terminal and advanced and now - logged > LOG_INTERVAL_SECONDS:
                logged = now
                left = (now - started) / advanced * (total - done - advanced)
                say(f"{label}: {(done + advanced) / total:.0%}, about {left:.0f} s left{_whole_job()}")

        yield advance
    if not console.is_terminal and (took := time.monotonic() - started) > WORTH_LOGGING_SECONDS:
        say(f"{label}: done in {took:.0f} s")
