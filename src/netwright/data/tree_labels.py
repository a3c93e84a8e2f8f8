"""Label files inside a folder or an archive: whether they or the class folders give the labels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from netwright.data.columns import MISSING, find_groups, looks_like_split, same_partition
from netwright.data.folders import ANSWER_FILES
from netwright.data.image_list import FOLDER, list_label_files, merged, wants_folders
from netwright.data.label_files import LabelFile, read_label_file
from netwright.data.labels import candidates, find_labels, repeats
from netwright.data.listing import UNSPLIT, Listing, Reading, Skipped, some, split_named, words
from netwright.data.locating import Finder, sample
from netwright.data.stores import Stores, prefix
from netwright.data.tables import PATH_TITLES, TABLE_SUFFIXES, is_untitled, key
from netwright.data.trees import Tree, without_suffix
from netwright.errors import NetwrightError
from netwright.sheets import unmarked

MOST_FILES = 1000  # more than this are notes on single images
MOST_JSON_BYTES = 10**8
# These name images and do not label them. A Kaggle submission gives every test image the same class.
NOT_LABELS = {"readme", "license", "licence", "credits", "attribution", "submission", "samplesubmission"}
SHEET_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xls", ".ods")


def find_label_files(tree: Tree, images: list[str], elsewhere: str | None) -> list[LabelFile]:
    """The tables in the tree that name its images, or those that are `elsewhere`."""
    names = [name for name in tree.files if name.lower().endswith(TABLE_SUFFIXES)]
    stems = {without_suffix(name.rpartition("/")[2]) for name in images} if names else set()
    top, stores, files = tree.path.as_posix(), Stores(tree), []
    names = [name for name in names if _may_label(name, stems)]
    for name in sorted(names, key=lambda name: name.count("/"))[:MOST_FILES]:
        roots = [elsewhere] if elsewhere else [(tree.path / name).parent.as_posix(), top]
        with suppress(NetwrightError):  # any other text; `unused` names it
            content = tree.read(name, MOST_JSON_BYTES if name.lower().endswith(".json") else -1)
            file = read_label_file(prefix(top) + name, content, Finder(stores, roots, bool(elsewhere)))
            title, few = file.path_title, sample(file.paths)
            # A column of epochs would name 1.jpg and 2.jpg.
            meant = PATH_TITLES.fullmatch(key(title)) or is_untitled(title) or not all(map(str.isdigit, few))
            if meant and file.finder.count(few):
                files.append(file)
    return files


def list_by_label_files(tree: Tree, images: list[str], files: list[LabelFile], reading: Reading) -> Listing:
    """One label file, or one for each split or batch."""
    files = [file for file in files if len(file.table.columns) > 1] or files
    if len(files) > 1 and not wants_folders(reading, files):
        paths = [file.path_title for file in files]
        titles = {title.lower() for title in find_labels(merged(files), reading.label_column, paths).titles}
        files = [file for file in files if titles & set(map(str.lower, file.table.columns))]
    top = prefix(tree.path.as_posix())
    splits = [_split(file.table.name.removeprefix(top)) if len(files) > 1 else UNSPLIT for file in files]
    # An archive's own home holds its unpacked files, under another stamp.
    listing = list_label_files(str(tree.path), f"{tree.path.resolve()} as listed", files, splits, reading)
    used = [file.table.name for file in files]
    listed = {*listing.names, *(path for path, _ in listing.skipped)}
    others = () if reading.images else (top + name for name in images if top + name not in listed)
    return replace(
        listing,
        skipped=(*listing.skipped, *(Skipped(name, "is in no label file") for name in others)),
        notices=(f"The labels come from {some(used)}.", *listing.notices, *unused(tree, used)),
    )


def beside_folders(tree: Tree, listing: Listing, files: list[LabelFile], reading: Reading) -> Listing:
    """The class folders' listing, with the groups from its label files. These must not contradict it."""
    row_of = (
        {name.removeprefix(f"{tree.path}/"): row for row, name in enumerate(listing.names)} if files else {}
    )
    top, rows, agreeing, rivals = prefix(tree.path.as_posix()), {}, [], []
    for file in files:
        labels, names = None, []
        with suppress(NetwrightError):
            labels = find_labels(file.table, None, [file.path_title]).cells
        with suppress(NetwrightError):  # the same names in several folders
            names = file.locate(labels and list(map(unmarked, labels)))
        rows[file] = np.full(len(file.table), -1)
        rows[file][: len(names)] = [row_of.get((name or "").removeprefix(top), -1) for name in names]
        folders = np.append(listing.labels, -1)[rows[file]].tolist()
        # Other columns say too little where they have no titles, or where the file is about one folder.
        titles = [
            title for title in file.table.columns if title != file.path_title and not is_untitled(title)
        ]
        others = candidates(file.table, titles) if len(set(folders) - {-1}) > 1 else []
        columns = [labels] if labels else [file.table.columns[title] for title in others]
        verdicts = [_agrees(cells, folders) for cells in columns]
        if any(verdicts):
            agreeing.append(file)
        elif False in verdicts:
            rivals.append(file)
    if rivals and not agreeing and not wants_folders(reading, files):
        table = rivals[0].table
        raise NetwrightError(
            f"{table.name} sorts the images otherwise than their folders ({some(listing.classes, 3)}) do: "
            f"give --label-column with one of its columns ({table.titles()}), or --label-column {FOLDER} "
            "if the folders are the classes."
        )
    grouped, notices = _with_groups(listing, rows, reading.group_column), []
    for file in files:
        columns_left = [t for t, cells in file.table.columns.items() if looks_like_split(t, cells)]
        if columns_left:
            notices.append(
                f"The column {some(columns_left)} of {file.table.name} looks like a split and is not used: "
                "give that file as the data to use it."
            )
    return replace(grouped, notices=(*grouped.notices, *notices, *unused(tree, [], files)))


