"""From a file to the pixels that a network sees, in the same way for training and for prediction."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from netwright.data.limits import MAX_ASPECT, MAX_PIXELS
from netwright.errors import NetwrightError

File = str | Path | IO[bytes]

# Left to itself, Pillow would also hand PostScript files to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF")
BACKGROUND = "white"
# A JPEG decoded at three times the needed size is within about half a grey level of a full decode.
PREDICTION_HEADROOM = 3
# ImageOps.exif_transpose also rewrites the EXIF block, which is slow and fails on odd tags.
_UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class UnreadableImageError(NetwrightError):
    """One image cannot be used. Within a dataset it is skipped, and `reason` is shown."""

    def __init__(self, reason: str, name: object = "the image") -> None:
        super().__init__(f"Cannot read {name} ({reason}): replace it or leave it out.")
        self.reason = reason


def read_image(file: File) -> Image.Image:
    """The whole picture: upright, 8-bit RGB, on white where it was transparent."""
    with opened(file) as image:
        return upright_rgb(image)


def prepare(image: Image.Image | np.ndarray, size: int, crop_fraction: float) -> np.ndarray:
    """Resize the short side to round(size / crop_fraction), bilinear, then crop the centre.

    The long side is rounded to the nearest pixel and the crop's corner is rounded down. `image` is
    an RGB picture or a uint8 array (height, width, channels); the result is (size, size, channels).
    """
    short_side = round(size / crop_fraction)
    if isinstance(image, Image.Image):
        pixels = np.asarray(image.resize(_scaled(image.size, short_side), Image.Resampling.BILINEAR))
    elif min(image.shape[:2]) == short_side:
        pixels = image
    elif image.shape[2] == 3:
        return prepare(Image.fromarray(image), size, crop_fraction)
    else:
        planes = np.moveaxis(image, 2, 0)
        return np.dstack([prepare(Image.fromarray(plane), size, crop_fraction) for plane in planes])
    top, left = (pixels.shape[0] - size) // 2, (pixels.shape[1] - size) // 2
    return pixels[top : top + size, left : left + size].copy()


def load_prepared(file: File, size: int, crop_fraction: float) -> np.ndarray:
    """`prepare(read_image(file), ...)`, but a large JPEG is not decoded at its full size."""
    with opened(file) as image:
        reduced = decode_for(image, round(size / crop_fraction), PREDICTION_HEADROOM)
    return prepare(reduced, size, crop_fraction)


@contextmanager
def opened(file: File) -> Iterator[Image.Image]:
    """An image of which only the header has been read. Any fault in the block is the file's."""
    name = file if isinstance(file, str | Path) else "the image"
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(*image.size)
            yield image
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise nearly every built-in kind on damaged files
        raise UnreadableImageError(_reason(error), name) from error


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImageError(_reason(Image.DecompressionBombError()))
    if max(width, height) > MAX_ASPECT * min(width, height) or not width:
        raise UnreadableImageError(f"{width} × {height} px is thinner than the limit of {MAX_ASPECT} to 1")


def decode_for(image: Image.Image, short_side: int, headroom: int) -> Image.Image:
    """`upright_rgb`, except that a JPEG far larger than needed comes back already at `short_side`."""
    full = image.size
    width, height = _scaled(full, short_side)
    draft = image.draft(None, (width * headroom, height * headroom))
    if draft is None or image.size == full:
        return upright_rgb(image)
    # The box leaves out the part of the last row and column that lies beyond the picture.
    return _upright(_rgb(image).resize((width, height), Image.Resampling.BILINEAR, box=draft[1]), image)


def upright_rgb(image: Image.Image) -> Image.Image:
    return _upright(_rgb(image), image)


def uprighting(image: Image.Image) -> Image.Transpose | None:
    """What the EXIF orientation asks for. A damaged EXIF block asks for nothing, as in a viewer."""
    try:
        return _UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except (SyntaxError, ValueError, struct.error):
        return None


def full_scale(lowest: float, highest: float) -> int:
    """The value of white in pixels of this range."""
    for scale in (1, 255, 65535):
        if lowest >= 0 and highest <= scale * 1.001:  # resampled floats overshoot by a rounding error
            return scale
    raise UnreadableImageError(f"its values run from {lowest:g} to {highest:g}, not in 0..1, 255 or 65535")


def to_bytes(pixels: np.ndarray, scale: int) -> np.ndarray:
    if scale == 65535:
        return (pixels.astype(np.uint16) >> 8).astype(np.uint8)
    if scale == 255 and pixels.dtype == np.uint8:
        return pixels
    return np.rint(pixels.astype(np.float32) * (255 / scale)).astype(np.uint8)


def _rgb(image: Image.Image) -> Image.Image:
    image.load()
    if image.mode.startswith(("I", "F")):  # convert() would clip these at 255
        values = np.asarray(image)
        scale = full_scale(values.min(), values.max())
        return Image.fromarray(to_bytes(values, scale if image.mode == "F" else 65535)).convert("RGB")
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        return Image.alpha_composite(background, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(decoded: Image.Image, original: Image.Image) -> Image.Image:
    # Asked after decoding: Pillow turns a TIFF itself while loading it, and then drops the tag.
    turn = uprighting(original)
    if turn is None:
        return decoded
    turned = decoded.transpose(turn)
    turned.info.clear()  # or the next reader would turn it again
    return turned


def _scaled(size: tuple[int, int], short_side: int) -> tuple[int, int]:
    return round(size[0] * short_side / min(size)), round(size[1] * short_side / min(size))


def _reason(error: Exception) -> str:
    if isinstance(error, UnreadableImageError):
        return error.reason
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format such as JPEG, PNG, WebP, BMP or TIFF"
    if isinstance(error, Image.DecompressionBombError):
        return f"larger than the limit of {MAX_PIXELS:,} pixels"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    return f"damaged: {error}"
