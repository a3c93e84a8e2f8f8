"""What every reader returns: names, labels, given splits, and a way to fetch one image."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from netwright.errors import NetwrightError

# An image of data that came without splits is UNSPLIT; the others index SPLIT_NAMES.
UNSPLIT, TRAIN, VALIDATION, TEST = -1, 0, 1, 2
SPLIT_NAMES = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_SPLIT_WORD = re.compile(rf"\b({'|'.join(SPLIT_WORDS)})(?:sets?|data|dataset|images|imgs|labels|list|dir)?\b")


@dataclass(frozen=True)
class Reading:
    """What the user says about how to read a source: `--label-column`, `--group-column` and `--images`."""

    label_column: str | None = None
    group_column: str | None = None
    images: Path | None = None


class Skipped(NamedTuple):
    path: str
    reason: str


@dataclass(frozen=True, eq=False)
class Listing:
    """Labelled images, not yet decoded. Test images come last, so their labels move no other index."""

    origin: str  # what messages call the data
    home: str  # the same wherever the command is run; one cache folder serves one home
    stamp: str  # changes whenever `read` might return something else
    names: Sequence[str]
    classes: tuple[str, ...]
    labels: np.ndarray
    splits: np.ndarray
    read: Callable[[int], bytes | np.ndarray]  # a file's content, or uint8 (height, width, channels)
    channels: int = 3
    skipped: tuple[Skipped, ...] = ()
    groups: np.ndarray | None = None  # int64: equal for images of one object, and -1 where none is given
    group_column: str | None = None  # where the groups come from, for messages
    notices: tuple[str, ...] = ()  # sentences on what was used or ignored
    levels: tuple[float, float] | None = None  # the stored values that mean black and white


def unlabelled(
    origin: str, home: str, stamp: str, names: Sequence[str], read: Callable[[int], bytes | np.ndarray]
) -> Listing:
    """Images that have yet to be given their labels and splits."""
    nothing = np.full(len(names), UNSPLIT, np.int8)
    return Listing(origin, home, stamp, names, (), nothing, nothing, read)


def words(name: str) -> str:
    """The words of a name such as "trainImages_2", in lower case and with spaces between them."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower()))


def split_named(name: str) -> int | None:
    """The one split in a name such as "Train", "val2017", "testset" or "seg_train"."""
    splits = {SPLIT_WORDS[word] for word in _SPLIT_WORD.findall(words(name))}
    return splits.pop() if len(splits) == 1 else None


def is_unlabelled(name: str) -> bool:
    return bool(re.search(r"\bunlabell?ed\b", words(name)))


def number_labels(
    values: Sequence[str] | Sequence[int] | np.ndarray, class_names: Sequence[str] | None = None
) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes that occur, in order, and each value's index among them."""
    plain = values.tolist() if isinstance(values, np.ndarray) else values
    distinct = sorted(set(plain))
    index = {value: number for number, value in enumerate(distinct)}
    labels = np.fromiter((index[value] for value in plain), np.int64, len(plain))
    if class_names is None or not all(isinstance(value, int) for value in distinct):
        return tuple(map(str, distinct)), labels
    if unnamed := [value for value in distinct if value not in range(len(class_names))]:
        raise NetwrightError(
            f"The label {unnamed[0]} has no name among the {len(class_names)} class names: "
            "number the classes from 0."
        )
    # Two numbers can share a name ("crane" in ImageNet), and classes are told apart by name.
    names = [str(class_names[int(value)]) for value in distinct]
    uses = Counter(names)
    return tuple(f"{n} ({v})" if uses[n] > 1 else n for n, v in zip(names, distinct, strict=True)), labels


def narrow[T](options: Iterable[T], *tests: Callable[[T], object]) -> list[T]:
    """The options that pass each test in turn. A test that none passes is left out."""
    left = list(options)
    for test in tests:
        left = list(filter(test, left)) or left
    return left


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, for a message."""
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(map(printable, listed[:most])) + more


def printable(text: str) -> str:
    """Text from a file or its name, with line breaks and terminal codes spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
