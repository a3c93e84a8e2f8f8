"""Which of the workers that share a study's file are alive.

Each holds a lock on an empty file beside it. The system drops a lock with its process, so a death is known
at once, and no evaluation is ever too slow. Call `enter` and `living` only while the store is held, so that a
file is never seen between being made and being locked.
"""

import glob
import os
import secrets
import weakref
from contextlib import suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout


class Worker:
    def __init__(self, study: Path | None) -> None:
        self._study, self._token = study, secrets.token_hex(4)
        self._locks: dict[int, BaseFileLock] = {}  # by process, since a forked copy is another worker
        self.leave = weakref.finalize(self, _leave, self._locks)

    @property
    def name(self) -> str:
        return f"{self._token}-{os.getpid()}"

    def enter(self) -> None:
        if self._study:
            if os.getpid() not in self._locks:
                self._locks[os.getpid()] = FileLock(f"{self._study}-worker-{self.name}", thread_local=False)
            if not (lock := self._locks[os.getpid()]).is_locked:
                lock.acquire(timeout=0)

    def living(self) -> set[str]:
        """The names of this worker and the others. What the dead have left behind is removed."""
        names = {self.name}
        if self._study:
            for file in self._study.parent.glob(f"{glob.escape(self._study.name)}-worker-*"):
                try:
                    _remove(FileLock(file).acquire(timeout=0).lock)
                except Timeout:
                    names.add(file.name.rpartition("-worker-")[2])
        return names


def _leave(locks: dict[int, BaseFileLock]) -> None:
    if lock := locks.pop(os.getpid(), None):
        _remove(lock)


def _remove(lock: BaseFileLock) -> None:
    lock.release()
    with suppress(OSError):  # another worker was quicker
        Path(lock.lock_file).unlink()
