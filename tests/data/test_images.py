import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from data.pictures import distance, encoded, fill, picture, write
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from netwright.data.dataset import open_dataset
from netwright.data.images import load_prepared, prepare, read_image
from netwright.errors import NetwrightError

# How a camera stores an upright scene under each orientation tag.
STORED = {
    1: lambda pixels: pixels,
    2: lambda pixels: pixels[:, ::-1],
    3: lambda pixels: pixels[::-1, ::-1],
    4: lambda pixels: pixels[::-1],
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels),
    7: lambda pixels: pixels[::-1, ::-1].swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def read(image, kind="PNG", **options):
    return np.asarray(read_image(io.BytesIO(encoded(image, kind, **options))))


@given(st.integers(5, 90), st.integers(5, 90), st.integers(4, 48), st.sampled_from([1, 0.95, 0.875]))
def test_plain_pillow_gives_the_same_pixels(width, height, size, crop_fraction):
    image = picture(0, (width, height))
    short = round(size / crop_fraction)
    width, height = (round(side * short / min(image.size)) for side in image.size)
    left, top = (width - size) // 2, (height - size) // 2
    expected = image.resize((width, height), Image.BILINEAR).crop((left, top, left + size, top + size))
    np.testing.assert_array_equal(prepare(image, size, crop_fraction), expected)
    np.testing.assert_array_equal(load_prepared(io.BytesIO(encoded(image)), size, crop_fraction), expected)
    six_channels = prepare(np.dstack([image, image]), size, crop_fraction)
    np.testing.assert_array_equal(six_channels, np.dstack([expected, expected]))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_every_orientation_comes_out_upright(tmp_path, kind, orientation):
    scene = picture(1, (203, 141))
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(scene)))
    path = write(fill(tmp_path, {"a": 3, "b": 3}) / "a/photo.jpg", encoded(stored, kind, exif=exif))
    assert distance(read_image(path), scene) < 3
    assert distance(load_prepared(path, 16, 1), prepare(scene, 16, 1)) < 3
    for centred, side, fraction in (True, 16, 1), (False, 20, None):
        dataset = open_dataset(tmp_path, centred=centred)
        assert distance(dataset.pixels[dataset.names.index(str(path))], prepare(scene, side, fraction)) < 4
    assert distance(read_image(path), ImageOps.exif_transpose(Image.open(io.BytesIO(path.read_bytes())))) == 0


@pytest.mark.parametrize("exif", [b"Exif\0\0nonsense", b"Exif\0\0II*\0", b"Exif\0\0II*\0\x08\0\0\0\xff\xff"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_damaged_exif_does_not_cost_the_photo(kind, exif):
    assert distance(read(picture(0, (64, 64)), kind, exif=exif), picture(0, (64, 64))) < 4


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG"), ("P", "PNG"), ("P", "GIF")]
)
def test_colour_modes_match_their_rgb_twin(mode, kind):
    twin = picture(2)
    assert distance(read(twin.convert(mode, palette=Image.Palette.ADAPTIVE), kind, quality=95), twin) < 2


def test_grey_matches_its_rgb_twin():
    grey = picture(3).convert("L")
    for mode in ("L", "LA"):
        np.testing.assert_array_equal(read(grey.convert(mode)), np.dstack([grey] * 3))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "RGB", "L"])
def test_transparent_pixels_are_white(mode):
    options = {} if "A" in mode else {"transparency": (0, 0, 0) if mode == "RGB" else 0}
    assert (read(Image.new(mode, (4, 4)), **options) == 255).all()


@pytest.mark.parametrize(
    ("kind", "dtype"), [("PNG", "<u2"), ("TIFF", "<u2"), ("TIFF", ">u2"), ("PPM", "<u2")]
)
@pytest.mark.parametrize("darkness", [0, 8])
def test_16_bit_matches_its_8_bit_twin(kind, dtype, darkness):
    grey = np.asarray(picture(4).convert("L")).astype(int)
    deep = (grey * 257) >> darkness
    np.testing.assert_array_equal(read(Image.fromarray(deep.astype(dtype)), kind)[..., 0], deep >> 8)


def test_float_tiff_matches_its_twin():
    grey = np.asarray(picture(4).convert("L"))
    np.testing.assert_array_equal(read(Image.fromarray(grey / np.float32(255)), "TIFF")[..., 0], grey)


def test_a_large_jpeg_is_nearly_the_same_on_the_fast_path():
    noise = np.random.default_rng(0).integers(0, 256, (31, 43, 3), np.uint8)
    content = encoded(Image.fromarray(noise).resize((1003, 757)), "JPEG", quality=90)
    exact = prepare(read_image(io.BytesIO(content)), 40, 0.875)
    assert 0 < distance(load_prepared(io.BytesIO(content), 40, 0.875), exact) < 1


def test_oversized_images_are_refused_from_their_header():
    content = bytearray(encoded(picture(0)))
    content[16:24] = struct.pack(">II", 20_000, 20_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(NetwrightError, match="limit of 178,956,970 pixels"):
        read_image(io.BytesIO(content))
    with pytest.raises(NetwrightError, match="200 to 1"):
        read(Image.new("RGB", (1, 5000)))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(NetwrightError, match=r"gone\.jpg \(no such file"):
        load_prepared(tmp_path / "gone.jpg", 8, 1)


def test_the_data_layer_imports_nothing_heavy():
    code = "import sys, netwright.data.dataset; print({'torch', 'sklearn', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_heic_is_read_upright():
    scene, exif = picture(1, (128, 96)), Image.Exif()
    exif[0x0112] = 6
    content = encoded(Image.fromarray(STORED[6](np.asarray(scene))), "HEIF", exif=exif.tobytes(), quality=95)
    assert distance(read_image(io.BytesIO(content)), scene) < 3


def test_a_class_that_loses_all_its_images_is_named(tmp_path):
    write(fill(tmp_path, {"a": 3, "b": 3}) / "lost/photo.heic", b"cut")
    assert "none of their images can be read: lost." in open_dataset(tmp_path).describe()
