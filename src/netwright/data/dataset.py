"""The way in for all data: `survey`, `open_dataset` and `open_labelled`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netwright.data.decoding import decode_all, find_unusable, prepare_rows, typical_side
from netwright.data.limits import MAX_CLASSES
from netwright.data.listing import SPLIT_NAMES, TEST, TRAIN, UNSPLIT, VALIDATION, Listing, Skipped, some
from netwright.data.mirroring import names_allow_mirroring
from netwright.data.sources import Source, list_source
from netwright.data.splits import complete_splits, identical_groups
from netwright.data.summary import describe
from netwright.errors import NetwrightError


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known before decoding. Damaged files still count. `open_dataset` takes it as a source."""

    classes: tuple[str, ...]
    images: int
    channels: int
    native_side: int
    listing: Listing = field(repr=False)


@dataclass(frozen=True, eq=False)
class Labelled:
    """The usable images of a source."""

    classes: tuple[str, ...]
    labels: np.ndarray
    names: tuple[str, ...] = field(repr=False)
    given_splits: tuple[str | None, ...] = field(repr=False)  # "train", "validation", "test" or None
    skipped: tuple[Skipped, ...] = field(repr=False)
    channels: int
    _listing: Listing = field(repr=False)
    _rows: np.ndarray = field(repr=False)

    def prepared(self, indices: Sequence[int] | np.ndarray, size: int, crop_fraction: float) -> np.ndarray:
        """uint8 (n, size, size, channels), from the original files, exactly as `predict` reads them."""
        return prepare_rows(self._listing, self._rows[np.asarray(indices, np.int64)], size, crop_fraction)


@dataclass(frozen=True, eq=False)
class Dataset(Labelled):
    """Checked, split and decoded images."""

    pixels: np.ndarray = field(repr=False)  # uint8 (N, side, side, channels), a read-only memory map
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    native_side: int
    duplicates: tuple[tuple[int, ...], ...] = field(repr=False)  # the indices of identical images
    mirror_safe: bool
    fingerprint: str  # of content, labels and given splits

    @property
    def conflicts(self) -> tuple[tuple[int, ...], ...]:
        """The groups of identical images that carry more than one label."""
        return tuple(group for group in self.duplicates if len({self.labels[i] for i in group}) > 1)

    def summary(self) -> dict[str, Any]:
        members = dict(zip(SPLIT_NAMES, (self.train, self.validation, self.test), strict=True))
        split_of = np.empty(len(self.labels), np.int8)
        for split, indices in enumerate(members.values()):
            split_of[indices] = split

        def counts(labels: np.ndarray) -> dict[str, int]:
            return dict(
                zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist(), strict=True)
            )

        def entry(index: int) -> dict[str, str]:
            label, split = self.classes[self.labels[index]], SPLIT_NAMES[split_of[index]]
            return {"path": self.names[index], "label": label, "split": split}

        given = set(self.given_splits)
        return {
            "source": self._listing.origin,
            "images": len(self.labels),
            "classes": counts(self.labels),
            "splits": {
                name: {
                    "images": len(indices),
                    "given": name in given,
                    "classes": counts(self.labels[indices]),
                }
                for name, indices in members.items()
            },
            "native_side": self.native_side,
            "channels": self.channels,
            "mirror_safe": self.mirror_safe,
            "skipped": [record._asdict() for record in self.skipped],
            "duplicates": [list(map(entry, group)) for group in self.duplicates],
            "conflicts": [list(map(entry, group)) for group in self.conflicts],
            "fingerprint": self.fingerprint,
        }

    def describe(self, most: int = 3) -> str:
        """A few lines for people, naming at most `most` files of each kind."""
        return describe(self.summary(), most)


def survey(source: Source) -> Survey:
    """List the images, read a sample of their headers, and refuse what cannot be trained on."""
    listing = list_source(source)
    _check_classes(listing.origin, listing.classes, listing.labels, listing.splits, listing.skipped)
    if not (native_side := typical_side(listing)):
        raise _nothing_usable(listing, find_unusable(listing))
    return Survey(listing.classes, len(listing.names), listing.channels, native_side, listing)


