"""Well-known datasets, by name or from their official files."""

import hashlib

import numpy as np

from netwright.data.arrays import Part, list_parts
from netwright.data.listing import UNSPLIT, Listing

NAMES = ("digits",)


def list_named(name: str) -> Listing:
    from sklearn.datasets import load_digits  # a second to import

    digits = load_digits()
    pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    stamp = hashlib.sha256(pixels.data).hexdigest()
    return list_parts("digits", "digits", stamp, [Part("", UNSPLIT, digits.target, pixels.__getitem__)])
