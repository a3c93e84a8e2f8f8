"""A study in a SQLite file, which may hold other tables too.

The default rollback journal leaves one file between writes, so a study's folder can be copied.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from netwright.errors import NetwrightError
from netwright.spaces.space import Candidate, Code
from netwright.studies.trial import Trial

FORMAT = 1
WAIT_SECONDS = 30
_SCHEMA = """
CREATE TABLE IF NOT EXISTS study (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS trials (
    number INTEGER PRIMARY KEY, candidate TEXT NOT NULL, state TEXT NOT NULL, score REAL, cost REAL,
    reason TEXT, info TEXT NOT NULL, predicted REAL, deviation REAL, batch INTEGER, code TEXT NOT NULL
);
"""


class Store:
    def __init__(self, path: str | PathLike[str], settings: Mapping[str, Any]) -> None:
        """Open or create the study, and refuse one that was made with other settings."""
        self._path = Path(path).expanduser()
        with _explained(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, WAIT_SECONDS, check_same_thread=False)
            try:
                self._connection.executescript(_SCHEMA)
                self.facts = _read_facts(self._connection, self._path)
                self._revision = self.facts.get("revision", 0)
                self._agree(settings)
            except BaseException:
                self.close()
                raise

    def trials(self) -> list[tuple[Trial, Code]]:
        with _explained(self._path):
            return _read_trials(self._connection)

    def write(self, trials: Iterable[tuple[Trial, Code]], facts: Mapping[str, Any]) -> None:
        """All of it or none."""
        rows = [
            vars(trial)
            | {"candidate": _json(trial.candidate), "info": _json(trial.info), "code": _json(code)}
            for trial, code in trials
        ]
        with _explained(self._path), self._connection as connection:
            connection.execute("INSERT OR IGNORE INTO study VALUES ('revision', 0)")
            if not connection.execute(
                "UPDATE study SET value = value + 1 WHERE name = 'revision' AND value = ?", [self._revision]
            ).rowcount:
                raise NetwrightError(f"Another Study has written to {self._path}: use one at a time.")
            connection.executemany(
                "REPLACE INTO trials VALUES (:number, :candidate, :state, :score, :cost, :reason, :info,"
                " :predicted, :deviation, :batch, :code)",
                rows,
            )
            connection.executemany(
                "REPLACE INTO study VALUES (?, ?)", [(name, _json(value)) for name, value in facts.items()]
            )
        self._revision += 1

    def close(self) -> None:
        self._connection.close()

    def _agree(self, settings: Mapping[str, Any]) -> None:
        if not self.facts:
            self.write([], {"format": FORMAT, "settings": settings})
            return
        for name, value in json.loads(_json(settings)).items():
            if (stored := self.facts["settings"].get(name)) != value:
                difference = "other genes or choices" if name == "genes" else f"{name}={stored}, not {value}"
                raise NetwrightError(
                    f"The study in {self._path} was made with {difference}: "
                    "open it as it was made, or start another file and add() its trials."
                )


def read_trials(path: str | PathLike[str]) -> list[Trial]:
    """A stored study's trials, also while it runs. Values come back as JSON holds them."""
    path = Path(path).expanduser()
    # Not read-only: after a kill, the first reader has to roll the unfinished write back.
    address = f"{path.resolve().as_uri()}?mode=rw"
    with _explained(path), closing(sqlite3.connect(address, WAIT_SECONDS, uri=True)) as connection:
        begun = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'study'").fetchone()
        if not begun or not _read_facts(connection, path):
            return []
        return [trial for trial, _ in _read_trials(connection)]


def _read_facts(connection: sqlite3.Connection, path: Path) -> dict[str, Any]:
    facts = {name: json.loads(value) for name, value in connection.execute("SELECT name, value FROM study")}
    if facts and facts.get("format") != FORMAT:
        raise NetwrightError(
            f"{path} has study format {facts.get('format')}, and this version reads {FORMAT}: "
            "open it with the version of Netwright that wrote it."
        )
    return facts


def _read_trials(connection: sqlite3.Connection) -> list[tuple[Trial, Code]]:
    cursor = connection.cursor()
    cursor.row_factory = sqlite3.Row
    trials = []
    for row in map(dict, cursor.execute("SELECT * FROM trials ORDER BY number").fetchall()):
        code = tuple(json.loads(row.pop("code")))
        row.update(candidate=Candidate(json.loads(row["candidate"])), info=json.loads(row["info"]))
        trials.append((Trial(**row), code))
    return trials


def _json(value: Any) -> str:
    return json.dumps(value, default=_label)


def _label(choice: Any) -> str:
    """A name for a choice that JSON cannot hold, without the address that differs in each process."""
    return getattr(choice, "__qualname__", None) or re.sub(r" at 0x\w+", "", repr(choice))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise NetwrightError(
            f"Cannot use the study in {path} ({error}): give a study's file, on a disk that can be written."
        ) from error
