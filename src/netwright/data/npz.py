"""NumPy archives, with Keras's and MedMNIST's key names. Nothing is unpickled or loaded whole."""

import math
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from netwright.data.arrays import Part, list_parts, plain_labels
from netwright.data.cache import Index, Pieces, cached, require_room, stamp_files
from netwright.data.images import UnreadableImageError, full_scale, to_unsigned
from netwright.data.listing import SPLIT_WORDS, TEST, TRAIN, UNSPLIT, VALIDATION, Listing, Skipped, some
from netwright.data.trees import ARCHIVE_ERRORS, damaged, open_zip
from netwright.errors import NetwrightError

IMAGE_WORDS = ("x", "images", "image", "imgs", "data")
LABEL_WORDS = ("y", "labels", "label", "targets", "target")
NAME_KEYS = ("class_names", "classes", "label_names", "target_names")
CHUNK_BYTES = 1 << 22


def list_npz(path: Path) -> Listing:
    home, stamp = str(path.resolve()), stamp_files([path.resolve()])
    try:
        with open_zip(path) as archive:
            keys = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
            pairs, unlabelled = _pairs(path, keys)
            labels = {key: plain_labels(_array(archive, key), f"{key[:-4]} in {path}") for _, _, key in pairs}
            class_names = next((_names(archive, keys[key]) for key in NAME_KEYS if key in keys), None)
            arrays = {
                key: cached(home, stamp, f"split{split}", partial(_unpack, archive, key))
                for split, key, _ in pairs
            }
    except NetwrightError:
        raise
    except (*ARCHIVE_ERRORS, ValueError) as error:
        raise damaged(path, error) from error
    try:
        # One scale for all splits, or a dark split would be read as brighter than the others.
        ranges = np.array([index["range"] for _, index in arrays.values()])
        scale = full_scale(ranges.min(), ranges.max())
    except UnreadableImageError as error:
        raise NetwrightError(f"Cannot use {path}: {error.reason}. Save it without normalisation.") from error
    parts = [
        _part(path, key, split, labels[label_key], *arrays[key], scale) for split, key, label_key in pairs
    ]
    skipped = tuple(Skipped(f"{path}/{key[:-4]}", "has no array of labels") for key in unlabelled)
    return replace(list_parts(str(path), home, stamp, parts, class_names), skipped=skipped)


def _pairs(path: Path, keys: dict[str, str]) -> tuple[list[tuple[int, str, str]], list[str]]:
    """Each (split, images' member, labels' member), and the members of images that have no labels."""

    def find(words: tuple[str, ...], split: int) -> str | None:
        spellings = [name for name, value in SPLIT_WORDS.items() if value == split]
        forms = [form for w in words for s in spellings for form in (f"{w}_{s}", f"{s}_{w}")] or list(words)
        return next((keys[form] for form in forms if form in keys), None)

    splits = [TRAIN if find(IMAGE_WORDS, TRAIN) else UNSPLIT, VALIDATION, TEST]
    found = [
        (split, images, find(LABEL_WORDS, split)) for split in splits if (images := find(IMAGE_WORDS, split))
    ]
    pairs = [(split, images, labels) for split, images, labels in found if labels]
    if not pairs:
        raise NetwrightError(
            f"{path} has the arrays {some(keys, 8) or '(none)'}: name them x_train and y_train, "
            "train_images and train_labels, or x and y."
        )
    return pairs, [images for _, images, labels in found if not labels]


def _part(
    path: Path, key: str, split: int, labels: np.ndarray, content: Path, index: Index, scale: int
) -> Part:
    count, *shape = index["shape"].tolist()
    if count != len(labels):
        raise NetwrightError(
            f"{path} has {count:,} images in {key[:-4]} but {len(labels):,} labels: pair them."
        )
    dtype, pieces = np.dtype(str(index["dtype"])), Pieces(content)
    length = math.prod(shape) * dtype.itemsize

    def image(row: int) -> np.ndarray:
        return to_unsigned(np.frombuffer(pieces.read(row * length, length), dtype).reshape(shape), scale)

    return Part(f"/{key[:-4]}", split, labels, image)


def _unpack(archive: zipfile.ZipFile, key: str, out: IO[bytes]) -> Index:
    """Copy an array's values to where single images can be read, noting their range on the way."""
    shape, by_columns, dtype, start = _header(archive, key)
    if len(shape) not in (3, 4) or dtype.kind not in "biuf" or 0 in shape[1:]:
        raise NetwrightError(
            f"{key[:-4]} in {archive.filename} is {dtype} of shape {shape}: "
            "give numbers of shape (images, height, width) or (images, height, width, channels)."
        )
    require_room(archive.getinfo(key).file_size)

    def chunks() -> Iterator[np.ndarray]:
        if by_columns:  # each image is spread over the whole file
            yield from _array(archive, key)
            return
        with archive.open(key) as file:
            file.seek(start)
            while chunk := file.read(CHUNK_BYTES):
                yield np.frombuffer(chunk, dtype)

    lowest = highest = np.float64(0)
    for chunk in chunks():
        lowest, highest = np.minimum(lowest, chunk.min()), np.maximum(highest, chunk.max())  # NaN spreads
        out.write(chunk.tobytes())
    if out.tell() != math.prod(shape) * dtype.itemsize:
        raise ValueError(f"{key} does not have the length of its shape")
    return {"shape": shape, "dtype": dtype.str, "range": (lowest, 255 if dtype == np.uint8 else highest)}


def _header(archive: zipfile.ZipFile, key: str) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    with archive.open(key) as file:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, by_columns, dtype = read(file)
        if dtype.hasobject:
            raise NetwrightError(
                f"{key[:-4]} in {archive.filename} holds pickled Python objects, which are unsafe to load: "
                "save it as an array of numbers or strings."
            )
        return shape, by_columns, dtype, file.tell()


def _array(archive: zipfile.ZipFile, key: str) -> np.ndarray:
    _header(archive, key)
    with archive.open(key) as file:
        return npy.read_array(file, allow_pickle=False)


def _names(archive: zipfile.ZipFile, key: str) -> list[str]:
    return [str(name) for name in plain_labels(_array(archive, key), f"{key[:-4]} in {archive.filename}")]
