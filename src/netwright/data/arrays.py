"""Images that come as arrays: the shape and labels that every array reader shares."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from netwright.data.limits import MAX_CHANNELS
from netwright.data.listing import Listing, number_labels
from netwright.errors import NetwrightError


@dataclass(frozen=True, eq=False)
class Part:
    """The images of one array or file, all in one split."""

    name: str
    split: int
    labels: np.ndarray
    image: Callable[[int], np.ndarray]  # uint8 or uint16: grey, channels first or channels last


def list_parts(
    origin: str, home: str, stamp: str, parts: Sequence[Part], class_names: Sequence[str] | None = None
) -> Listing:
    parts = sorted((part for part in parts if len(part.labels)), key=lambda part: part.split)
    if not parts:
        raise NetwrightError(f"{origin} holds no images: check how it was written.")
    sizes = [len(part.labels) for part in parts]
    starts = [0, *accumulate(sizes)]
    channels = channels_last(parts[0].image(0)).shape[2]
    if channels > MAX_CHANNELS:
        raise NetwrightError(f"{origin} has {channels} channels: keep at most {MAX_CHANNELS} of them.")

    def read(index: int) -> np.ndarray:
        number = bisect_right(starts, index) - 1
        pixels = channels_last(parts[number].image(index - starts[number]))
        if pixels.shape[2] != channels:
            raise NetwrightError(
                f"{names[index]} has {pixels.shape[2]} channels and {names[0]} has {channels}: "
                "give all images the same number."
            )
        return pixels

    names = [f"{origin}{part.name}[{row}]" for part in parts for row in range(len(part.labels))]
    classes, labels = number_labels(np.concatenate([part.labels for part in parts]), class_names)
    splits = np.repeat([part.split for part in parts], sizes).astype(np.int8)
    return Listing(origin, home, stamp, names, classes, labels, splits, read, channels)


def channels_last(pixels: np.ndarray) -> np.ndarray:
    """(height, width, channels), with grey made RGB. The channel axis is the end that is not like a side."""
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    elif pixels.shape[0] < pixels.shape[2] and pixels.shape[0] != pixels.shape[1]:
        pixels = pixels.transpose(1, 2, 0)
    return pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels


def plain_labels(labels: np.ndarray, name: str) -> np.ndarray:
    """One whole number or string for each image, from a vector, a column or one-hot rows."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim == 1 and labels.dtype.kind in "SU":
        return labels.astype(str) if labels.dtype.kind == "U" else np.char.decode(labels, errors="replace")
    if (
        labels.ndim == 1
        and labels.dtype.kind in "biuf"
        and np.isfinite(labels).all()
        and not (labels % 1).any()
    ):
        return labels.astype(np.int64)
    raise NetwrightError(
        f"{name} does not give one class for each image: use whole numbers, names or one-hot rows."
    )
