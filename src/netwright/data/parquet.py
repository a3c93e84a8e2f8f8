"""Hugging Face's image parquet files: one column of encoded images and one of labels."""

import json
import re
from pathlib import Path
from typing import IO, Any

import numpy as np

from netwright.data.cache import Index, Pieces, cached, pack_texts, stamp_files, unpack_texts
from netwright.data.listing import SPLIT_WORDS, UNSPLIT, Listing, Skipped, number_labels, some
from netwright.data.trees import damaged
from netwright.errors import NetwrightError, import_extra

LABEL_COLUMNS = ("label", "labels", "fine_label", "class", "category", "target")
BATCH_ROWS = 64


def list_parquet(source: Path, files: list[Path]) -> Listing:
    splits = {file: UNSPLIT if file == source else _split(file.relative_to(source)) for file in files}
    skipped = []
    if set(splits.values()) != {UNSPLIT}:
        skipped = [Skipped(str(file), "its name gives no split") for file in files if splits[file] == UNSPLIT]
        files = sorted((file for file in files if splits[file] != UNSPLIT), key=splits.__getitem__)
    if len(folders := {_subset_folder(file) for file in files}) > 1:
        raise NetwrightError(f"{source} holds several datasets ({some(sorted(folders))}): give one of them.")
    home, stamp = str(source.resolve()), stamp_files(file.absolute() for file in files)
    content, index = cached(home, stamp, "unpacked", lambda out: _unpack(files, out))
    pieces, starts = Pieces(content), index["starts"]
    names = [
        f"{file}[{row}]" for file, count in zip(files, index["counts"], strict=True) for row in range(count)
    ]
    labelled = np.flatnonzero(index["labels"] >= 0)
    skipped += [Skipped(names[row], "has no label") for row in np.flatnonzero(index["labels"] < 0)]

    def read(number: int) -> bytes:
        row = labelled[number]
        return pieces.read(starts[row], starts[row + 1] - starts[row])

    return Listing(
        origin=str(source),
        home=home,
        stamp=stamp,
        names=[names[row] for row in labelled],
        classes=tuple(unpack_texts(index["classes"])),
        labels=index["labels"][labelled],
        splits=np.repeat([splits[file] for file in files], index["counts"]).astype(np.int8)[labelled],
        read=read,
        skipped=tuple(skipped),
    )


def _split(relative: Path) -> int:
    """From train-00000-of-00002.parquet or train/0000.parquet."""
    words = re.findall(r"[a-z]+", f"{relative.stem} {relative.parent.name}".lower())
    return next((SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS), UNSPLIT)


def _subset_folder(file: Path) -> str:
    return str(file.parent.parent if file.parent.name.lower() in SPLIT_WORDS else file.parent)


def _unpack(files: list[Path], out: IO[bytes]) -> Index:
    """Copy the encoded images to where they can be read singly; parquet only gives whole pages."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    counts: list[int] = []
    starts, values, class_names = [0], [], None
    for file in files:
        try:
            with parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
                image, label, names = _columns(file, table.schema_arrow)
                if counts and names != class_names:
                    raise NetwrightError(f"{file} and {files[0]} name other classes: give one dataset.")
                class_names = names
                counts.append(table.metadata.num_rows)
                for batch in table.iter_batches(BATCH_ROWS, columns=[image, label]):
                    values += batch[label].to_pylist()
                    for cell in batch[image].to_pylist():
                        out.write((cell["bytes"] if isinstance(cell, dict) else cell) or b"")
                        starts.append(out.tell())
        except (arrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise  # the cache's disk, and not the file
            raise damaged(file, error) from error
    # Hugging Face writes -1 where a test split's labels are withheld.
    known = [row for row, value in enumerate(values) if value not in (None, "", -1)]
    if {type(values[row]) for row in known} not in ({int}, {str}, {bool}):
        raise NetwrightError(f"The column {label} of {files[0]} must hold one class name or number a row.")
    labels = np.full(len(values), -1)
    classes, labels[known] = number_labels([values[row] for row in known], class_names)
    return {"starts": starts, "counts": counts, "labels": labels, "classes": pack_texts(classes)}


def _columns(file: Path, schema: Any) -> tuple[str, str, list[str] | None]:
    """The image column, the label column, and the class names if the file records them."""
    images = [
        field.name for field in schema if re.match(r"(struct<.*bytes: )?(large_)?binary", str(field.type))
    ]
    features = (
        json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    )
    named = {
        key: kind["names"] for key, kind in features.items() if isinstance(kind, dict) and "names" in kind
    }
    usual = [name for word in LABEL_COLUMNS for name in schema.names if name.lower() == word]
    labels = usual[:1] or list(named) or [name for name in schema.names if name not in images]
    images = [name for name in images if name.lower() in ("image", "img")] or images
    if len(images) != 1 or len(labels) != 1:
        raise NetwrightError(
            f"{file} has the columns {some(schema.names, 8)}: it needs one of encoded images, "
            "named image, and one named label."
        )
    return images[0], labels[0], named.get(labels[0])
