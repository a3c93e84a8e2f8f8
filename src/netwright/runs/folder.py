"""A run's folder: one database of facts, one writer, and the files that the facts describe."""

import json
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from netwright.errors import NetwrightError
from netwright.runs.state import FORMAT_VERSION, Fact

FORMAT = 2
DATABASE, CONTROL_DATABASE, LOCK, NETWORKS = "run.db", "control.db", "run.lock", "networks"
RESULT_FILE, WEIGHTS_FILE, REPORT_FILE = "result.json", "model.safetensors", "report.html"
SPLITS_FILE, PARENT_FILE = "splits.csv", "parent.safetensors"
BEFORE_LAST_PASS = "-unvalidated.safetensors"  # ends the name of weights that saw no validation image
_LITTER = {LOCK, ".DS_Store", "Thumbs.db", "desktop.ini"}


class Run:
    """The facts are those of `state`. A stage writes its files first and its fact last."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.database = folder, folder / DATABASE

    @classmethod
    def existing(cls, folder: Path) -> Run:
        run = cls(folder)
        if not run.begun():
            raise NetwrightError(f"{folder} holds no run: give the folder that was passed to --out.")
        return run

    def begun(self) -> bool:
        """Whether the folder holds a run, which must be one that this version can read."""
        version = self.get(FORMAT_VERSION)
        if version not in (None, *range(1, FORMAT + 1)):
            raise NetwrightError(
                f"{self.folder} has run format {version}, which is newer than {FORMAT}: upgrade Netwright."
            )
        return version is not None

    def require_usable(self) -> None:
        """Refuse, before anything is written, a folder that is neither empty nor a run's."""
        if self.begun():
            return
        if file := next((each for each in (self.folder, *self.folder.parents) if each.is_file()), None):
            raise NetwrightError(f"{file} is a file: give --out a new or empty folder.")
        # A database with no tables but ours is what a kill in the first moment leaves.
        ours = _LITTER | ({DATABASE, f"{DATABASE}-journal"} if self._tables() <= {"facts"} else set())
        if other := min((each.name for each in self.folder.glob("*") if each.name not in ours), default=None):
            raise NetwrightError(
                f"{self.folder} holds other files, such as {other!r}: give --out a new or empty folder."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system drops the lock with its process, so a kill leaves none behind."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.folder / LOCK).acquire(timeout=0)
        except Timeout:
            raise NetwrightError(
                f"Another process is working in {self.folder}: wait for it, or give another --out."
            ) from None
        with held:
            yield

    def network_file(self, name: str) -> Path:
        return self.folder / NETWORKS / name

    def __getitem__[Value](self, name: Fact[Value]) -> Value:
        """A fact that an earlier stage has stored."""
        if (value := self.get(name)) is None:
            raise KeyError(name)
        return value

    def get[Value](self, name: Fact[Value]) -> Value | None:
        if "facts" not in self._tables():
            return None
        with self._connected() as connection:
            row = connection.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, facts: Mapping[Fact[Any], Any]) -> None:
        """All of them or none."""
        rows = [(name, json.dumps(value)) for name, value in {FORMAT_VERSION: FORMAT, **facts}.items()]
        with self._connected() as connection:
            connection.execute(
                "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)"
            )
            connection.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def once[Value](self, name: Fact[Value], compute: Callable[[], Value]) -> Value:
        """The stored fact, computed first if there is none. It always comes back as JSON holds it."""
        if self.get(name) is None:
            self.put({name: compute()})
        return self[name]

    def _tables(self) -> set[str]:
        if not self.database.is_file():
            return set()
        with self._connected() as connection:
            return {
                name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            }

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.database, timeout=30)) as connection, connection:
                yield connection
        except sqlite3.OperationalError as error:
            raise NetwrightError(
                f"Cannot use {self.database} ({error}): free some space or mend its permissions, "
                "then repeat the command to resume."
            ) from error
        except sqlite3.DatabaseError as error:
            raise NetwrightError(f"{self.database} is no run's database: give another folder.") from error
