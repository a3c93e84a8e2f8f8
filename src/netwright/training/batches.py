"""From cached pixels to batches on the device, augmented a whole batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from netwright.metrics import image_weights
from netwright.training.crops import coordinates, resize, resized, sampled

RESIDENT_SHARE = 0.25  # of a GPU's free memory that one split may take; larger ones stream
# A class is drawn in proportion to its size to this power. At 0, a few rare images would be learnt by heart.
BALANCING_POWER = 0.25
_QUARTER_TURNS = torch.stack([torch.tensor([[0.0, -1], [1, 0]]).matrix_power(turns) for turns in range(4)])


@dataclass(frozen=True)
class Augmentation:
    smallest_area: float = 0.25  # of the image that a crop keeps
    largest_area: float = 1.0  # above 1, the image is shown smaller, with its edges drawn out
    stretch: float = 0.25  # largest |log| of a crop's aspect ratio
    overhang: float = 0.0  # share of the side by which a crop may leave the image
    mirror: bool = False  # left and right
    flip: bool = False  # top and bottom
    turn: bool = False  # by quarters
    cutout: float = 0.0  # side of a blanked square, as a share of the crop's


def to_unit(pixels: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    return pixels.to(dtype, copy=True, memory_format=torch.channels_last).div_(255)


@dataclass(frozen=True)
class Batch:
    """Images with their random crops, which can be rendered at any resolution."""

    pixels: Tensor  # uint8 (n, channels, side, side)
    labels: Tensor
    rows: Tensor  # in the dataset
    crops: Tensor  # (n, 2, 3), from output to source coordinates, both in -1..1
    holes: Tensor | None  # (n, 3): centre x, centre y and half side, in output coordinates
    resolution: int

    def images(self, resolution: int | None = None) -> Tensor:
        size = resolution or self.resolution
        images = (resized if self.pixels.is_cpu else sampled)(self.pixels, self.crops, size)
        if self.holes is not None:
            steps = coordinates(size, images.device)
            inside = (steps - self.holes[:, :2, None]).abs() < self.holes[:, 2:, None]
            images.masked_fill_(inside[:, :1, None, :] & inside[:, 1:, :, None], 128)
        return to_unit(images)

    def split(self, pieces: int) -> Iterator[Batch]:
        for rows in torch.arange(len(self.labels)).tensor_split(pieces):
            part = slice(int(rows[0]), int(rows[-1]) + 1)
            holes = None if self.holes is None else self.holes[part]
            yield Batch(
                self.pixels[part],
                self.labels[part],
                self.rows[part],
                self.crops[part],
                holes,
                self.resolution,
            )


class Images:
    """Some rows of a dataset, and how they are shown to a network."""

    def __init__(
        self,
        pixels: NDArray[np.uint8],
        labels: NDArray[np.int64],
        rows: NDArray[np.int64],
        device: torch.device,
        crop_fraction: float,
        balanced: bool = False,
    ) -> None:
        """`balanced` images count each class alike, in training and in scoring, whatever its size."""
        self._pixels, self._labels, self.rows = pixels, labels, rows
        self.device, self.crop_fraction, self.balanced = device, crop_fraction, balanced
        self.labels = torch.from_numpy(labels[rows]).to(device)
        self._resident: Tensor | None = None
        if device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            if len(rows) * pixels[0].nbytes < RESIDENT_SHARE * free:
                resident = torch.empty(
                    (len(rows), *pixels.shape[1:]), dtype=torch.uint8, device=device
                ).permute(0, 3, 1, 2)
                for positions in torch.arange(len(rows)).split(1024):
                    resident[positions] = self._take(positions)
                self._resident = resident

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[type[Images], tuple[object, ...]]:
        """Another machine gets these rows alone, and gets them on its CPU."""
        rows, pixels = np.arange(len(self)), np.asarray(self._pixels[self.rows])
        labels, device = self._labels[self.rows], torch.device("cpu")
        return Images, (pixels, labels, rows, device, self.crop_fraction, self.balanced)

    def _with(self, rows: NDArray[np.int64], device: torch.device) -> Images:
        return Images(self._pixels, self._labels, rows, device, self.crop_fraction, self.balanced)

    def with_rows(self, rows: NDArray[np.int64]) -> Images:
        return self._with(rows, self.device)

    def to(self, device: torch.device) -> Images:
        return self if device == self.device else self._with(self.rows, device)

    @cached_property
    def weights(self) -> Tensor:
        """Each image's share in a figure over all of them."""
        return torch.from_numpy(image_weights(self._labels[self.rows], self.balanced)).float().to(self.device)

    def epoch(self, seed: int) -> Tensor:
        """As many positions as there are images, in a random order. If balanced, rare classes' repeat."""
        generator = torch.Generator().manual_seed(seed)
        order = torch.randperm(len(self), generator=generator)
        if not self.balanced:
            return order
        # Systematic sampling: an image that is due 2.3 times comes two or three times.
        due = self.weights.cpu().double()[order] ** (1 - BALANCING_POWER)
        ends = (due.cumsum(0) * len(self) / due.sum() + torch.rand((), generator=generator)).long()
        drawn = order.repeat_interleave(ends.diff(prepend=ends.new_zeros(1)))
        return drawn[torch.randperm(len(drawn), generator=generator)]

    def sample(self, count: int, seed: int) -> Images:
        """At most `count` images in a random order, in which the classes take turns."""
        rows = np.random.default_rng(seed).permutation(self.rows)
        by_class = np.argsort(self._labels[rows], kind="stable")
        ordered = self._labels[rows][by_class]
        turns = np.empty_like(by_class)
        turns[by_class] = np.arange(len(rows)) - np.searchsorted(ordered, ordered)
        return self._with(rows[np.argsort(turns, kind="stable")[:count]], self.device)

    def split(self, size: int) -> list[Images]:
        return [self._with(self.rows[at : at + size], self.device) for at in range(0, len(self), size)]

    def _take(self, positions: Tensor) -> Tensor:
        if self._resident is not None:
            return self._resident[positions.to(self.device, non_blocking=True)]
        pixels = torch.from_numpy(np.asarray(self._pixels[self.rows[positions.numpy()]]))
        return pixels.to(self.device, non_blocking=True).permute(0, 3, 1, 2)

    def centred(self, resolution: int, batch_size: int = 64, part: slice = slice(None)) -> Iterator[Tensor]:
        """The images in order and without augmentation, as uint8 batches."""
        side = round(resolution / self.crop_fraction)
        keep = slice((side - resolution) // 2, (side - resolution) // 2 + resolution)
        for positions in torch.arange(len(self))[part].split(batch_size):
            pixels = resize(self._take(positions), side)[..., keep, keep]
            yield pixels.round().to(torch.uint8) if pixels.is_floating_point() else pixels

    def batch(self, positions: Tensor, resolution: int, augmentation: Augmentation, seed: int) -> Batch:
        draws = torch.rand(len(positions), 9, generator=torch.Generator().manual_seed(seed))
        smallest, largest = augmentation.smallest_area, augmentation.largest_area
        side = (largest - draws[:, :1] * (largest - smallest)).sqrt()
        aspect = ((draws[:, 1:2] - 0.5) * augmentation.stretch).exp()
        extents = (side * torch.cat([aspect, 1 / aspect], 1)).clamp(max=largest**0.5)
        centres = (2 * draws[:, 2:4] - 1) * ((1 - extents).abs() + 2 * augmentation.overhang)
        reflects = torch.tensor([augmentation.mirror, augmentation.flip]) & (draws[:, (4, 7)] < 0.5)
        axes = torch.where(reflects, -extents, extents).diag_embed()
        if augmentation.turn:
            axes = axes @ _QUARTER_TURNS[(4 * draws[:, 8]).long()]
        crops = torch.cat([axes, centres[..., None]], 2).to(self.device, non_blocking=True)
        holes = None
        if augmentation.cutout:
            holes = functional.pad(2 * draws[:, 5:7] - 1, (0, 1), value=augmentation.cutout)
            holes = holes.to(self.device, non_blocking=True)
        labels = self.labels[positions.to(self.device, non_blocking=True)]
        rows = torch.from_numpy(self.rows[positions.numpy()]).to(self.device, non_blocking=True)
        return Batch(self._take(positions), labels, rows, crops, holes, resolution)
