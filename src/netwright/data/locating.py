"""From the cells of a label file to the images that they name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import PureWindowsPath
from urllib.parse import unquote

import numpy as np

from netwright.data.endings import NUMBERED, Endings, folded, parted, shared_folders
from netwright.data.listing import TRAIN, narrow, some, split_named
from netwright.data.masks import is_mask_folder
from netwright.data.stores import PACKED, Stores, is_built_in, prefix
from netwright.data.trees import has_image_suffix, without_suffix
from netwright.errors import NetwrightError
from netwright.sheets import unmarked

SAMPLE = 200
DISTINCT_SHARE = 0.99  # with fewer different names than this, each split has files of its own
# Label Studio gives its own address for a file, and puts eight random digits before an uploaded one's name.
_LABEL_STUDIO = re.compile(r"^.*?/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)(.+)")


class Finder:
    """Finds images as their paths are written, starting at the first root, or else anywhere under a root."""

    def __init__(self, stores: Stores, roots: Sequence[str], confined: bool) -> None:
        """If `confined`, images outside the roots do not count."""
        self.stores, self.roots, self._confined = stores, roots, confined
        self._start = prefix(roots[0])
        self._spellings = cache(_spellings)

    def written(self, cell: str) -> str:
        """The name that a cell gives as it stands."""
        path = _path(cell)
        if self._confined:
            return self._start + path.lstrip("/")
        return path if _is_absolute(path) or is_built_in(path) else self._start + path

    def count(self, cells: Sequence[str]) -> int:
        """How many different cells name an image."""
        if count := len({self.direct(cell) for cell in cells} - {None}):
            return count
        found = self._search(cells)
        return sum(bool(found[0].find(found[1](cell))) for cell in set(cells)) if found else 0

    def direct(self, cell: str) -> str | None:
        """The image at the very path."""
        if self.stores.holds(name := self.written(cell)):
            return name
        if "\\" in cell and not self._confined and self.stores.holds(odd := os.path.join(self._start, cell)):  # noqa: PTH118
            return odd  # the backslash is part of a name
        start, parts = self._start, name.removeprefix(self._start).split("/")
        if not name.startswith(start) or _is_absolute(name[len(start) :]):
            start, parts = f"{name.partition('/')[0]}/", name.split("/")[1:]
        for part in parts:  # Windows and macOS ignore letter case, and so do lists made there
            start += self._spellings(start).get(folded(part), part) + "/"
        return start[:-1] if start[:-1] != name and self.stores.holds(start[:-1]) else None

    def _search(self, cells: Sequence[str]) -> tuple[Endings, Callable[[str], str]] | None:
        """The names under the first root that has some of the cells, and the part of a cell to look for.

        Paths from another computer lose leading folders, but only those that all rows share, and as few as
        will do. Deciding for each row could pair a label with another folder's file of the same name.
        """
        paths = [path for cell in set(cells) if (path := _path(cell))]
        few = sample(sorted(paths))
        shared = shared_folders([parted(path) for path in paths]).count("/")
        inside = (path[: match.end()] for path in paths if (match := PACKED.search(path)))
        mentioned = frozenset(path.rpartition("/")[2] for path in inside)
        for root in self.roots:
            endings = self.stores.endings(root, mentioned, any(map(NUMBERED.search, few)))
            for spell in (_path, _original):
                for dropped in range(shared + 1):

                    def tail(cell: str, spell: Callable[[str], str] = spell, dropped: int = dropped) -> str:
                        return parted(spell(cell)).split("/", dropped)[-1].lstrip("/")

                    if any(endings.find(tail(path)) for path in few):
                        return endings, tail
        return None

    def locate(
        self,
        table: str,
        cells: Sequence[str],
        labels: Sequence[str] | None,
        splits: np.ndarray | None,
    ) -> list[str | None]:
        """Each cell's image. Labels and splits tell files of one name in several folders apart."""
        names = [self.direct(cell) for cell in cells]
        missing = [cell for cell, name in zip(cells, names, strict=True) if cell and not name]
        # Where some paths are right as they stand, the others are missing. Bare names say less.
        if not missing or (any(names) and "/" in _path(missing[0])):
            return names
        if not (found := self._search(cells)):
            return names
        endings, tail = found
        tails = [tail(cell) for cell in cells]
        few = sample([row for row, cell in enumerate(cells) if cell])
        if labels and any(len(endings.find(tails[row])) > 1 for row in few):
            by_class = [f"{label}/{ending}" for label, ending in zip(labels, tails, strict=True)]
            if 2 * sum(bool(endings.find(by_class[row])) for row in few) > len(few):
                tails = by_class
        rows_of: dict[int | None, list[int]] = defaultdict(list)
        by_split = splits is not None and len(set(tails)) < DISTINCT_SHARE * len(tails)
        for row, cell in enumerate(cells):
            if cell:
                rows_of[int(splits[row]) if splits is not None and by_split else None].append(row)
        for split, rows in rows_of.items():
            options = {ending: endings.find(ending) for ending in dict.fromkeys(tails[row] for row in rows)}
            chosen = self._choose(table, split, options)
            for row in rows:
                names[row] = names[row] or chosen.get(tails[row])
        return names

    def _choose(self, table: str, split: int | None, options: dict[str, list[str]]) -> dict[str, str]:
        """One image for each ending. A folder that loses to another for one image is used for none."""

        def folder(name: str, ending: str) -> str:
            return "/".join(parted(name).split("/")[: -1 - ending.count("/")])

        sizes = Counter(folder(name, ending) for ending, names in options.items() for name in names)
        stem = table.rpartition("/")[2].rpartition(".")[0]
        split = split_named(stem) if split is None else split
        losers: set[str] = set()

        @cache
        def best(rivals: tuple[str, ...]) -> list[str]:
            inner = {rival: f"{rival}/".removeprefix(self._start)[:-1] for rival in rivals}
            most = max(sizes[rival] for rival in rivals)
            winners = narrow(
                rivals,
                lambda rival: not is_mask_folder(inner[rival]),
                lambda rival: split is not None and split_named(inner[rival]) == split,
                lambda rival: 2 * sizes[rival] > most,
                lambda rival: not inner[rival],
                lambda rival: inner[rival] == stem,
                lambda rival: inner[rival] == "images",
                lambda rival: split_named(inner[rival]) == TRAIN,
            )
            losers.update(set(rivals) - set(winners))
            return winners

        chosen, copies = {}, set()
        for ending, names in options.items():
            if len(names) > 1:
                winners = best(tuple(sorted({folder(name, ending) for name in names})))
                names = sorted(name for name in names if folder(name, ending) in winners)
                names = narrow(names, lambda name, end=ending: end in name)  # type: ignore[misc]
            if len(names) > 1 and (kind := tuple(folder(name, ending) for name in names)) not in copies:
                if len({bytes(self.stores.read(name)) for name in names}) > 1:
                    raise NetwrightError(
                        f"{table} names {some([ending])}, which could be {some(names, 3)}: give the folder "
                        "of its images with --images, or write the paths in full."
                    )
                copies.add(kind)
            if names:
                chosen[ending] = names[0]
        return {ending: name for ending, name in chosen.items() if folder(name, ending) not in losers}


def sample[T](values: Sequence[T]) -> Sequence[T]:
    return values[:: len(values) // SAMPLE + 1]


def _spellings(folder: str) -> dict[str, str]:
    """A folder's entries by their folded names, and its images also by a stem that only one has."""
    try:
        entries = os.listdir(folder or ".")  # noqa: PTH208
    except OSError, ValueError:
        return {}
    stems = Counter(folded(without_suffix(entry)) for entry in entries if has_image_suffix(entry))
    images = {folded(without_suffix(entry)): entry for entry in entries if has_image_suffix(entry)}
    return {stem: entry for stem, entry in images.items() if stems[stem] == 1} | {
        folded(entry): entry for entry in entries
    }


def _path(cell: str) -> str:
    return re.sub(r"(?<![^/])\./+|(?<=./)/+", "", unmarked(cell).replace("\\", "/"))


def _original(cell: str) -> str:
    """The file behind a web address."""
    return unquote(_LABEL_STUDIO.sub(r"\1", _path(cell)).partition("?")[0])


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or (os.name == "nt" and bool(PureWindowsPath(path).drive))
