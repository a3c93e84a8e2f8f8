"""The images that one or several label files list, with their labels, splits and groups."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np

from netwright.data.columns import MISSING, find_groups, find_splits
from netwright.data.endings import NUMBERED, shared_folders
from netwright.data.label_files import LabelFile
from netwright.data.labels import Labels, class_names, find_labels, missing_notices
from netwright.data.listing import TRAIN, UNSPLIT, Listing, Reading, Skipped, is_unlabelled, some, split_named
from netwright.data.tables import Table
from netwright.errors import NetwrightError
from netwright.sheets import marked

FOLDER = "folder"  # as --label-column, where no column has this name: the folders give the labels


def list_label_files(
    origin: str, home: str, files: Sequence[LabelFile], file_splits: Sequence[int], reading: Reading
) -> Listing:
    """`file_splits` holds for the rows of a file that has no split column."""
    table, paths = merged(files), [file.path_title for file in files]
    found = _folder_labels(files) if wants_folders(reading, files) else None
    found = found or find_labels(table, reading.label_column, [*paths, reading.group_column or ""])
    cells = list(chain.from_iterable(file.paths for file in files))
    classes = class_names(table.name, set(found.cells), _proven(found.cells, cells))
    labels = [classes[cell] or "" for cell in found.cells]
    names: list[str] = []
    splits, skipped = np.full(len(table), UNSPLIT, np.int8), []
    notices = [*found.notices, *missing_notices(table.name, found.cells, classes)]
    listed_by: dict[str, str] = {}
    for file, file_split in zip(files, file_splits, strict=True):
        part = slice(len(names), len(names) + len(file.table))
        used = np.array([bool(path and label) for path, label in zip(file.paths, labels[part], strict=True)])
        given = find_splits(file.table, [file.path_title, *found.titles], used)
        splits[part] = file_split if given.values is None else given.values
        located = _located(file, labels[part], splits[part], notices)
        names += located
        notices += given.notices
        for row, name in enumerate(located):
            if not name:
                skipped.append(Skipped(f"{file.table.name}, {file.table.place(row)}", "has no path"))
            elif not used[row]:
                skipped.append(Skipped(name, f"has no label in {file.table.place(row)}"))
            elif len(files) > 1 and (other := listed_by.setdefault(name, file.table.name)) != file.table.name:
                raise NetwrightError(
                    f"{other} and {file.table.name} both label {some([name])}: give the path of one of them."
                )
    rows = [row for row, (name, label) in enumerate(zip(names, labels, strict=True)) if name and label]
    if (splits == UNSPLIT).all() and (by_folder := _folder_splits([names[row] for row in rows], classes)):
        splits[rows] = by_folder
        notices.append(f"The splits are those of the folders that hold the images of {table.name}.")
    groups = find_groups(table, reading.group_column, [*paths, *found.titles], labels)
    # As folders are sorted, so that the order of the rows changes nothing.
    order = splits.tolist()
    rows.sort(key=lambda row: (order[row], _sortable(names[row]), labels[row]))
    listing = files[0].finder.stores.listing(origin, home, [names[row] for row in rows])
    numbers = _numbers({labels[row] for row in rows}, listing)
    return replace(
        listing,
        classes=tuple(numbers),
        labels=np.array([numbers[labels[row]] for row in rows], np.int64),
        splits=splits[rows],
        skipped=tuple(skipped),
        groups=None if groups.values is None else groups.values[rows],
        group_column=groups.title,
        notices=tuple(dict.fromkeys((*notices, *groups.notices))),
    )


def wants_folders(reading: Reading, files: Sequence[LabelFile]) -> bool:
    return reading.label_column == FOLDER and not any(FOLDER in file.table.columns for file in files)


def merged(files: Sequence[LabelFile]) -> Table:
    """The files' rows one after another. A column that a file lacks is empty there."""
    tables = [file.table for file in files]
    if len(tables) == 1:
        return tables[0]
    starts = [0, *accumulate(map(len, tables))]
    titles: dict[str, str] = {}
    columns: dict[str, list[str]] = {}
    for start, table in zip(starts, tables, strict=False):
        for title, cells in table.columns.items():
            if (common := titles.setdefault(title.lower(), title)) in table.columns:
                common = title
            if common not in columns:
                columns[common] = [""] * starts[-1]
            columns[common][start : start + len(cells)] = cells

    def place(row: int) -> str:
        number = bisect_right(starts, row) - 1
        return f"{tables[number].place(row - starts[number])} of {tables[number].name}"

    return Table(f"{tables[0].name} with the other label files", dict(columns), place)


def _located(file: LabelFile, labels: Sequence[str], splits: np.ndarray, notices: list[str]) -> list[str]:
    """Each row's image. One that is missing keeps its name, to be reported with the unreadable ones."""
    found = file.locate(labels, None if (splits == UNSPLIT).all() else splits)
    if any(labels) and not any(found):
        raise NetwrightError(
            f"The images of {file.table.name}, such as {some([next(filter(None, file.paths))])}, are not in "
            f"{file.finder.roots[-1]}: give the folder, archive or other data that holds them with --images."
        )
    names = [
        name or (cell and file.finder.written(cell)) for name, cell in zip(found, file.paths, strict=True)
    ]
    row = next((row for row, name in enumerate(found) if name), None)
    if row is not None and not file.finder.direct(cell := file.paths[row]):
        notices.append(
            f"In {file.table.name}, {file.path_title} names the images: "
            f"{some([cell])} is {some([names[row]])}."
        )
    return names


def _folder_labels(files: Sequence[LabelFile]) -> Labels:
    folders = (f"/{name or '/'}".split("/")[-2] for file in files for name in file.locate())
    return Labels([], [marked(folder) for folder in folders])


def _proven(labels: Sequence[str], paths: Sequence[str]) -> set[str]:
    """A label such as None is a class where its images lie in a folder of that name."""
    doubtful = {label for label in MISSING.intersection(labels) if label and not is_unlabelled(label)}
    pairs = zip(labels, paths, strict=True) if doubtful else ()
    return {
        label for label, path in pairs if label in doubtful and label in path.replace("\\", "/").split("/")
    }


def _folder_splits(names: list[str], classes: dict[str, str | None]) -> list[int] | None:
    """Each image's split, if all lie in split folders and there are some to train on and some to hold out."""
    start, labels = len(shared_folders(names)), set(classes.values())
    folders = [name[start:].rpartition("/")[0] for name in names]
    splits = {}
    for folder in set(folders):
        named = (split_named(part) for part in folder.split("/") if part not in labels)
        splits[folder] = next((split for split in named if split is not None), UNSPLIT)
    kinds = set(splits.values())
    is_split = TRAIN in kinds and UNSPLIT not in kinds and len(kinds) > 1
    return [splits[folder] for folder in folders] if is_split else None


def _sortable(name: str) -> str:
    return NUMBERED.sub(lambda match: match[0].rjust(12), name) if name.endswith("]") else name


def _numbers(labels: set[str], images: Listing) -> dict[str, int]:
    """The classes by name, or as the arrays that hold the images have them."""
    known = {name: place for place, name in enumerate(images.classes)}
    by_value = bool(labels) and bool(NUMBERED.search(images.names[0])) and all(map(str.isdigit, labels))
    order = sorted(labels, key=lambda name: (known.get(name, len(known)), len(name) * by_value, name))
    return {name: number for number, name in enumerate(order)}
