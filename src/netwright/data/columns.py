"""The columns of a table that give splits and groups."""

import re
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.data.listing import (
    SPLIT_NAMES,
    SPLIT_WORDS,
    TEST,
    TRAIN,
    some,
    split_named,
    words,
)
from netwright.data.tables import Table, key
from netwright.errors import NetwrightError

# What pandas, R, databases and spreadsheets write for no value. "none" and "unknown" are common classes.
MISSING = frozenset(
    "NA N/A n/a N/a N.A. n.a. <NA> NaN nan NAN -nan NULL Null null None \\N ? - #N/A #NA #NV #REF! #VALUE! "  # noqa: SIM905
    "#NAME? #DIV/0! unlabeled unlabelled Unlabeled Unlabelled undefined".split()
) | {""}
_OBJECTS = "case|study|person|specimen|slide|scene|object|sequence|clip|individual|animal|burst|lesion"
GROUP_TITLES = re.compile(
    rf"(group|patient|subject|participant|video)(name)?|(group|patient|subject|participant|video|{_OBJECTS})"
    r"(id|uid|instanceuid|no|nr|num|number)"
)
SPLIT_TITLES = re.compile(r"splits?|(sub|data)?sets?|partition|usage|phase")
_SPLIT_HINT = re.compile(r"\b(splits?|k?folds?|partition|subset|hold ?out|eval|cv)\b|^set$")
_FLAG_TITLE = re.compile(rf"(?:is|in|for)?({'|'.join(SPLIT_WORDS)})(?:set|image)?")
_YES = re.compile(r"1([.,]0*)?(e\+0+)?|true|yes|y|x", re.IGNORECASE)
_NO = re.compile(r"0([.,]0*)?(e\+0+)?|false|no|n", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Column:
    """What one or more columns give for each row."""

    title: str | None = None
    values: np.ndarray | None = None
    notices: tuple[str, ...] = ()


def flags(cells: Sequence[str]) -> np.ndarray | None:
    """Which rows say yes, if the column holds nothing but yes and no."""
    distinct = set(cells)
    yes = set(filter(_YES.fullmatch, distinct))
    if not all(map(_NO.fullmatch, distinct - yes - MISSING)):
        return None
    return np.fromiter((cell in yes for cell in cells), bool, len(cells))


def same_partition(first: Sequence[Hashable], second: Sequence[Hashable]) -> bool:
    """Whether two columns differ only in what they call their values."""
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


def looks_like_split(title: str, cells: Sequence[str]) -> bool:
    if _SPLIT_HINT.search(words(title)) or _FLAG_TITLE.fullmatch(key(title)):
        return True
    return _holds_splits(title, cells)


def find_splits(table: Table, taken: Collection[str], used: np.ndarray) -> Column:
    """From a column of split names, or from flags such as is_valid. Only `used` rows must name a split."""
    alike = [t for t, cells in table.columns.items() if t not in taken and looks_like_split(t, cells)]
    alike = [title for title in alike if any(table.columns[title])]
    named = [title for title in alike if key(title) == "split"]
    named = named or [title for title in alike if _holds_splits(title, table.columns[title])]
    named = [title for title in named if SPLIT_TITLES.fullmatch(key(title))] or named
    if len(named) > 1:
        raise NetwrightError(
            f"{table.name} has several columns that could be the split ({some(named)}): "
            'name exactly one of them "split".'
        )
    titles, values = (named, _named_splits(table, named[0], used)) if named else _flagged_splits(table, alike)
    notices = []
    if titles and not named:
        held_out = " and ".join(SPLIT_NAMES[split] for split in np.unique(values) if split != TRAIN)
        notices.append(f"The column {some(titles)} of {table.name} gives the {held_out} images.")
    if ignored := [title for title in alike if title not in titles]:
        notices.append(
            f"The column {some(ignored)} of {table.name} looks like a split and is not used. "
            'A column "split" that holds train, validation or test would be.'
        )
    return Column(some(titles), values if titles else None, tuple(notices))


def find_groups(
    table: Table, wanted: str | None, taken: Collection[str], labels: Sequence[Hashable]
) -> Column:
    """From the column that the user wants, or else from all the evident ones."""
    if wanted is not None:
        title = table.titled(wanted, "--group-column")
        return Column(title, _joined([table.columns[title]]))
    evident = [title for title in table.columns if title not in taken and GROUP_TITLES.fullmatch(key(title))]
    titles, notices = [], []
    for title in evident:
        cells = table.columns[title]
        distinct = set(cells) - MISSING
        if not distinct or _holds_splits(title, cells):
            continue
        pairs = {pair for pair in zip(cells, labels, strict=True) if pair[0] in distinct}
        each_class_in_one = len(pairs) == len({label for _, label in pairs}) and MISSING.isdisjoint(cells)
        if each_class_in_one or (len(distinct) < len(SPLIT_NAMES) and MISSING.isdisjoint(cells)):
            notices.append(
                f"The column {title} of {table.name} is not taken as groups, because it "
                + ("only follows the labels." if each_class_in_one else "has too few different values.")
            )
        else:
            titles.append(title)
    if not titles:
        return Column(notices=tuple(notices))
    groups = _joined([table.columns[title] for title in titles])
    if len(titles) > 1 and groups.min() >= 0 and groups.max() + 1 < len(SPLIT_NAMES):
        raise NetwrightError(
            f"The columns {some(titles)} of {table.name} together tie nearly all images into one group: "
            "name the one that tells objects apart with --group-column."
        )
    return Column(" and ".join(titles), groups, tuple(notices))


def _holds_splits(title: str, cells: Sequence[str]) -> bool:
    distinct = {cell.lower() for cell in set(cells)} - {""}
    found = distinct & SPLIT_WORDS.keys()
    return bool(found) and (len(found) > 1 or found == distinct or bool(SPLIT_TITLES.fullmatch(key(title))))


def _named_splits(table: Table, title: str, used: np.ndarray) -> np.ndarray:
    cells = table.columns[title]
    splits = {cell: split for cell in set(cells) if (split := split_named(cell)) is not None}
    if TRAIN not in splits.values():
        splits[""] = TRAIN  # only the held-out rows are marked
    for row in np.flatnonzero(used).tolist():
        if cells[row] not in splits:
            raise NetwrightError(
                f"{table.name} has the split {cells[row]!r} in {table.place(row)}: "
                "write train, validation or test."
            )
    return np.array([splits.get(cell, TRAIN) for cell in cells], np.int8)


def _flagged_splits(table: Table, alike: list[str]) -> tuple[list[str], np.ndarray]:
    titles, splits = [], np.full(len(table), TRAIN, np.int8)
    named = {title: SPLIT_WORDS[match[1]] for title in alike if (match := _FLAG_TITLE.fullmatch(key(title)))}
    for title in sorted(named, key=named.__getitem__):
        if (marks := flags(table.columns[title])) is None:
            continue
        if named[title] == TRAIN:
            marks = ~marks
        # Where most rows are "valid", the word means that they are sound.
        if marks.any() and (marks.mean() <= 0.5 or (named[title] == TRAIN and not marks.all())):
            titles.append(title)
            splits[marks] = TEST if named[title] == TRAIN else named[title]
    return titles, splits


def _joined(columns: list[Sequence[str]]) -> np.ndarray:
    """One number for the rows that share a value in any of the columns, whatever the order of the rows."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and most data has no groups

    codes, count = [], 0
    for cells in columns:
        distinct = sorted(set(cells) - MISSING - {"-1"}, key=lambda cell: (len(cell), cell))
        numbers = {cell: count + number for number, cell in enumerate(distinct)}
        codes.append(np.array([numbers.get(cell, -1) for cell in cells], np.int64))
        count += len(distinct)
    values = np.array(codes)
    anchors, filled = values.max(axis=0), values >= 0
    ends = values[filled], np.broadcast_to(anchors, values.shape)[filled]
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(count, count))
    return np.append(csgraph.connected_components(links, directed=False)[1].astype(np.int64), -1)[anchors]
