"""A CSV file of image paths and labels, with an optional split column."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath

import numpy as np

from netwright.data.cache import stamp_files
from netwright.data.folders import IMAGE_SUFFIXES
from netwright.data.listing import SPLIT_WORDS, TRAIN, UNSPLIT, Listing, Skipped, number_labels, some
from netwright.data.trees import read_file
from netwright.errors import NetwrightError
from netwright.sheets import read_rows

# Compared without case, spaces or punctuation. A column with the first name wins over the others.
PATH_TITLES = re.compile(r"(path)|(image|img|file|picture|photo)s?(path|name|file|filename|id)?s?|paths|id")
LABEL_TITLES = re.compile(r"(label)|(label|class|category|target)(s|es|name|id)?")
SPLIT_TITLES = re.compile(r"(split)|splits|(sub|data)?sets?|partition|usage|phase")
PATH_SAMPLE = 50

Row = tuple[int, list[str]]
Columns = tuple[int, int, int | None]  # path, label, split


def list_csv(path: Path) -> Listing:
    rows, (path_column, label_column, split_column) = _table(path, read_rows(path))
    splits = _splits(path, rows, split_column)
    locate = _locator(path, [cells[path_column] for _, cells in rows])
    entries, skipped = [], []
    for (line, cells), split in zip(rows, splits, strict=True):
        if not cells[path_column]:
            skipped.append(Skipped(f"{path}, line {line}", "has no path"))
        elif not cells[label_column]:
            skipped.append(Skipped(locate(cells[path_column]), f"has no label in line {line}"))
        else:
            entries.append((split, locate(cells[path_column]), _label(cells[label_column])))
    entries.sort()  # as folders are, so that the order of rows changes nothing
    here = Path.cwd()
    files = [str(here / name) for _, name, _ in entries]
    classes, labels = number_labels([label for _, _, label in entries])
    _check_spelling(path, classes)
    return Listing(
        origin=str(path),
        home=str(path.resolve()),
        stamp=stamp_files(files),
        names=[name for _, name, _ in entries],
        classes=classes,
        labels=labels,
        splits=np.array([split for split, _, _ in entries], np.int8),
        read=lambda index: read_file(files[index]),
        skipped=tuple(skipped),
    )


def _table(path: Path, rows: list[Row]) -> tuple[list[Row], Columns]:
    """The data rows, all as wide as the header, and which column is which."""
    first = next(
        (place for place, (_, cells) in enumerate(rows) if any(map(_is_image_path, cells))), len(rows)
    )
    # Titles may stand above the header, which is the row that names a label and, at best, a path.
    if named := [place for place in range(first) if _has_title(rows[place], LABEL_TITLES)]:
        start = max(named, key=lambda place: _has_title(rows[place], PATH_TITLES))
        header, rows = rows[start][1], rows[start + 1 :]
    elif first < len(rows):
        header, rows = [], rows[first:]
    else:
        raise NetwrightError(
            f"{path} lists no images: it needs the columns path and label, and a row for each."
        )
    width = len(header or rows[0][1])
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows if cells != header]
    for line, cells in rows:
        if any(cells[width:]):
            raise NetwrightError(
                f"Line {line} of {path} has more cells than the header: quote values that hold a comma."
            )
    return rows, _columns(path, header, [cells[:width] for _, cells in rows])


def _columns(path: Path, header: list[str], rows: list[list[str]]) -> Columns:
    """By name, or else by what the cells hold."""
    filled = {
        column: values
        for column in range(len(header or rows[0]))
        if (values := {cells[column].lower() for cells in rows} - {""})
    }

    def named(pattern: re.Pattern[str]) -> list[int]:
        titles = {column: _key(name) for column, name in enumerate(header) if column in filled}
        matches = {column: match for column, title in titles.items() if (match := pattern.fullmatch(title))}
        return [column for column, match in matches.items() if match[1]] or list(matches)

    with_images = [column for column, values in filled.items() if any(map(_is_image_path, values))]
    paths = (
        [column for column in named(PATH_TITLES) if column in with_images]
        or with_images
        or named(PATH_TITLES)
    )
    labels = named(LABEL_TITLES)
    words = {column: values & SPLIT_WORDS.keys() for column, values in filled.items() if column not in labels}
    splits = [column for column in named(SPLIT_TITLES) if words[column] or _key(header[column]) == "split"]
    splits = splits or [
        column for column, found in words.items() if len(found) > 1 or found == filled[column]
    ]
    labels = labels or [column for column in filled if column not in paths + splits]
    for role, columns, least in (("path", paths, 1), ("label", labels, 1), ("split", splits, 0)):
        if not least <= len(columns) <= 1:
            titles = some(header[column] if header else f"column {column + 1}" for column in columns)
            problem = f"several columns that could be the {role} ({titles})" if columns else f"no {role}s"
            raise NetwrightError(f'{path} has {problem}: name exactly one column "{role}", and fill it.')
    return paths[0], labels[0], splits[0] if splits else None


def _splits(path: Path, rows: list[Row], column: int | None) -> list[int]:
    if column is None:
        return [UNSPLIT] * len(rows)
    words: dict[str, int] = dict(SPLIT_WORDS)
    if TRAIN not in {words.get(cells[column].lower()) for _, cells in rows}:
        words[""] = TRAIN  # only the held-out rows are marked
    for line, cells in rows:
        if cells[column].lower() not in words and (cells[column] or any(map(_is_image_path, cells))):
            raise NetwrightError(
                f"Line {line} of {path} has the split {cells[column]!r}: write train, validation or test."
            )
    return [words.get(cells[column].lower(), TRAIN) for _, cells in rows]


def _locator(path: Path, cells: list[str]) -> Callable[[str], str]:
    """A function from a cell to its file.

    Where the paths start is decided once, from a sample: deciding for each row could pair a label
    with another folder's file of the same name.
    """
    listed = [cell for cell in cells if cell]
    sample = [_parts(cell) for cell in listed[:: len(listed) // PATH_SAMPLE + 1]]
    # Paths from another computer lose leading folders, but only those that all rows share.
    levels = zip(*{tuple(_parts(cell)[:-1]) for cell in listed}, strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    folders = [path.parent, *(path.parent / name for name in (path.stem, "images", "train"))]

    @cache
    def spellings(folder: str) -> dict[str, str]:
        entries = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []  # noqa: PTH208, PTH112
        # Some lists give an id: the file's name without its suffix.
        stems = {entry.rpartition(".")[0]: entry for entry in sorted(entries) if _is_image_path(entry)}
        return {_folded(name): entry for name, entry in (stems | {entry: entry for entry in entries}).items()}

    def join(folder: Path, parts: list[str]) -> str:
        start = "" if folder == Path() else f"{folder}/"
        if parts[0] == "" or (os.name == "nt" and PureWindowsPath(parts[0]).drive):
            start, parts = f"{parts[0]}/", parts[1:]
        if os.path.exists(exact := start + "/".join(parts)):  # noqa: PTH110
            return exact
        for part in parts:  # Windows and macOS ignore letter case, and so do lists made there
            start += spellings(start).get(_folded(part), part) + "/"
        return start[:-1] if os.path.exists(start[:-1]) else exact  # noqa: PTH110

    def found(choice: tuple[Path, int]) -> int:
        return sum(Path(join(choice[0], parts[choice[1] :] or parts)).is_file() for parts in sample)

    folder, dropped = max(((folder, count) for count in range(shared + 1) for folder in folders), key=found)
    return lambda cell: join(folder, _parts(cell)[dropped:] or _parts(cell))


def _check_spelling(path: Path, classes: tuple[str, ...]) -> None:
    seen: dict[str, str] = {}
    for name in classes:
        key = re.sub(r"^(\d+)[.,]0+$", r"\1", "".join(filter(str.isprintable, name)).casefold())
        if len(name) > 1 and key in seen:  # single letters may well be two classes
            raise NetwrightError(
                f"{path} has the labels {seen[key]!r} and {name!r}: spell them alike if they are one class, "
                "or else make them differ more."
            )
        seen[key] = name


def _label(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _parts(cell: str) -> list[str]:
    return [part for part in re.split(r"[\\/]+", cell) if part != "."] or [cell]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _has_title(row: Row, pattern: re.Pattern[str]) -> bool:
    return any(pattern.fullmatch(_key(cell)) for cell in row[1])


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_image_path(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)
