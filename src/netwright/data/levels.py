"""One range for all of a dataset's images of more than 8 bits, so that they keep their contrast."""

import io

import numpy as np

from netwright.data import images
from netwright.data.decoding import spread_rows
from netwright.data.images import Levels, UnreadableImageError
from netwright.data.listing import Listing
from netwright.data.threads import in_threads

SAMPLE = 512
DEPTHS = (1, 8, 10, 12, 14, 16)  # the first is for floats in 0..1
STRAY_SHARE = 0.005  # of the images at either end, such as a blank frame, which must not set the range
MARGIN = 0.05  # of the range on either side, for images that were not in the sample


def find_levels(listing: Listing) -> Levels | None:
    """From training images spread over the listing. None where the upper 8 of 16 bits serve."""

    def extremes(row: int) -> tuple[float, float, bool] | None:
        """The last value is whether the image holds floats."""
        try:
            content = listing.read(row)
            if isinstance(content, bytes):
                with images.opened(io.BytesIO(content)) as image:
                    values = images.deep_values(image)
            else:
                values = None if content.dtype == np.uint8 else content
        except UnreadableImageError:
            return None
        return (
            None if values is None or not (ends := _extremes(values)) else (*ends, values.dtype.kind == "f")
        )

    sample = spread_rows(listing, SAMPLE)
    if not (found := list(filter(None, in_threads(extremes, sample)))):
        return None
    lows, highs, are_floats = np.sort(found, axis=0).T
    stray = int(STRAY_SHARE * len(found))
    low, high = float(lows[stray]), float(highs[-1 - stray])
    # Data that fills half of its bits keeps their whole range, as its 8-bit twin would. So do a few deep
    # images among 8-bit ones, which they should look like.
    top = next((2**bits - 1 for bits in DEPTHS if high <= 1.001 * (2**bits - 1)), 2**32 - 1)
    if low >= 0 and (high - low >= top / 2 or high == low or 2 * len(found) < len(sample)):
        # Without a range, each image of floats would be scaled by itself.
        return None if top == 65535 and not are_floats.any() else (0.0, float(top))
    margin = MARGIN * (high - low) or 1
    return low - margin, high + margin


def _extremes(values: np.ndarray) -> Levels | None:
    """Values that fill 2 × 2 pixels, which a sensor's dead and hot pixels do not."""
    corners = [values[row::2, column::2] for row in (0, 1) for column in (0, 1)]
    height, width = corners[-1].shape[:2]
    blocks = np.stack([each[:height, :width] for each in corners]) if height and width else values[None]
    lows, highs = (each[np.isfinite(each)] for each in (blocks.max(0), blocks.min(0)))
    return tuple(sorted((lows.min(), highs.max()))) if lows.size and highs.size else None
