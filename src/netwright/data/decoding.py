"""One pass over the images, in threads: check each, identify it, and store it small."""

import hashlib
import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, NamedTuple

import numpy as np
from PIL import Image

from netwright.data import images
from netwright.data.cache import Index, cached, pack_texts, require_room, unpack_texts
from netwright.data.images import Levels, UnreadableImageError
from netwright.data.listing import TRAIN, Listing, Skipped
from netwright.data.threads import CHUNK, in_threads
from netwright.progress import progress

CHECK_SIDE = 8  # enough when the pass is only to find damaged and identical images
HEADER_SAMPLE = 101
BATCH = 64


class Form(NamedTuple):
    """What a pass stores of each image, once that is `side` × `side`."""

    name: str
    side: int
    is_centred: bool  # whether it is the central square, and not the whole image
    shape: tuple[int, ...]
    dtype: type = np.uint8
    convert: Callable[[np.ndarray], np.ndarray] = np.asarray  # of a batch


@dataclass(frozen=True, eq=False)
class Decoded:
    rows: np.ndarray  # the usable images' places in the listing
    stored: np.ndarray  # one entry for each of them, in a read-only memory map
    # uint64 (images, 2), whatever the form. The first is equal for identical images of this listing, and
    # an image in another listing is identical if either is equal.
    digests: np.ndarray
    skipped: tuple[Skipped, ...]


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    pixels: np.ndarray
    digest: int
    area: int
    is_jpeg: bool


def pixel_form(side: int, channels: int, *, is_centred: bool) -> Form:
    return Form("centre" if is_centred else "whole", side, is_centred, (side, side, channels))


def decode_all(listing: Listing, form: Form) -> Decoded:
    """Every usable image in that form, from the cache if it is there."""

    def fill(file: IO[bytes]) -> Index:
        require_room(len(listing.names) * int(np.prod(form.shape)) * np.dtype(form.dtype).itemsize)
        return _fill(listing, form, file)

    # An archive's stamp says nothing about which of its files were listed, or in which order.
    relative = (name.removeprefix(listing.origin) for name in listing.names)
    key = _digest(pack_texts(relative).tobytes(), str(listing.levels).encode())
    path, index = cached(listing.home, listing.stamp, f"{form.name}-{form.side}px-{key:x}", fill)
    shape = (len(index["digests"]), *form.shape)
    stored = np.memmap(path, form.dtype, "r", shape=shape) if shape[0] else np.empty(shape, form.dtype)
    return _decoded(listing, index, stored)


def check_all(listing: Listing) -> Decoded:
    """As `decode_all`, but nothing is stored."""
    form = Form("nothing", CHECK_SIDE, False, (0,), convert=lambda batch: np.empty(0))
    return _decoded(listing, _fill(listing, form, io.BytesIO()), np.empty(0))


def prepare_rows(listing: Listing, rows: np.ndarray, size: int, crop_fraction: float | None) -> np.ndarray:
    """Images straight from their originals, as `predict` sees them."""

    def load(row: int) -> np.ndarray:
        try:
            content = listing.read(row)
            if isinstance(content, bytes):
                return images.load_prepared(io.BytesIO(content), size, crop_fraction, listing.levels)
            return images.prepare(images.to_bytes(content, listing.levels), size, crop_fraction)
        except UnreadableImageError as error:
            raise UnreadableImageError(error.reason, listing.names[row]) from error

    batch = np.empty((len(rows), size, size, listing.channels), np.uint8)
    for place, pixels in enumerate(in_threads(load, rows.tolist())):
        batch[place] = pixels
    return batch


def spread_rows(listing: Listing, count: int) -> list[int]:
    """At most `count` training images, from all over the listing."""
    rows = np.flatnonzero(listing.splits <= TRAIN)
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), count)).astype(int)].tolist()