def open_dataset(source: Source | Survey, *, seed: int = 0, max_side: int = 256) -> Dataset:
    """Check, split and decode the images, or map them from the cache if they have not changed."""
    found = source if isinstance(source, Survey) else survey(source)
    listing = found.listing
    decoded = decode_all(listing, min(max_side, found.native_side))
    usable = _usable(listing, decoded.rows, decoded.skipped)
    given = listing.splits[decoded.rows]
    _check_classes(listing.origin, usable.classes, usable.labels, given, usable.skipped)
    splits = complete_splits(given, usable.labels, decoded.digests, seed)
    train, validation, test = (np.flatnonzero(splits == split) for split in (TRAIN, VALIDATION, TEST))
    if not (len(validation) and len(test)):
        raise NetwrightError(
            f"{listing.origin} has too few different images to hold some out: give each class at least three."
        )
    fingerprint = hashlib.sha256(json.dumps(usable.classes).encode())
    for column in (decoded.digests, usable.labels, given):
        fingerprint.update(column.data)
    return Dataset(
        **vars(usable),
        pixels=decoded.pixels,
        train=train,
        validation=validation,
        test=test,
        native_side=found.native_side,
        duplicates=tuple(tuple(group.tolist()) for group in identical_groups(decoded.digests)),
        mirror_safe=names_allow_mirroring(usable.classes),
        fingerprint=fingerprint.hexdigest(),
    )


def open_labelled(source: Source) -> Labelled:
    """All usable images, unsplit and of however few classes, to score a finished model on."""
    listing = list_source(source)
    failures = find_unusable(listing)
    if len(failures) == len(listing.names):
        raise _nothing_usable(listing, failures)
    rows = np.delete(np.arange(len(listing.names)), list(failures))
    return _usable(listing, rows, tuple(Skipped(listing.names[row], why) for row, why in failures.items()))


def _usable(listing: Listing, rows: np.ndarray, unusable: tuple[Skipped, ...]) -> Labelled:
    present, labels = np.unique(listing.labels[rows], return_inverse=True)
    return Labelled(
        classes=tuple(listing.classes[label] for label in present),
        labels=labels.astype(np.int64),
        names=tuple(listing.names[row] for row in rows),
        given_splits=tuple(
            None if split == UNSPLIT else SPLIT_NAMES[split] for split in listing.splits[rows]
        ),
        skipped=tuple(sorted(listing.skipped + unusable)),
        channels=listing.channels,
        _listing=listing,
        _rows=rows,
    )


def _check_classes(
    origin: str, classes: tuple[str, ...], labels: np.ndarray, splits: np.ndarray, skipped: Sequence[Skipped]
) -> None:
    trained = np.unique(labels[splits <= TRAIN])
    note = f" ({len(skipped):,} skipped, such as {some([': '.join(skipped[0])])})" if skipped else ""
    if not len(trained):
        raise NetwrightError(f"{origin} has no training images{note}: add a train split with every class.")
    for split in (VALIDATION, TEST):
        if len(unknown := np.setdiff1d(labels[splits == split], trained)):
            raise NetwrightError(
                f"The {SPLIT_NAMES[split]} split of {origin} has classes with no training images: "
                f"{some(repr(classes[label]) for label in unknown)}{note}. "
                "Add training images for them, or remove or rename them."
            )
    if len(classes) == 1:
        raise NetwrightError(
            f"{origin} has only one class, {classes[0]!r}{note}: a classifier needs images of at least two."
        )
    if len(classes) > MAX_CLASSES:
        raise NetwrightError(
            f"{origin} has {len(classes):,} classes and the limit is {MAX_CLASSES:,}: "
            "check that the labels name classes and not single images."
        )


def _nothing_usable(listing: Listing, failures: dict[int, str]) -> NetwrightError:
    row, reason = next(iter(failures.items()))
    return NetwrightError(
        f"The images of {listing.origin} cannot be read, starting with {some([listing.names[row]])} "
        f"({reason}): check the paths, or save the images as JPEG or PNG."
    )