def unused(tree: Tree, used: Sequence[str], files: Sequence[LabelFile] = ()) -> tuple[str, ...]:
    """A notice on the tables that give no labels."""
    top = prefix(tree.path.as_posix())
    names = {top + name for name in tree.files if name.lower().endswith(SHEET_SUFFIXES)}
    names |= {file.table.name for file in files}
    left = sorted(name for name in names - set(used) if not name.endswith(ANSWER_FILES))
    return (
        f"No labels are taken from {some(left, 3)}. To take them from a file, give it as the data.",
    ) * bool(left)


def _agrees(cells: Sequence[str], folders: list[int]) -> bool | None:
    """Whether a column sorts the images as their folders do, or None if it does not sort them."""
    rows = [row for row, cell in enumerate(cells) if folders[row] >= 0 and cell not in MISSING]
    values = [cells[row] for row in rows]
    if len(set(values)) > 1 and same_partition(values, [folders[row] for row in rows]):
        return True
    return False if repeats(values) else None


def _with_groups(listing: Listing, rows: dict[LabelFile, np.ndarray], wanted: str | None) -> Listing:
    if not rows:
        return listing
    table, places = merged(list(rows)), np.concatenate(list(rows.values()))
    labels = np.append(listing.labels, -1)[places].tolist()
    found = find_groups(table, wanted, [file.path_title for file in rows], labels)
    groups = np.full(len(listing.names), -1, np.int64)
    if found.values is not None:
        known = (places >= 0) & (found.values >= 0)
        groups[places[known]] = found.values[known]
    if groups.max() >= 0:
        return replace(
            listing, groups=groups, group_column=found.title, notices=listing.notices + found.notices
        )
    if wanted is not None:
        raise NetwrightError(
            f"The column {wanted} of {table.name} groups no images: fill it, and write the paths in full."
        )
    return replace(listing, notices=listing.notices + found.notices)


def _may_label(name: str, image_stems: set[str]) -> bool:
    stem, _, suffix = name.rpartition("/")[2].rpartition(".")
    describes_one_image = suffix.lower() in ("txt", "json") and without_suffix(stem) in image_stems
    # A run inside the data's folder must not change the data by writing its splits.
    is_a_runs = (stem, suffix) == ("splits", "csv")
    return not (describes_one_image or is_a_runs) and NOT_LABELS.isdisjoint(words(stem).split())


def _split(name: str) -> int:
    """From train.csv or train/labels.csv."""
    named = (split_named(part) for part in reversed(name.split("/")))
    return next((split for split in named if split is not None), UNSPLIT)