def typical_sides(listing: Listing) -> tuple[int, int] | None:
    """The median short and long side of the training images, from the headers of some."""

    def sides(row: int) -> list[int] | None:
        try:
            content = listing.read(row)
            if not isinstance(content, bytes):
                return sorted(content.shape[:2]) if content.size else None
            with images.opened(io.BytesIO(content)) as image:
                return sorted(image.size)
        except UnreadableImageError:
            return None

    found = list(filter(None, in_threads(sides, spread_rows(listing, HEADER_SAMPLE))))
    if not found and (
        first := next(filter(None, map(sides, spread_rows(listing, len(listing.names)))), None)
    ):
        found = [first]
    if not found:
        return None
    short, long = np.sort(found, axis=0)[len(found) // 2].tolist()
    return short, long


def _decoded(listing: Listing, index: Index, stored: np.ndarray) -> Decoded:
    failures = zip(index["failed"], unpack_texts(index["reasons"]), strict=True)
    skipped = tuple(Skipped(listing.names[row], why) for row, why in failures)
    return Decoded(
        np.delete(np.arange(len(listing.names)), index["failed"]), stored, index["digests"], skipped
    )


def _fill(listing: Listing, form: Form, file: IO[bytes]) -> Index:
    count = len(listing.names)
    digests, areas, is_jpeg = (
        np.zeros((count, 2), np.uint64),
        np.zeros(count, np.int64),
        np.zeros(count, bool),
    )
    failures, batch = {}, []
    for row, outcome in enumerate(_thumbnails(listing, form)):
        if isinstance(outcome, str):
            failures[row] = outcome
        else:
            batch.append(outcome.pixels)
            digests[row], areas[row], is_jpeg[row] = outcome.digest, outcome.area, outcome.is_jpeg
        if len(batch) == BATCH or (batch and row == count - 1):
            file.write(np.ascontiguousarray(form.convert(np.stack(batch)), form.dtype).data)
            batch.clear()
    # A JPEG is known by its compressed data, which spares a full decode. Only one that could have
    # been saved again in another format, going by its size, has to be known by its pixels.
    doubtful = np.flatnonzero(is_jpeg & np.isin(areas, areas[~is_jpeg])).tolist()
    digests[doubtful, 0] = list(in_threads(lambda row: _pixel_digest(_whole(listing.read(row))), doubtful))
    failed = np.array(list(failures), np.int64)
    reasons = pack_texts(failures.values())
    return {"digests": np.delete(digests, failed, axis=0), "failed": failed, "reasons": reasons}


def _thumbnails(listing: Listing, form: Form) -> Iterator[_Thumbnail | str]:
    def attempt(row: int) -> _Thumbnail | str:
        try:
            return _thumbnail(listing.read(row), form.side, 1 if form.is_centred else None, listing.levels)
        except UnreadableImageError as error:
            return error.reason

    with progress("Reading images", len(listing.names)) as advance:
        for done, outcome in enumerate(in_threads(attempt, range(len(listing.names))), start=1):
            yield outcome
            if done % CHUNK == 0 or done == len(listing.names):
                advance((done - 1) % CHUNK + 1)


def _thumbnail(
    content: bytes | np.ndarray, side: int, crop_fraction: float | None, levels: Levels | None
) -> _Thumbnail:
    if not isinstance(content, bytes):
        height, width, _ = content.shape
        images.check_size(width, height)
        pixels = images.to_bytes(content, levels)
        return _Thumbnail(
            images.prepare(pixels, side, crop_fraction), _pixel_digest(pixels), width * height, False
        )
    if not content:
        raise UnreadableImageError("empty file")
    with images.opened(io.BytesIO(content)) as image:
        area, is_jpeg = image.width * image.height, image.format in images.JPEG_FORMATS
        decoded = images.decode_for(image, side, crop_fraction, 1, levels)
        digest = _jpeg_digest(content, image) if is_jpeg else _pixel_digest(np.asarray(decoded))
    return _Thumbnail(images.prepare(decoded, side, crop_fraction), digest, area, is_jpeg)


def _whole(content: bytes | np.ndarray) -> np.ndarray:
    return np.asarray(images.read_image(io.BytesIO(content))) if isinstance(content, bytes) else content


def _jpeg_digest(content: bytes, image: Image.Image) -> int:
    start = 2
    while content[start] == 0xFF and content[start + 1] in (*range(0xE0, 0xF0), 0xFE):  # tags and comments
        start += 2 + int.from_bytes(content[start + 2 : start + 4])
    return _digest(str(images.uprighting(image)).encode(), memoryview(content)[start:])


def _pixel_digest(pixels: np.ndarray) -> int:
    return _digest(str(pixels.shape).encode(), np.ascontiguousarray(pixels).data)


def _digest(*pieces: bytes | memoryview) -> int:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return int.from_bytes(digest.digest()[:8])
