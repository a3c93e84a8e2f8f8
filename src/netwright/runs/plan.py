"""The defaults that follow from the data and the budget. A run stores its plan, and resumes with it."""

import math
from dataclasses import dataclass, field
from typing import Any

from netwright.data.dataset import Dataset, Survey

REFERENCE_MADDS = 30_000_000  # the budget that the epochs were chosen for
HASTE = 0.7  # the share of them that a CPU takes by default; the rest would buy about a point
BATCH_SIZE = 32
EARLY_STAGES = 3  # which may be frozen
SMALLEST_RESOLUTION, LARGEST_RESOLUTION, RESOLUTION_STEP = 32, 224, 16
MOST_ENLARGEMENT = 7  # pretrained strides suit enlarged images, but only up to a point
TINY_SIDE = 64  # images up to this size are framed tightly, so nothing is cropped off them


@dataclass(frozen=True)
class Plan:
    side: int  # of the decoded images
    epochs: int  # of the final training, for the searched and the stock network alike
    resolutions: list[int] = field(default_factory=list)  # of the candidates
    parent_epochs: int = 0
    parent_resolution: int = 0  # at which it is adapted and teaches, where that is above the candidates'
    stock: dict[str, int] = field(default_factory=dict)  # name → resolution
    details: dict[str, Any] = field(default_factory=dict)  # the method's own
    pretrained: bool = True  # whether the method reads pretrained weights
    crop_fraction: float | None = None  # of the short side that is shown; None shows the whole image
    levels: list[float] | None = None  # black and white, in images of more than 8 bits
    last_pass: bool = False  # whether final training ends with the validation images included
    continues: bool = False  # whether it reuses a run on fewer or other images
    # The share of the final training after which a student's early stages freeze; at 1, for the last pass.
    freezes_after: float | None = None
    for_gpu: bool | None = None  # whether batches and teachers suit a GPU; format 1 went by the device
    balanced: bool = False  # whether the objective is the mean recall, and not the accuracy


def centre_fraction(data: Survey) -> float:
    return 1.0 if data.native_side <= TINY_SIDE else 0.9


def decoded_side(resolution: float) -> int:
    """A multiple of 32, so that runs with similar budgets share the decoded images."""
    return 32 * math.ceil(resolution / 32)


def largest_resolution(data: Survey | Dataset) -> int:
    return min(LARGEST_RESOLUTION, max(TINY_SIDE, MOST_ENLARGEMENT * data.native_side // 16 * 16))


def passes(data: Survey, gpu: bool) -> float:
    """Epochs that fine-tuning needs: the images seen grow with the square root of the images there are."""
    return (4 if gpu else 1) * 10 * math.sqrt(3600 / data.images)


def final_epochs(data: Survey, madds: int, gpu: bool) -> int:
    """A small network has more to recover after carving, and its epochs are cheap."""
    smallness = min(2.0, max(0.7, (REFERENCE_MADDS / madds) ** 0.4))
    return max(4, min(200 if gpu else 50, round(passes(data, gpu) * smallness * (1 if gpu else HASTE))))


def parent_epochs(data: Survey, gpu: bool) -> int:
    return max(1, min(40 if gpu else 12, round(0.4 * passes(data, gpu))))


def frozen_stages(data: Survey | Dataset) -> int:
    """Of an uncut pretrained network on a CPU. Tiny images are unlike those that it was pretrained on."""
    return EARLY_STAGES - (data.native_side <= TINY_SIDE)


def freezes_after(data: Survey, gpu: bool) -> float | None:
    """A student's early stages first have to recover from the cut, and tiny images need them for longer."""
    return None if gpu else 0.3 if data.native_side > TINY_SIDE else 1


def batch_size(images: int, gpu: bool) -> int:
    """A GPU idles on small batches, so it takes larger ones where that leaves enough steps."""
    return min(256, max(BATCH_SIZE, 1 << (images // 300).bit_length())) if gpu else BATCH_SIZE
