"""The defaults that follow from the data and the budget. A run stores its plan, and resumes with it."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from netwright.data.dataset import Survey
from netwright.pipeline.limits import Limits
from netwright.spaces.carved import CarvedSpace
from netwright.spaces.mobile import MobileArchitecture

DEFAULT_MADDS = 30_000_000
SMALLEST_RESOLUTION, LARGEST_RESOLUTION = 32, 224
MOST_ENLARGEMENT = 7  # pretrained strides suit enlarged images, but only up to a point
TINY_SIDE = 64  # images up to this size are framed tightly, so nothing is cropped off them


@dataclass(frozen=True)
class Plan:
    side: int  # of the decoded images
    crop_fraction: float
    epochs: int  # of the final training, for the searched and the stock network alike
    resolutions: list[int] = field(default_factory=list)  # of the candidates
    parent_epochs: int = 0
    stock: dict[str, int] = field(default_factory=dict)  # name → resolution
    details: dict[str, Any] = field(default_factory=dict)  # the method's own


def crop_fraction(data: Survey) -> float:
    return 1.0 if data.native_side <= TINY_SIDE else 0.9


def decoded_side(data: Survey, resolution: int) -> int:
    """A multiple of 32, so that runs with similar budgets share the decoded images."""
    return 32 * math.ceil(resolution / crop_fraction(data) / 32)


def largest_resolution(data: Survey) -> int:
    return min(LARGEST_RESOLUTION, max(TINY_SIDE, MOST_ENLARGEMENT * data.native_side // 16 * 16))


def passes(data: Survey, gpu: bool) -> float:
    """Epochs that fine-tuning needs: the images seen grow with the square root of the images there are."""
    return (4 if gpu else 1) * 12 * math.sqrt(3600 / data.images)


def final_epochs(data: Survey, madds: int, gpu: bool) -> int:
    """A small network has more to recover after carving, and its epochs are cheap."""
    smallness = min(2.0, max(0.7, (DEFAULT_MADDS / madds) ** 0.4))
    return max(4, min(200 if gpu else 50, round(passes(data, gpu) * smallness)))


def parent_epochs(data: Survey, gpu: bool) -> int:
    return max(1, min(40 if gpu else 12, round(passes(data, gpu) / 3)))


def carving_resolutions(data: Survey, parent: MobileArchitecture, limits: Limits) -> list[int]:
    """Up to four resolutions around the one at which size and width are in balance for the budget."""

    def first_guess(resolution: int) -> MobileArchitecture:
        # Cost grows as resolution^3.6 when resolution and width are scaled together.
        space = CarvedSpace(parent, (resolution,))
        return space.decode(space.uniform(resolution, min(1.0, 0.48 * (resolution / 136) ** 1.3)))

    def fits(resolution: int) -> bool:
        space = CarvedSpace(parent, (resolution,))
        return limits.load(space.decode(space.extreme(largest=False))) <= 1

    # Resolution costs no parameters, so that limit has no say in it.
    timed = replace(limits, params=None)
    every = list(range(SMALLEST_RESOLUTION, largest_resolution(data) + 1, 16))
    centre = max((each for each in every if timed.load(first_guess(each)) <= 1), default=every[0])
    near = sorted(filter(fits, every), key=lambda each: abs(each - centre - 4))
    return sorted(each for each in near[:4] if 0.7 * centre <= each <= 1.5 * centre)
