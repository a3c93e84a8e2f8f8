"""A run's splits.csv, which can be edited and given back as data."""

import csv
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np

from netwright.data.endings import NUMBERED
from netwright.data.labels import is_plain, spelling
from netwright.data.listing import SPLIT_NAMES, Listing
from netwright.data.stores import PACKED, is_built_in
from netwright.files import whole_file
from netwright.sheets import marked

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# What a spreadsheet would take for a formula, a truth value, a date or a number, but for small whole numbers.
_CHANGED = re.compile(
    rf"[=+\-@'#\s].*|.*\s|true|false|(?!0$|[1-9]\d{{0,10}}$)(?=.*\d)([\d\s.,:/%$€£()+\-e]|[ap]m|{_MONTH})+",
    re.IGNORECASE | re.DOTALL,
)


def write_splits(
    path: Path, listing: Listing, rows: np.ndarray, splits: np.ndarray, groups: np.ndarray
) -> None:
    """Write the listing's `rows`, with the split and the group of each."""
    spellings = Counter(map(spelling, listing.classes))
    labels = [
        _as_text(name) if is_plain(name) and spellings[spelling(name)] == 1 else marked(name)
        for name in listing.classes
    ]
    # A folder of official files can have the name of the built-in dataset.
    is_local = os.path.isdir(listing.origin)  # noqa: PTH112
    # Excel needs the byte-order mark to read UTF-8.
    with (
        whole_file(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(("path", "label", "split", "group"))
        for row, split, group in zip(rows, splits, groups, strict=True):
            name = listing.names[row]
            if is_local or not _has_no_place(name):
                name = os.path.abspath(name)  # noqa: PTH100
            writer.writerow(
                (_as_text(name), labels[listing.labels[row]], SPLIT_NAMES[split], group if group >= 0 else "")
            )


def _has_no_place(name: str) -> bool:
    """Whether an image is from a built-in dataset or a Dataset object."""
    return is_built_in(name) or bool(NUMBERED.search(name) and "/" not in name and not PACKED.search(name))


def _as_text(cell: str) -> str:
    return marked(cell) if _CHANGED.fullmatch(cell) else cell
