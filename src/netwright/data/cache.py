"""Cache entries that are never stale, never half written, and safe to share between processes."""

import hashlib
import os
import shutil
import threading
import time
import weakref
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock

from netwright.data.limits import CACHE_GB
from netwright.errors import NetwrightError
from netwright.files import cache_folder, whole_file

FORMAT = 1  # raise it whenever the same files would be decoded to something else
CLOCK_TICK_SECONDS = 0.02
Index = dict[str, Any]  # of arrays


def stamp_files(paths: Iterable[str | Path]) -> str:
    """A value that changes when one of the files does, without reading them.

    The change time is included because tools that copy or edit files can put the modification time back.
    """
    digest, newest = hashlib.sha256(), 0.0
    for path in paths:
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of a million files triples the time)
        except OSError, ValueError:
            digest.update(b"missing\0")
            continue
        newest = max(newest, status.st_ctime)
        digest.update(f"{path!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}\0".encode())
    if abs(time.time() - newest) < CLOCK_TICK_SECONDS:
        time.sleep(CLOCK_TICK_SECONDS)  # a second change within the same tick would go unseen
    return digest.hexdigest()


def cached(home: str, stamp: str, name: str, fill: Callable[[IO[bytes]], Index]) -> tuple[Path, Index]:
    """The file that `fill` writes and the index that it returns, made once for each stamp.

    The index is written last and so vouches for the file. Entries with another stamp are deleted, and
    so are those of other homes once the cache is over its limit.
    """
    limit = _limit()
    folder = cache_folder() / "data" / _short_hash(home)
    version = _short_hash(f"{FORMAT} {stamp}")
    content, index_path = folder / f"{version}-{name}.bin", folder / f"{version}-{name}.npz"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir(exist_ok=True)  # another process may have evicted it just now
            os.utime(folder, ns=(time.time_ns(),) * 2)  # the time of last use
            if content.exists() and zipfile.is_zipfile(index_path):
                with np.load(index_path) as stored:
                    if stored["bytes"] == content.stat().st_size:
                        return content, dict(stored)
            for old in folder.iterdir():
                if not old.name.startswith(version):
                    old.unlink()
            with whole_file(content) as partial, partial.open("wb") as file:
                index = {key: np.asarray(value) for key, value in fill(file).items()}
            with whole_file(index_path) as partial, partial.open("wb") as file:
                np.savez(file, bytes=content.stat().st_size, **index)  # type: ignore[arg-type]
            _evict(folder, limit)
            return content, index
    except OSError as error:
        raise _no_room(error.strerror or str(error)) from error


def require_room(needed: int) -> None:
    """Refuse before a long write that cannot end well."""
    if needed > (free := shutil.disk_usage(cache_folder()).free):
        raise _no_room(f"it needs {needed / 1e9:.1f} GB and {free / 1e9:.1f} GB are free")


def pack_texts(texts: Iterable[str]) -> np.ndarray:
    """Strings for an index. NumPy's own string arrays pad each one to the longest."""
    return np.frombuffer("".join(f"{text}\0" for text in texts).encode(errors="surrogatepass"), np.uint8)


def unpack_texts(packed: np.ndarray) -> list[str]:
    return packed.tobytes().decode(errors="surrogatepass").split("\0")[:-1]


class Pieces:
    """Ranges of one file, for many threads. Unlike a memory map, it adds nothing to resident memory."""

    def __init__(self, path: Path) -> None:
        _OPEN[self] = path.parent
        self._file = path.open("rb")
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


_OPEN: weakref.WeakKeyDictionary[Pieces, Path] = weakref.WeakKeyDictionary()  # the folders being read from


def _evict(filled: Path, limit: float) -> None:
    """Delete the least recently used folders, but none that is in use, until the cache is within `limit`."""
    folders = []
    for folder in filled.parent.iterdir():
        with suppress(OSError):  # a lock file, or a folder that another process is changing
            size = sum(file.stat().st_size for file in folder.iterdir())
            folders.append((folder.stat().st_mtime_ns, folder, size))
    total, in_use = sum(size for _, _, size in folders), {filled, *_OPEN.values()}
    for _, folder, size in sorted(folders):
        if total > limit and folder not in in_use:
            # A held lock means that the folder is being filled, and Windows refuses to delete open files.
            with suppress(OSError), FileLock(folder.with_suffix(".lock"), timeout=0):
                shutil.rmtree(folder)
                total -= size


def _limit() -> float:
    text = os.environ.get("NETWRIGHT_CACHE_GB") or str(CACHE_GB)
    try:
        return float(text) * 1e9
    except ValueError as error:
        raise NetwrightError(f"NETWRIGHT_CACHE_GB is {text!r}: set it to a number, such as 50.") from error


def _short_hash(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:20]


def _no_room(cause: str) -> NetwrightError:
    return NetwrightError(
        f"Cannot fill the cache in {cache_folder()} ({cause}): make room there, "
        "or set NETWRIGHT_CACHE to another folder."
    )
