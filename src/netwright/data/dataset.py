"""The way in for all data: `survey`, `open_divided`, `open_dataset` and `open_labelled`."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from netwright.data.decoding import Decoded, check_all, decode_all, pixel_form, prepare_rows, typical_sides
from netwright.data.division import Division, divide
from netwright.data.images import Levels
from netwright.data.levels import find_levels
from netwright.data.likeness import Embedder, descriptor_form
from netwright.data.limits import MAX_CLASSES
from netwright.data.listing import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    UNSPLIT,
    VALIDATION,
    Listing,
    Reading,
    Skipped,
    some,
)
from netwright.data.sources import Source, list_source
from netwright.data.split_file import write_splits
from netwright.data.summary import describe, summarise
from netwright.errors import NetwrightError

AS_FOUND = Reading()


@dataclass(frozen=True, eq=False)
class Survey:
    """What is known before decoding. Damaged files still count. `open_dataset` takes it as a source."""

    classes: tuple[str, ...]
    images: int
    channels: int
    native_side: int  # the typical short side
    long_side: int
    listing: Listing = field(repr=False)

    def with_levels(self, levels: Levels | None) -> Survey:
        return replace(self, listing=replace(self.listing, levels=levels))


@dataclass(frozen=True, eq=False)
class Labelled:
    """The usable images of a source."""

    classes: tuple[str, ...]
    labels: np.ndarray
    names: tuple[str, ...] = field(repr=False)
    given: np.ndarray = field(repr=False)  # the split that each came in, or UNSPLIT
    digests: np.ndarray = field(repr=False)  # see `Decoded`
    skipped: tuple[Skipped, ...] = field(repr=False)
    channels: int
    listing: Listing = field(repr=False)
    rows: np.ndarray = field(repr=False)  # in the listing

    @property
    def given_splits(self) -> tuple[str | None, ...]:
        return tuple(None if split == UNSPLIT else SPLIT_NAMES[split] for split in self.given)

    @property
    def known_groups(self) -> np.ndarray:
        """The user's own, and -1 where they gave none."""
        return np.full(len(self.rows), -1) if self.listing.groups is None else self.listing.groups[self.rows]

    @property
    def fingerprint(self) -> str:
        """Of content, labels and given splits."""
        digest = hashlib.sha256(json.dumps(self.classes).encode())
        for column in (self.digests[:, 0], self.labels, self.given):
            digest.update(column.tobytes())
        return digest.hexdigest()

    def prepared(
        self, indices: Sequence[int] | np.ndarray, size: int, crop_fraction: float | None
    ) -> np.ndarray:
        """uint8 (n, size, size, channels), from the original files, exactly as `predict` reads them."""
        return prepare_rows(self.listing, self.rows[np.asarray(indices, np.int64)], size, crop_fraction)


@dataclass(frozen=True, eq=False)
class Divided(Labelled):
    """Checked, grouped and split images."""

    division: Division = field(repr=False)
    native_side: int

    @cached_property
    def train(self) -> np.ndarray:
        return np.flatnonzero(self.division.splits == TRAIN)

    @cached_property
    def validation(self) -> np.ndarray:
        return np.flatnonzero(self.division.splits == VALIDATION)

    @cached_property
    def test(self) -> np.ndarray:
        return np.flatnonzero(self.division.splits == TEST)

    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def describe(self, most: int = 3) -> str:
        """A few lines for people, naming at most `most` files of each kind."""
        return describe(self.summary(), most)

    def write_splits(self, path: Path) -> None:
        write_splits(path, self.listing, self.rows, self.division.splits, self.division.groups)


@dataclass(frozen=True, eq=False)
class Dataset(Divided):
    """The same with their pixels."""

    pixels: np.ndarray = field(repr=False)  # uint8 (N, side, side, channels), a read-only memory map


def survey(source: Source | Survey, reading: Reading = AS_FOUND) -> Survey:
    """List the images, read a sample of them, and refuse what cannot be trained on."""
    if isinstance(source, Survey):
        return source
    listing = list_source(source, reading)
    _check_classes(listing.origin, listing.classes, listing.labels, listing.splits, listing.skipped)
    if not (sides := typical_sides(listing)):
        raise _nothing_usable(listing, check_all(listing))
    found = Survey(listing.classes, len(listing.names), listing.channels, *sides, listing)
    return found.with_levels(find_levels(listing))


def open_divided(source: Source | Survey, *, seed: int = 0, embedder: Embedder | None = None) -> Divided:
    """Check, group and split the images. Without an `embedder`, only copies and frames are grouped."""
    found = survey(source)
    if found.listing.groups is not None and found.listing.groups.min() >= 0:
        embedder = None  # the user's groups leave nothing to find
    decoded = decode_all(found.listing, descriptor_form(found.long_side, embedder))
    usable = _trainable(found.listing, decoded)
    division = divide(
        usable.given, usable.labels, usable.digests[:, 0], usable.known_groups, decoded.stored, seed
    )
    if not {VALIDATION, TEST} <= set(np.unique(division.splits)):
        kind = (
            f"groups in {found.listing.group_column}" if division.evidence == "column" else "different images"
        )
        raise NetwrightError(
            f"{found.listing.origin} has too few {kind} to hold some out: give each class at least three."
        )
    return Divided(**vars(usable), division=division, native_side=found.native_side)


def open_dataset(
    source: Source | Survey,
    *,
    seed: int = 0,
    max_side: int = 256,
    centred: bool = False,
    division: Callable[[Labelled], Division] | None = None,
) -> Dataset:
    """Decode the whole images or their central squares, or map them from the cache if they have not changed.

    `division` gives the splits of the usable images; by default they are those of `open_divided`.
    """
    found = survey(source)
    side = min(max_side, found.native_side if centred else found.long_side)
    decoded = decode_all(found.listing, pixel_form(side, found.channels, is_centred=centred))
    usable = _trainable(found.listing, decoded)
    divided = division(usable) if division else open_divided(found, seed=seed).division
    return Dataset(**vars(usable), division=divided, native_side=found.native_side, pixels=decoded.stored)


def open_labelled(source: Source, reading: Reading = AS_FOUND, levels: Levels | None = None) -> Labelled:
    """All usable images, unsplit and of however few classes, to score a model that has these `levels`."""
    listing = replace(list_source(source, reading), levels=levels)
    if not len((decoded := check_all(listing)).rows):
        raise _nothing_usable(listing, decoded)
    return _usable(listing, decoded)


def _usable(listing: Listing, decoded: Decoded) -> Labelled:
    present, labels = np.unique(listing.labels[decoded.rows], return_inverse=True)
    return Labelled(
        classes=tuple(listing.classes[label] for label in present),
        labels=labels.astype(np.int64),
        names=tuple(listing.names[row] for row in decoded.rows),
        given=listing.splits[decoded.rows],
        digests=decoded.digests,
        skipped=tuple(sorted(listing.skipped + decoded.skipped)),
        channels=listing.channels,
        listing=listing,
        rows=decoded.rows,
    )


def _trainable(listing: Listing, decoded: Decoded) -> Labelled:
    usable = _usable(listing, decoded)
    _check_classes(listing.origin, usable.classes, usable.labels, usable.given, usable.skipped)
    return usable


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


def _nothing_usable(listing: Listing, decoded: Decoded) -> NetwrightError:
    name, reason = decoded.skipped[0]
    return NetwrightError(
        f"The images of {listing.origin} cannot be read, starting with {some([name])} "
        f"({reason}): check the paths, or save the images as JPEG or PNG."
    )
