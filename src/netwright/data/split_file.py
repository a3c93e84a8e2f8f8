"""A run's splits.csv, which can be edited and given back as data."""

import csv
from pathlib import Path

import numpy as np

from netwright.data.listing import SPLIT_NAMES, Listing
from netwright.files import whole_file


def write_splits(
    path: Path, listing: Listing, rows: np.ndarray, splits: np.ndarray, groups: np.ndarray
) -> None:
    """Write the listing's `rows`, with the split and the group of each."""
    with whole_file(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("path", "label", "split", "group"))
        for row, split, group in zip(rows, splits, groups, strict=True):
            label = listing.classes[listing.labels[row]]
            writer.writerow((Path(listing.names[row]).absolute(), label, SPLIT_NAMES[split], group))
