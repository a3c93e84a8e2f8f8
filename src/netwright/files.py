"""Files that appear whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from netwright.errors import NetwrightError

PARTIAL_SUFFIX = ".partial"
DEEPEST_JSON = 50


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended well.

    The scratch name is fixed, so that a killed writer leaves nothing to pile up. Callers that may
    race for one path hold a lock.
    """
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, document: object) -> None:
    write_bytes(path, (json.dumps(document, indent=2) + "\n").encode())


def read_json(path: Path, remedy: str = "mend or replace it") -> Any:
    """The document in a file. `remedy` ends the message if there is none."""
    try:
        document = json.loads(path.read_bytes())
        _descend(document, DEEPEST_JSON)
    except OSError as error:
        raise NetwrightError(f"Cannot read {path} ({error.strerror}): {remedy}.") from error
    except RecursionError as error:
        raise NetwrightError(f"{path} is nested too deeply to read: {remedy}.") from error
    except ValueError as error:
        raise NetwrightError(f"{path} is not JSON, or is cut short ({error}): {remedy}.") from error
    return document


def _descend(value: Any, levels: int) -> None:
    """What the parser only just manages would still overflow the stack of the code that reads it."""
    if not levels:
        raise RecursionError
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _descend(each, levels - 1)


def cache_folder() -> Path:
    """Where decoded images and downloaded data are kept. Deleting it loses nothing but time."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "netwright"
    return Path(os.environ.get("NETWRIGHT_CACHE") or default)
