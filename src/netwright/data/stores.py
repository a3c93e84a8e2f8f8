"""Images by name, whether they are files or lie inside an archive, an array file or a named dataset.

The names are those that listings give: flowers/1.jpg, flowers.zip/1.jpg, data.npz/x_train[3] or digits[3].
"""

import os
import re
from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netwright.data import published
from netwright.data.cache import stamp_files
from netwright.data.endings import NUMBERED, Endings
from netwright.data.images import UnreadableImageError
from netwright.data.listing import Listing, unlabelled
from netwright.data.npz import list_npz
from netwright.data.parquet import parquet_images
from netwright.data.trees import ARCHIVE_SUFFIXES, Tree, folder_tree, open_tree, read_file
from netwright.errors import NetwrightError

PACKED_SUFFIXES = (*ARCHIVE_SUFFIXES, ".npz", ".parquet")
PACKED = re.compile(rf"(?:{'|'.join(map(re.escape, PACKED_SUFFIXES))})(?=/|\[\d+\]$)", re.IGNORECASE)

Source = tuple[Listing, dict[str, int]]  # its images, and the row of each name


def is_built_in(name: str) -> bool:
    return name.endswith("]") and NUMBERED.sub("", name).partition("/")[0] in published.NAMES


def prefix(folder: str) -> str:
    """What the names in a folder begin with."""
    return "" if folder == "." else folder.removesuffix("/") + "/"


class Stores:
    """Opens each source once. A `tree` that is already open is not walked again."""

    def __init__(self, tree: Tree | None = None) -> None:
        self._here, self._tree = Path.cwd(), tree
        self._endings: dict[tuple[str, frozenset[str], bool], Endings] = {}
        self._opened: dict[str, Source | None] = {}

    def endings(self, root: str, mentioned: frozenset[str], numbered: bool) -> Endings:
        if (what := (root, mentioned, numbered)) not in self._endings:
            self._endings[what] = Endings(self._under(*what))
        return self._endings[what]

    def holds(self, name: str) -> bool:
        source = self._source(name)
        return name in source[1] if source else os.path.isfile(name)  # noqa: PTH113

    def read(self, name: str) -> bytes | np.ndarray:
        if not (source := self._source(name)):
            return read_file(os.path.join(self._here, name))  # noqa: PTH118
        if name not in source[1]:
            raise UnreadableImageError(f"not in {source[0].origin}", name)
        return source[0].read(source[1][name])

    def _under(self, root: str, mentioned: Collection[str], numbered: bool) -> list[str]:
        """The names in a folder or a source, with those inside the `mentioned` files and official arrays."""
        start = prefix(root)
        if self._tree and Path(os.path.abspath(root)).is_relative_to(os.path.abspath(self._tree.path)):  # noqa: PTH100
            tree, inner = self._tree, prefix(Path(os.path.relpath(root, self._tree.path)).as_posix())
            files = tree.files[bisect_left(tree.files, inner) : bisect_left(tree.files, f"{inner}\U0010ffff")]
            names = [start + name[len(inner) :] for name in files]
        elif Path(root).is_dir():
            tree = folder_tree(Path(root), whole=False)
            names = [start + name for name in tree.files]
        else:
            return list((self._open(root) or (None, {}))[1])
        sources = [name for name in names if name.rpartition("/")[2] in mentioned] if mentioned else []
        sources += [root] if numbered and published.official_files(tree) else []
        return names + [name for source in sources for name in (self._open(source) or (None, {}))[1]]

    def listing(self, origin: str, home: str, names: Sequence[str]) -> Listing:
        """The named images without labels. The classes are those of their sources, for their order."""
        files, sources = [], {}
        for name in names:
            if source := self._source(name):
                sources[source[0].origin] = source[0]
            else:
                files.append(os.path.join(self._here, name))  # noqa: PTH118
        stamp = stamp_files(files) + "".join(source.stamp for source in sources.values())
        kinds = {(source.channels, source.levels) for source in sources.values()}
        if kinds and any(map(os.path.isfile, files)):
            kinds.add((3, None))
        if len(kinds) > 1:
            raise NetwrightError(
                f"{origin} names images that differ in their channels or range of values: list one kind."
            )
        channels, levels = kinds.pop() if kinds else (3, None)
        classes = tuple(dict.fromkeys(name for source in sources.values() for name in source.classes))
        listing = unlabelled(origin, home, stamp, names, lambda row: self.read(names[row]))
        return replace(listing, classes=classes, channels=channels, levels=levels)

    def _source(self, name: str) -> Source | None:
        """The source that a name leads into. Most names are plain files and lead into none."""
        for match in PACKED.finditer(name):
            if source := self._open(name[: match.end()]):
                return source
        # A named dataset, or a folder of official files.
        if NUMBERED.search(name) and not PACKED.search(name):
            return self._open(name.rpartition("/")[0] or NUMBERED.sub("", name))
        return None

    def _open(self, path: str) -> Source | None:
        if path not in self._opened:
            listing = self._list(path)
            skip = len(listing.origin) if listing else 0
            rows = {path + name[skip:]: row for row, name in enumerate(listing.names)} if listing else {}
            self._opened[path] = (listing, rows) if listing else None
        return self._opened[path]

    def _list(self, name: str) -> Listing | None:
        if name in published.NAMES:
            return published.list_named(name)
        path, kind = self._here / name, name.lower()
        is_packed = kind.endswith(PACKED_SUFFIXES)
        if not (os.path.isfile if is_packed else os.path.isdir)(path):
            return None
        if kind.endswith(".npz"):
            return list_npz(path)
        if kind.endswith(".parquet"):
            return parquet_images(path, [path])
        tree = self._tree if self._tree and self._tree.path == Path(name) else open_tree(path)
        if published.official_files(tree):
            return published.list_official(tree)
        if not is_packed:
            return None
        names = [f"{tree.path}/{file}" for file in tree.files]
        return unlabelled(
            str(tree.path), name, tree.stamp(()), names, lambda row: tree.read(tree.files[row], -1)
        )
