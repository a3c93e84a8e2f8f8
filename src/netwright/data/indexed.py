"""A torch-style Dataset: anything with a length whose items are (image, label)."""

import hashlib
import threading
from typing import Any, Protocol

import numpy as np
from PIL import Image

from netwright.data.arrays import Part, list_parts, plain_labels
from netwright.data.images import UnreadableImageError, full_scale, to_unsigned, upright_rgb
from netwright.data.listing import UNSPLIT, Listing
from netwright.errors import NetwrightError
from netwright.progress import progress

REREAD_ITEMS = 16  # a coin-flip transform passes unseen once in 65,536 times


class Indexed(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


def list_indexed(dataset: Indexed) -> Listing:
    """Reads every item: nothing else gives the labels, or shows that the data is unchanged."""
    origin, count = type(dataset).__name__, len(dataset)
    lock = threading.Lock()  # datasets are written for one thread in each process

    def item(row: int) -> tuple[np.ndarray, Any]:
        with lock:
            return _plain(dataset[row], f"{origin}[{row}]")

    if not all(
        np.array_equal(item(row)[0], item(row)[0], equal_nan=True) for row in range(min(count, REREAD_ITEMS))
    ):
        raise NetwrightError(
            f"{origin} gives another image each time: remove its random transforms, as Netwright augments."
        )
    digest, labels, scale = hashlib.sha256(), [], 1
    with progress(f"Reading {origin}", count) as advance:
        for row in range(count):
            pixels, label = item(row)
            try:
                scale = max(
                    scale, 255 if pixels.dtype == np.uint8 else full_scale(pixels.min(), pixels.max())
                )
            except UnreadableImageError as error:
                raise NetwrightError(
                    f"Cannot use {origin}[{row}]: {error.reason}. Remove Normalize, as Netwright normalises."
                ) from error
            digest.update(f"{pixels.shape}{pixels.dtype}".encode() + pixels.tobytes())
            labels.append(label)
            advance(1)
    part = Part(
        "", UNSPLIT, plain_labels(np.array(labels), origin), lambda row: to_unsigned(item(row)[0], scale)
    )
    stamp = digest.hexdigest()
    return list_parts(origin, stamp, stamp, [part], _class_names(dataset))


def _plain(item: Any, name: str) -> tuple[np.ndarray, Any]:
    if isinstance(item, dict) and {"image", "label"} <= item.keys():
        item = item["image"], item["label"]
    if isinstance(item, tuple | list) and len(item) >= 2:
        image, label = item[:2]
        is_picture = isinstance(image, Image.Image) and not image.mode.startswith("I")
        pixels = np.array(upright_rgb(image)) if is_picture else _array(image)
        if pixels.ndim in (2, 3) and pixels.size and pixels.dtype.kind in "biuf":
            return pixels, _array(label).tolist()
    raise NetwrightError(
        f"{name} is not an (image, label) pair: return a picture, array or tensor and a class."
    )


def _array(value: Any) -> np.ndarray:
    return np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)


def _class_names(dataset: Any) -> list[str] | None:
    if hasattr(dataset, "classes") and np.ndim(dataset.classes) == 1:
        return [str(name) for name in dataset.classes]
    return _class_names(dataset.dataset) if hasattr(dataset, "dataset") else None  # a Subset
