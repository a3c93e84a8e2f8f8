"""An index of image names, to be searched by their last folders and their file name."""

import os
import re
import unicodedata
from bisect import bisect_left

from netwright.data.trees import has_image_suffix, without_suffix

NUMBERED = re.compile(r"\[\d+\]$")  # how the name of an array's image ends


class Endings:
    """Names by how they end, whatever their letter case and suffix: a sorted list of them, read backwards."""

    def __init__(self, names: list[str]) -> None:
        keys = [_backwards(without_suffix(name)) for name in names]
        order = sorted(range(len(names)), key=keys.__getitem__)
        self._keys, self._names = [keys[row] for row in order], [names[row] for row in order]

    def find(self, tail: str) -> list[str]:
        if not has_image_suffix(tail):
            return self._with_stem(tail)
        stem, _, suffix = tail.rpartition(".")
        found = [name for name in self._with_stem(stem) if name.lower().endswith(f".{suffix.lower()}")]
        return found or self._with_stem(tail)

    def _with_stem(self, stem: str) -> list[str]:
        key = _backwards(stem)  # it ends with a slash, and "0" is the next character
        return self._names[bisect_left(self._keys, key) : bisect_left(self._keys, f"{key[:-1]}0")]


def parted(name: str) -> str:
    """The number of an array's image counts as a file name, and the array as its folder."""
    return re.sub(r"(?<=[^/])\[\d+\]$", r"/\g<0>", name) if name.endswith("]") else name


def shared_folders(names: list[str]) -> str:
    """The leading folders of all the names, with the last slash."""
    start = os.path.commonprefix(names)  # noqa: RUF071 (it is cut at a slash)
    return start[: start.rfind("/") + 1]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _backwards(name: str) -> str:
    return f"/{folded(parted(name))}"[::-1]
