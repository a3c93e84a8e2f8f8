"""One pass over the images, in threads: check each, identify it, and store it small."""

import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
from PIL import Image

from netwright.data import images
from netwright.data.cache import Index, cached, pack_texts, require_room, unpack_texts
from netwright.data.images import UnreadableImageError
from netwright.data.listing import TRAIN, Listing, Skipped
from netwright.data.threads import CHUNK, in_threads
from netwright.progress import progress

CHECK_SIDE = 8  # enough when the pass is only to find damaged and identical images
HEADER_SAMPLE = 101


@dataclass(frozen=True, eq=False)
class Decoded:
    rows: np.ndarray  # the usable images' places in the listing
    pixels: np.ndarray
    digests: np.ndarray  # uint64, equal for identical images, whatever the side
    skipped: tuple[Skipped, ...]


@dataclass(frozen=True, eq=False)
class _Thumbnail:
    pixels: np.ndarray
    digest: int
    area: int
    is_jpeg: bool


def decode_all(listing: Listing, side: int) -> Decoded:
    """Every usable image at `side` × `side`, from the cache if it is there."""
    # An archive's stamp says nothing about which of its files were listed, or in which order.
    relative = (name.removeprefix(listing.origin) for name in listing.names)
    entry = f"{side}px-{_digest(pack_texts(relative).tobytes()):x}"
    path, index = cached(listing.home, listing.stamp, entry, lambda file: _fill(listing, side, file))
    rows = np.delete(np.arange(len(listing.names)), index["failed"])
    shape = (len(rows), side, side, listing.channels)
    pixels = np.memmap(path, np.uint8, "r", shape=shape) if len(rows) else np.empty(shape, np.uint8)
    failures = zip(index["failed"], unpack_texts(index["reasons"]), strict=True)
    return Decoded(
        rows, pixels, index["digests"], tuple(Skipped(listing.names[i], why) for i, why in failures)
    )


def find_unusable(listing: Listing) -> dict[int, str]:
    """The reason for each image that cannot be decoded."""
    outcomes = enumerate(_thumbnails(listing, CHECK_SIDE))
    return {row: outcome for row, outcome in outcomes if isinstance(outcome, str)}


def prepare_rows(listing: Listing, rows: np.ndarray, size: int, crop_fraction: float) -> np.ndarray:
    """Images straight from their originals, as `predict` sees them."""

    def load(row: int) -> np.ndarray:
        try:
            content = listing.read(row)
            if isinstance(content, bytes):
                return images.load_prepared(io.BytesIO(content), size, crop_fraction)
            return images.prepare(content, size, crop_fraction)
        except UnreadableImageError as error:
            raise UnreadableImageError(error.reason, listing.names[row]) from error

    batch = np.empty((len(rows), size, size, listing.channels), np.uint8)
    for place, pixels in enumerate(in_threads(load, rows.tolist())):
        batch[place] = pixels
    return batch


def typical_side(listing: Listing) -> int:
    """The median short side of training images spread over the listing, from their headers."""

    def short_side(row: int) -> int:
        try:
            content = listing.read(row)
            if not isinstance(content, bytes):
                return min(content.shape[:2])
            with images.opened(io.BytesIO(content)) as image:
                return min(image.size)
        except UnreadableImageError:
            return 0

    rows = np.flatnonzero(listing.splits <= TRAIN)
    sample = rows[np.linspace(0, len(rows) - 1, min(len(rows), HEADER_SAMPLE)).astype(int)]
    sides = sorted(filter(None, in_threads(short_side, sample.tolist())))
    return sides[len(sides) // 2] if sides else next(filter(None, map(short_side, rows.tolist())), 0)


def _fill(listing: Listing, side: int, file: IO[bytes]) -> Index:
    count = len(listing.names)
    require_room(count * side * side * listing.channels)
    digests, areas, is_jpeg = np.zeros(count, np.uint64), np.zeros(count, np.int64), np.zeros(count, bool)
    failures = {}
    for row, outcome in enumerate(_thumbnails(listing, side)):
        if isinstance(outcome, str):
            failures[row] = outcome
        else:
            file.write(outcome.pixels.data)
            digests[row], areas[row], is_jpeg[row] = outcome.digest, outcome.area, outcome.is_jpeg
    # A JPEG is known by its compressed data, which spares a full decode. Only one that could have
    # been saved again in another format, going by its size, has to be known by its pixels.
    doubtful = np.flatnonzero(is_jpeg & np.isin(areas, areas[~is_jpeg])).tolist()
    digests[doubtful] = list(in_threads(lambda row: _pixel_digest(_whole(listing.read(row))), doubtful))
    failed = np.array(list(failures), np.int64)
    return {"digests": np.delete(digests, failed), "failed": failed, "reasons": pack_texts(failures.values())}


def _thumbnails(listing: Listing, side: int) -> Iterator[_Thumbnail | str]:
    def attempt(row: int) -> _Thumbnail | str:
        try:
            return _thumbnail(listing.read(row), side)
        except UnreadableImageError as error:
            return error.reason

    with progress("Reading images", len(listing.names)) as advance:
        for done, outcome in enumerate(in_threads(attempt, range(len(listing.names))), start=1):
            yield outcome
            if done % CHUNK == 0 or done == len(listing.names):
                advance((done - 1) % CHUNK + 1)


def _thumbnail(content: bytes | np.ndarray, side: int) -> _Thumbnail:
    if not isinstance(content, bytes):
        height, width, _ = content.shape
        images.check_size(width, height)
        return _Thumbnail(images.prepare(content, side, 1), _pixel_digest(content), width * height, False)
    if not content:
        raise UnreadableImageError("empty file")
    with images.opened(io.BytesIO(content)) as image:
        area, is_jpeg = image.width * image.height, image.format in ("JPEG", "MPO")
        decoded = images.decode_for(image, side, headroom=1)
        digest = _jpeg_digest(content, image) if is_jpeg else _pixel_digest(np.asarray(decoded))
    return _Thumbnail(images.prepare(decoded, side, 1), digest, area, is_jpeg)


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
