"""Small pictures and folders of them."""

import io
import zlib

import numpy as np
from PIL import Image


def picture(seed, size=(20, 16)):
    """Smooth, so that lossy formats keep it, and different for each seed."""
    coarse = np.random.default_rng(zlib.crc32(str(seed).encode())).integers(0, 256, (3, 3, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR)


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def fill(root, counts):
    """`counts` maps each folder to its number of pictures."""
    for folder, count in counts.items():
        for number in range(count):
            write(root / folder / f"{number:03}.png", encoded(picture((folder, number))))
    return root


def distance(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


def split_counts(dataset):
    return {name: split["classes"] for name, split in dataset.summary()["splits"].items()}


def assert_same(first, second):
    assert first.classes == second.classes
    assert first.fingerprint == second.fingerprint
    for field in ("labels", "train", "validation", "test", "pixels"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
