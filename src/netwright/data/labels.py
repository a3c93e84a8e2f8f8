"""Which column of a table holds the labels, and which of its cells name a class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.data.columns import GROUP_TITLES, MISSING, flags, looks_like_split, same_partition
from netwright.data.listing import some, split_named
from netwright.data.tables import LABEL_TITLES, Table, is_untitled, key
from netwright.data.trees import has_image_suffix
from netwright.errors import NetwrightError
from netwright.sheets import unmarked

ONE_HOT_SHARE = 0.9  # of rows with exactly one mark, for a column named "target" to be one class of several
_SEVERAL = re.compile(r"[\[{].*,.*[\]}]")


@dataclass(frozen=True, eq=False)
class Labels:
    titles: list[str]  # one column, or one for each class
    cells: Sequence[str]
    notices: tuple[str, ...] = ()


def find_labels(table: Table, wanted: str | None, taken: Collection[str] = ()) -> Labels:
    """The columns that the user wants, that are named so, that are one-hot, or that alone are not `taken`."""
    if wanted is not None:
        names = [wanted] if wanted in table.columns else wanted.split(",")
        titles = [table.titled(name, "--label-column") for name in names]
        return _one_hot(table, titles) if len(titles) > 1 else Labels(titles, table.columns[titles[0]])
    free = [title for title, cells in table.columns.items() if title not in taken and any(cells)]
    named = [title for title in free if key(title) == "label"]
    named = named or [title for title in free if LABEL_TITLES.fullmatch(key(title))]
    left = candidates(table, free)
    hot = _one_hot_titles(table, free, named)
    if hot and (named or not any(repeats(table.columns[title]) for title in left if title not in hot)):
        return _one_hot(table, hot)
    # An empty column named label is work left undone, and no reason to take another.
    titles = named or ([] if "label" in map(key, table.columns) else left)
    if len(named) > 1 and all(same_partition(table.columns[named[0]], table.columns[t]) for t in named):
        titles = [max(named, key=lambda title: any(map(str.isalpha, "".join(set(table.columns[title])))))]
    if len(titles) == 1 and not hot:
        cells = table.columns[titles[0]]
        if named or is_untitled(titles[0]):
            return Labels(titles, cells)
        if len(set(cells)) < len(cells):  # captions and measurements never repeat
            return Labels(titles, cells, (f"The labels are the column {titles[0]} of {table.name}.",))
    if not titles:
        raise NetwrightError(
            f'{table.name} has no labels in its columns ({table.titles()}): add a column "label", '
            "or name one with --label-column."
        )
    raise NetwrightError(
        f"{table.name} has the columns {table.titles()}: say with --label-column which holds the labels"
        + (f", or write --label-column {','.join(hot)} for the one-hot ones." if hot else ".")
    )


def candidates(table: Table, titles: Collection[str]) -> list[str]:
    """Those of the columns that are not paths, row numbers, splits or groups."""

    def is_other(title: str, cells: Sequence[str]) -> bool:
        if has_image_suffix(cells[0]) or GROUP_TITLES.fullmatch(key(title)) or looks_like_split(title, cells):
            return True
        numbering = key(title).endswith(("id", "index")) or (is_untitled(title) and cells[0].isdigit())
        return numbering and len(titles) > 1 and len(set(cells)) == len(cells)

    return [title for title in titles if not is_other(title, table.columns[title])]


def repeats(cells: Sequence[str]) -> bool:
    """Whether a column sorts the rows into a few kinds, as labels do and measurements do not."""
    distinct = set(cells) - MISSING
    most = len(cells) // 2 if any(map(str.isalpha, "".join(distinct))) else min(10, len(cells) // 2)
    return 1 < len(distinct) <= most


def class_names(name: str, cells: Collection[str], known: Collection[str] = ()) -> dict[str, str | None]:
    """The class of each distinct cell, or None where it says that the label is missing.

    A cell with a leading apostrophe is taken to the letter, and so are the `known` classes.
    """
    names = {cell: unmarked(cell) if cell.startswith("'") else tidy(cell) for cell in cells}
    exact = {*known, *(label for cell, label in names.items() if cell.startswith("'"))}
    labels, missing = set(names.values()), set(MISSING)
    if any(len(label) == 1 and not label.isalnum() for label in labels - missing):
        missing -= {"-", "?"}  # the classes are signs
    if "0" in labels:
        missing.add("-1")  # classes that are numbered from 0
    missing -= exact - {""}
    seen: dict[str, str] = {}
    for label in sorted(labels - missing):
        if label not in exact and _SEVERAL.fullmatch(label):
            raise NetwrightError(f"{name} has the label {some([label])}: give each image one class.")
        other = seen.setdefault(spelling(label), label)
        # Single letters may well be two classes.
        if other != label and len(other + label) > 2 and not {other, label} <= exact:
            raise NetwrightError(
                f"{name} has the labels {other!r} and {label!r}: spell them alike if they are one class, "
                "or else make them differ more."
            )
    return {cell: None if label in missing else label for cell, label in names.items()}


def missing_notices(name: str, cells: Sequence[str], classes: dict[str, str | None]) -> tuple[str, ...]:
    counts = Counter(cell for cell in cells if cell and classes[cell] is None)
    if not counts:
        return ()
    return (
        f"{name} has {counts.total():,} rows whose label means that there is none ({some(sorted(counts))}). "
        f"If that is a class, write it with an apostrophe in front, as in '{some([min(counts)])}.",
    )


def is_plain(label: str) -> bool:
    """Whether a cell that holds this class's name is read as that class."""
    return label == tidy(label) and label not in MISSING and not _SEVERAL.fullmatch(label)


def tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def spelling(label: str) -> str:
    """The same for labels that a slip or a spreadsheet may have made of one."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", "".join(filter(str.isprintable, tidy(label))).casefold())


def _one_hot_titles(table: Table, free: list[str], named: list[str]) -> list[str]:
    """The yes-or-no columns, if they mark one class in most rows and no other column is named the label."""
    marks = {title: mark for title in free if (mark := flags(table.columns[title])) is not None}
    plain = [title for title in marks if not looks_like_split(title, table.columns[title])]
    # Beside bus and car, train is a class.
    for titles in (plain, [title for title in marks if title in plain or key(title) == "train"]):
        if len(titles) < 2 or not set(named) <= set(titles) or "label" in map(key, named):
            continue
        counts = np.sum([marks[title] for title in titles], axis=0)
        has_train = any(split_named(title) is not None for title in marks.keys() - set(titles))
        if np.mean(counts == 1) >= ONE_HOT_SHARE or not (named or has_train):
            return titles
    return []


def _one_hot(table: Table, titles: list[str]) -> Labels:
    marks = [mark for title in titles if (mark := flags(table.columns[title])) is not None]
    if len(marks) < len(titles):
        raise NetwrightError(f"{table.name} holds more than 0 and 1 in {some(titles)}: name one column.")
    hot = np.array(marks)
    if len(several := np.flatnonzero(hot.sum(axis=0) > 1)):
        both = some(title for title, mark in zip(titles, hot[:, several[0]], strict=True) if mark)
        raise NetwrightError(
            f"{table.name} marks several classes in {table.place(int(several[0]))} ({both}): give each image "
            f"one class, or name one of the columns {table.titles()} with --label-column."
        )
    cells = np.array(["", *titles], object)[(hot.argmax(axis=0) + 1) * hot.any(axis=0)].tolist()
    return Labels(titles, cells, (f"The classes are the one-hot columns {some(titles)} of {table.name}.",))
