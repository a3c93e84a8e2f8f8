"""A study in a SQLite file, which may hold other tables too, or in memory.

The default rollback journal leaves one file between writes, so a study's folder can be copied.
"""

import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from netwright.errors import NetwrightError
from netwright.studies.space import Candidate, Code
from netwright.studies.trial import Trial

FORMAT = 2  # format 1 has no table of changes, and none of the settings below
_LATER_SETTINGS = {"direction": "maximize", "limits": {}}
WAIT_SECONDS = 600  # for the other workers, each of which keeps the file while it chooses candidates
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS study (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS trials (
        number INTEGER PRIMARY KEY, candidate TEXT NOT NULL, state TEXT NOT NULL, score REAL, cost REAL,
        reason TEXT, info TEXT NOT NULL, predicted REAL, deviation REAL, batch INTEGER, code TEXT NOT NULL
    )""",
    # Each trial's latest change, so that a worker reads only what is new to it.
    """CREATE TABLE IF NOT EXISTS changes (
        change INTEGER PRIMARY KEY AUTOINCREMENT, number INTEGER UNIQUE, worker TEXT, thread INTEGER
    )""",
)


class Record(NamedTuple):
    trial: Trial
    code: Code
    worker: str | None = None  # who has a pending trial in hand
    thread: int | None = None


class Store:
    def __init__(self, path: str | PathLike[str] | None, settings: Mapping[str, Any]) -> None:
        """Open or create the study, and refuse one that was made with other settings."""
        self.path = None if path is None else Path(path).expanduser().resolve()
        with _explained(self.path):
            if self.path:
                self.path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                self.path or ":memory:", timeout=WAIT_SECONDS, check_same_thread=False
            )
        self._connection.row_factory = sqlite3.Row
        try:
            self.atomically(lambda: self._agree(settings))
        except BaseException:
            self.close()
            raise

    def atomically[Result](self, action: Callable[[], Result]) -> Result:
        """No other process writes during the action, and all of its own writes count or none."""
        with _explained(self.path), self._connection:
            self._connection.rollback()  # in case Ctrl-C fell on the very end of the last one
            self._connection.execute("BEGIN IMMEDIATE")
            return action()

    def changes(self, since: int) -> tuple[list[Record], int]:
        """The trials that have changed, in their order, and the number of the last change."""
        with _explained(self.path):
            query = "SELECT * FROM changes CROSS JOIN trials USING (number) WHERE change > ?"
            rows = sorted(self._connection.execute(query, [since]).fetchall(), key=lambda row: row["number"])
        records = [
            Record(_trial(row), tuple(json.loads(row["code"])), row["worker"], row["thread"]) for row in rows
        ]
        return records, max((row["change"] for row in rows), default=since)

    def fact(self, name: str, default: Any = None) -> Any:
        with _explained(self.path):
            return _fact(self._connection, name, default)

    def write(self, records: Iterable[Record], **facts: Any) -> None:
        for trial, code, *holder in records:
            texts = {"candidate": _json(trial.candidate), "info": _json(trial.info), "code": _json(code)}
            self._connection.execute(
                "REPLACE INTO trials VALUES (:number, :candidate, :state, :score, :cost, :reason, :info,"
                " :predicted, :deviation, :batch, :code)",
                vars(trial) | texts,
            )
            self._connection.execute("REPLACE INTO changes VALUES (NULL, ?, ?, ?)", [trial.number, *holder])
        for name, value in facts.items():
            self._connection.execute("REPLACE INTO study VALUES (?, ?)", [name, _json(value)])

    def close(self) -> None:
        self._connection.close()

    def _agree(self, settings: Mapping[str, Any]) -> None:
        for statement in _SCHEMA:
            self._connection.execute(statement)
        if _format(self._connection, self.path) != FORMAT:
            self._connection.execute("INSERT INTO changes (number) SELECT number FROM trials")
            self.write([], format=FORMAT, settings=_LATER_SETTINGS | self.fact("settings", dict(settings)))
        made_with = self.fact("settings")
        for name, value in json.loads(_json(settings)).items():
            if (stored := made_with.get(name)) != value:
                difference = "other genes or choices" if name == "genes" else f"{name}={stored}, not {value}"
                raise NetwrightError(
                    f"The study in {self.path} was made with {difference}: "
                    "open it as it was made, or start another file and add() its trials."
                )


def read_trials(path: str | PathLike[str]) -> list[Trial]:
    """Read a stored study's trials without its space, also while it runs.

    Args:
        path: The file that was given as `storage`, or a run's `run.db`. It is not changed.

    Returns:
        The trials in the order in which they were asked for. Values come back as JSON holds them.

    Raises:
        NetwrightError: If the file is missing, is no database, or comes from a later version.

    Example:
        >>> from netwright.studies import read_trials
        >>> scores = [trial.score for trial in read_trials("study.db")]
    """
    path = Path(path).expanduser()
    with _explained(path):
        path.stat()  # SQLite would create a missing file
        # Not read-only: after a kill, the first reader has to roll the unfinished write back.
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS)) as connection:
            connection.row_factory = sqlite3.Row
            begun = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'study'").fetchall()
            if not begun or not _format(connection, path):
                return []
            return list(map(_trial, connection.execute("SELECT * FROM trials ORDER BY number").fetchall()))


def _fact(connection: sqlite3.Connection, name: str, default: Any = None) -> Any:
    rows = connection.execute("SELECT value FROM study WHERE name = ?", [name]).fetchall()
    return json.loads(rows[0][0]) if rows else default


def _format(connection: sqlite3.Connection, path: Path | None) -> int | None:
    if (version := _fact(connection, "format")) not in (None, 1, FORMAT):
        raise NetwrightError(
            f"{path} has study format {version}, and this version reads up to {FORMAT}: "
            "open it with the version of Netwright that wrote it."
        )
    return version


def _trial(row: sqlite3.Row) -> Trial:
    plain = {
        name: row[name] for name in ("state", "score", "cost", "reason", "predicted", "deviation", "batch")
    }
    return Trial(
        row["number"], Candidate(json.loads(row["candidate"])), info=json.loads(row["info"]), **plain
    )


def _label(choice: Any) -> str:
    """A name for a choice that JSON cannot hold, without the address that differs in each process."""
    return getattr(choice, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(choice))


_json = json.JSONEncoder(default=_label, skipkeys=True).encode


@contextmanager
def _explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if path is None:  # nothing was on disk, so the error comes from a function of the user's
            raise
        raise NetwrightError(
            f"Cannot use the study in {path} ({error}): give a study's file, on a disk that can be written."
        ) from error
