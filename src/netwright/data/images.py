"""From a file to the pixels that a network sees, in the same way for training and for prediction."""

import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from netwright.data.limits import MAX_ASPECT, MAX_PIXELS
from netwright.errors import NetwrightError

File = str | Path | IO[bytes]
Levels = tuple[float, float]  # the values that mean black and white, in images of more than 8 bits

register_heif_opener()

# Left to itself, Pillow would also hand PostScript files to Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000", "AVIF", "HEIF")
JPEG_FORMATS = ("JPEG", "MPO")
BACKGROUND = "white"
# A JPEG decoded at three times the needed size is within about half a grey level of a full decode.
PREDICTION_HEADROOM = 3
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")  # Pillow's raw modes, with the byte order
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


def read_image(file: File, levels: Levels | None = None) -> Image.Image:
    """The whole picture: upright, 8-bit RGB, on white where it was transparent."""
    with opened(file) as image:
        return upright_rgb(image, levels)


def prepare(image: Image.Image | np.ndarray, size: int, crop_fraction: float | None) -> np.ndarray:
    """Resize the whole image to (size, size, channels), bilinear.

    With a `crop_fraction`, resize the short side to round(size / crop_fraction) and crop the centre
    instead: the long side is rounded to the nearest pixel, and the crop's corner is rounded down.
    `image` is an RGB picture or a uint8 array (height, width, channels).
    """
    if isinstance(image, Image.Image):
        pixels = np.asarray(image.resize(_scaled(image.size, size, crop_fraction), Image.Resampling.BILINEAR))
    elif image.shape[:2] == _scaled(image.shape[:2], size, crop_fraction):
        pixels = image
    elif image.shape[2] == 3:
        return prepare(Image.fromarray(image), size, crop_fraction)
    else:
        planes = np.moveaxis(image, 2, 0)
        return np.dstack([prepare(Image.fromarray(plane), size, crop_fraction) for plane in planes])
    top, left = (pixels.shape[0] - size) // 2, (pixels.shape[1] - size) // 2
    return pixels[top : top + size, left : left + size].copy()


def load_prepared(
    file: File, size: int, crop_fraction: float | None, levels: Levels | None = None
) -> np.ndarray:
    """`prepare(read_image(file), ...)`, but a large JPEG is not decoded at its full size."""
    with opened(file) as image:
        reduced = decode_for(image, size, crop_fraction, PREDICTION_HEADROOM, levels)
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


def decode_for(
    image: Image.Image, size: int, crop_fraction: float | None, headroom: int, levels: Levels | None
) -> Image.Image:
    """`upright_rgb`, except that a JPEG far larger than needed comes back already resized."""
    full = image.size
    width, height = _scaled(full, size, crop_fraction)
    draft = image.format in JPEG_FORMATS and image.draft(None, (width * headroom, height * headroom))
    if not draft or image.size == full:
        return upright_rgb(image, levels)
    # The box leaves out the part of the last row and column that lies beyond the picture.
    return _upright(_rgb(image, None).resize((width, height), Image.Resampling.BILINEAR, box=draft[1]), image)


def upright_rgb(image: Image.Image, levels: Levels | None = None) -> Image.Image:
    return _upright(_rgb(image, levels), image)


def uprighting(image: Image.Image) -> Image.Transpose | None:
    """What the EXIF orientation asks for. A damaged EXIF block asks for nothing, as in a viewer."""
    try:
        return _UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except SyntaxError, ValueError, struct.error:
        return None


def full_scale(lowest: float, highest: float) -> int:
    """The value of white in pixels of this range."""
    for scale in (1, 255, 65535):
        if lowest >= 0 and highest <= scale * 1.001:  # resampled floats overshoot by a rounding error
            return scale
    raise UnreadableImageError(f"its values run from {lowest:g} to {highest:g}, not in 0..1, 255 or 65535")


def to_unsigned(pixels: np.ndarray, scale: int) -> np.ndarray:
    """uint16 for a scale of 65535, and otherwise uint8."""
    if scale == 65535:
        return pixels.astype(np.uint16)
    if scale == 255 and pixels.dtype == np.uint8:
        return pixels
    return np.rint(pixels.astype(np.float32) * (255 / scale)).astype(np.uint8)


def to_bytes(pixels: np.ndarray, levels: Levels | None) -> np.ndarray:
    """uint8 pixels stay as they are. Without `levels`, deeper ones keep their upper 8 of 16 bits."""
    if pixels.dtype == np.uint8:
        return pixels
    if levels is None:
        return (pixels.astype(np.uint16) >> 8).astype(np.uint8)
    black, white = levels
    scaled = (pixels.astype(np.float32) - black) * (255 / (white - black))
    return np.rint(np.nan_to_num(scaled).clip(0, 255)).astype(np.uint8)


def deep_values(image: Image.Image) -> np.ndarray | None:
    """The stored values of an image of more than 8 bits, which must not have been loaded yet."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    tiles = getattr(image, "tile", ())
    arguments = [each.args if isinstance(each.args, tuple) else (each.args,) for each in tiles]
    if not (arguments and (mode := _DEEP_COLOUR.fullmatch(str(arguments[0][0])))):
        return None
    # Pillow keeps only the upper byte of 16-bit colour. Told the opposite byte order, it keeps the lower.
    is_big = mode[2] == "B" or (mode[2] == "N" and sys.byteorder == "big")
    opposite = mode[1] + ("L" if is_big else "B")
    with Image.open(image.fp, formats=FORMATS) as again:  # type: ignore[attr-defined]
        again.tile = [
            tile._replace(args=(opposite, *rest) if rest else opposite)
            for tile, (_, *rest) in zip(tiles, arguments, strict=True)
        ]
        lower = np.asarray(again)
    return (np.asarray(image).astype(np.uint16) << 8 | lower)[..., :3]


def _rgb(image: Image.Image, levels: Levels | None) -> Image.Image:
    is_deep_grey = image.mode.startswith(("I", "F"))  # convert() would clip these at 255
    if (levels or is_deep_grey) and (values := deep_values(image)) is not None:
        if levels is None:
            scale = full_scale(values.min(), values.max())
            values = to_unsigned(values, scale if image.mode == "F" else 65535)
        narrowed = Image.fromarray(to_bytes(values, levels))
        if image.mode == "RGBA":
            narrowed.putalpha(image.getchannel("A"))
        image = narrowed
    image.load()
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


def _scaled(sides: tuple[int, ...], size: int, crop_fraction: float | None) -> tuple[int, int]:
    if crop_fraction is None:
        return size, size
    short_side = round(size / crop_fraction)
    return round(sides[0] * short_side / min(sides)), round(sides[1] * short_side / min(sides))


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
