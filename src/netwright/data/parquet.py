"""Hugging Face's image parquet files: a column of encoded images beside those of a table."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from netwright.data.cache import Index, Pieces, cached, stamp_files
from netwright.data.columns import find_groups, find_splits
from netwright.data.labels import Labels, class_names, find_labels, missing_notices
from netwright.data.listing import (
    SPLIT_WORDS,
    UNSPLIT,
    Listing,
    Reading,
    Skipped,
    number_labels,
    some,
    unlabelled,
)
from netwright.data.tables import Table
from netwright.data.trees import damaged
from netwright.errors import NetwrightError, import_extra

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "category", "target")
BATCH_ROWS = 64
_ENCODED = re.compile(r"(struct<.*bytes: )?(large_)?binary")


def list_parquet(source: Path, files: list[Path], reading: Reading) -> Listing:
    of_file = {file: UNSPLIT if file == source else _split(file.relative_to(source)) for file in files}
    skipped = []
    if set(of_file.values()) != {UNSPLIT}:
        skipped = [
            Skipped(str(file), "its name gives no split") for file in files if of_file[file] == UNSPLIT
        ]
        files = sorted((file for file in files if of_file[file] != UNSPLIT), key=of_file.__getitem__)
    if len(folders := {_subset_folder(file) for file in files}) > 1:
        raise NetwrightError(f"{source} holds several datasets ({some(sorted(folders))}): give one of them.")
    table, counts = read_columns(source, files)
    found, values, names = _labels(table, files, reading)
    images = parquet_images(source, files)
    used = np.array([value is not None for value in values], bool)
    skipped += [Skipped(images.names[row], "has no label") for row in np.flatnonzero(~used).tolist()]
    splits, notices = np.repeat([of_file[file] for file in files], counts).astype(np.int8), found.notices
    if (splits == UNSPLIT).all():
        given = find_splits(table, found.titles, used)
        splits, notices = splits if given.values is None else given.values, notices + given.notices
    groups = find_groups(table, reading.group_column, found.titles, values)
    rows = np.flatnonzero(used)[np.argsort(splits[used], kind="stable")]
    classes, labels = number_labels([values[row] for row in rows], names)
    return replace(
        images,
        names=[images.names[row] for row in rows],
        classes=classes,
        labels=labels,
        splits=splits[rows],
        read=lambda number: images.read(rows[number]),
        skipped=tuple(skipped),
        groups=None if groups.values is None else groups.values[rows],
        group_column=groups.title,
        notices=notices + groups.notices,
    )


def parquet_images(source: Path, files: list[Path]) -> Listing:
    """Every row's image, without labels. The classes are all those that the files name."""
    home, stamp = str(source.resolve()), stamp_files(file.absolute() for file in files)
    content, index = cached(home, stamp, "unpacked", lambda out: _unpack(files, out))
    pieces, starts = Pieces(content), index["starts"]
    names = [
        f"{file}[{row}]" for file, count in zip(files, index["counts"], strict=True) for row in range(count)
    ]
    images = unlabelled(
        str(source), home, stamp, names, lambda row: pieces.read(starts[row], starts[row + 1] - starts[row])
    )
    return replace(images, classes=tuple(name for names in _class_names(files[0]).values() for name in names))


def holds_images(file: Path) -> bool:
    with _opened(file) as opened:
        return bool(_encoded(opened.schema_arrow))


def read_columns(source: Path, files: list[Path]) -> tuple[Table, list[int]]:
    """All but the images as text, and the number of rows in each file."""
    columns: dict[str, list[str]] = {}
    counts: list[int] = []
    for file in files:
        with _opened(file) as opened:
            schema = opened.schema_arrow
            values = opened.read([name for name in schema.names if name not in _encoded(schema)]).to_pydict()
            for title, cells in values.items():
                column = columns.setdefault(title, [""] * sum(counts))
                column += ["" if cell is None else str(cell) for cell in cells]
            counts.append(opened.metadata.num_rows)
        for column in columns.values():
            column += [""] * (sum(counts) - len(column))
    return Table(str(source), dict(columns), lambda row: f"row {row}"), counts


def _labels(table: Table, files: list[Path], reading: Reading) -> tuple[Labels, list[Any], list[str] | None]:
    """Each row's class as a number or a name, and the names of the numbers if the files record them."""
    named = _class_names(files[0])
    usual = [title for word in LABEL_COLUMNS for title in table.columns if title.lower() == word]
    evident = usual[0] if usual else next(iter(named)) if len(named) == 1 else None
    found = find_labels(table, reading.label_column or evident, [reading.group_column or ""])
    title = found.titles[0]
    for file in files[1:]:
        if _class_names(file).get(title) != named.get(title):
            raise NetwrightError(f"{file} and {files[0]} name other classes: give one dataset.")
    with _opened(files[0]) as opened:
        kinds = {field.name: str(field.type) for field in opened.schema_arrow}
    kind = kinds.get(title, "") if len(found.titles) == 1 else "string"
    if re.fullmatch(r"u?int\d+|float|double", kind):
        numbers = {cell: float(cell or "nan") for cell in set(found.cells)}
        if not any(number % 1 > 0 for number in numbers.values()):
            # Hugging Face writes -1 where a test split's labels are withheld.
            known = {cell: int(n) for cell, n in numbers.items() if np.isfinite(n) and n != -1}
            return found, list(map(known.get, found.cells)), named.get(title)
    if not re.fullmatch(r"bool|(large_)?string|dictionary.*", kind):
        raise NetwrightError(f"The column {title} of {files[0]} must hold one class name or number a row.")
    classes = class_names(table.name, set(found.cells))
    notices = found.notices + missing_notices(table.name, found.cells, classes)
    return replace(found, notices=notices), [classes[cell] for cell in found.cells], None


def _split(relative: Path) -> int:
    """From train-00000-of-00002.parquet or train/0000.parquet."""
    words = re.findall(r"[a-z]+", f"{relative.stem} {relative.parent.name}".lower())
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), UNSPLIT)


def _subset_folder(file: Path) -> str:
    return str(file.parent.parent if file.parent.name.lower() in SPLIT_WORDS else file.parent)


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as opened:
            yield opened
    except (arrow.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise  # the cache's disk, and not the file
        raise damaged(file, error) from error


def _unpack(files: list[Path], out: IO[bytes]) -> Index:
    """Copy the encoded images to where they can be read singly; parquet only gives whole pages."""
    counts, starts = [], [0]
    for file in files:
        with _opened(file) as opened:
            encoded = _encoded(opened.schema_arrow)
            images = [name for name in encoded if name.lower() in ("image", "img")] or encoded
            if len(images) != 1:
                raise NetwrightError(
                    f"{file} has the columns {some(opened.schema_arrow.names, 8)}: "
                    "it needs one of encoded images, named image."
                )
            counts.append(opened.metadata.num_rows)
            for batch in opened.iter_batches(BATCH_ROWS, columns=images):
                for cell in batch[images[0]].to_pylist():
                    out.write((cell["bytes"] if isinstance(cell, dict) else cell) or b"")
                    starts.append(out.tell())
    return {"starts": starts, "counts": counts}


def _encoded(schema: Any) -> list[str]:
    return [field.name for field in schema if _ENCODED.match(str(field.type))]


def _class_names(file: Path) -> dict[str, list[str]]:
    """The class names that the file records, by column."""
    with _opened(file) as opened:
        recorded = json.loads((opened.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
    features = recorded.get("info", {}).get("features", {})
    return {
        key: kind["names"] for key, kind in features.items() if isinstance(kind, dict) and "names" in kind
    }
