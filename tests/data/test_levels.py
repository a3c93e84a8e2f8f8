import struct
import zlib

import numpy as np
import pytest
from data.pictures import distance, encoded, picture, write
from PIL import Image

from netwright.data.dataset import open_dataset
from netwright.data.images import load_prepared

# The first picture is dim and the others span all levels, so stretching each by itself would show.
COLOUR = np.stack([np.asarray(picture(number, (16, 16))) for number in range(12)]).astype(float)
COLOUR[0] = 100 + COLOUR[0] // 8
COLOUR[1:, :2, :2], COLOUR[1:, :2, -2:] = 0, 255
GREY = COLOUR[..., 0]


def colour_png(values):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, content):
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", *values.shape[1::-1], 16, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def opened(folder, contents):
    for number, content in enumerate(contents):
        write(folder / "ab"[number // 6] / f"{number:02}.png", content)
    return open_dataset(folder)


def files(values, dtype, kind):
    return [encoded(Image.fromarray(each.astype(dtype)), kind) for each in values]


@pytest.mark.parametrize(("bits", "levels"), [(8, (0, 255)), (10, (0, 1023)), (12, (0, 4095)), (16, None)])
def test_data_that_fills_its_bits_matches_its_8_bit_twin(tmp_path, bits, levels):
    data = opened(tmp_path, files(np.rint(GREY * (2**bits - 1) / 255), np.uint16, "PNG"))
    assert data.listing.levels == levels
    np.testing.assert_array_equal(data.pixels[..., 0], GREY)


def test_twelve_bit_colour_matches_its_twin(tmp_path):
    data = opened(tmp_path, map(colour_png, np.rint(COLOUR * 4095 / 255)))
    np.testing.assert_array_equal(data.pixels, COLOUR)


@pytest.mark.parametrize(("dtype", "values"), [(np.uint16, GREY + 7700), (np.float32, GREY / 10 - 5)])
def test_a_narrow_range_keeps_its_contrast_by_one_range_despite_dead_pixels(tmp_path, dtype, values):
    values = values.copy()
    values[3, 8, 8], values[4, 8, 8] = 0, 65535
    data = opened(tmp_path, files(values, dtype, "TIFF"))
    assert distance(data.pixels[..., 0], (GREY + 0.05 * 255) / 1.1) < 1
    np.testing.assert_array_equal(load_prepared(data.names[0], 16, None, data.listing.levels), data.pixels[0])


def test_floats_that_fill_16_bits_share_one_range_too(tmp_path):
    data = opened(tmp_path, files([GREY[0], *GREY[1:] * 257], np.float32, "TIFF"))
    assert data.pixels[0].max() <= 1 and (data.pixels[1:, ..., 0] == GREY[1:]).all()


def test_a_dim_16_bit_image_among_8_bit_ones_is_not_stretched(tmp_path):
    data = opened(tmp_path, files([GREY[0] * 257 + 257], np.uint16, "PNG") + files(GREY[1:], np.uint8, "PNG"))
    assert distance(data.pixels[0, ..., 0], GREY[0]) <= 1


def test_a_narrow_range_in_arrays(tmp_path):
    np.savez(tmp_path / "warm.npz", x=(GREY + 7700).astype(np.uint16), y=np.arange(12) // 6)
    assert distance(open_dataset(tmp_path / "warm.npz").pixels[..., 0], (GREY + 0.05 * 255) / 1.1) < 1
