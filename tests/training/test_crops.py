import numpy as np
import pytest
import torch

from netwright.training.batches import Augmentation, Images
from netwright.training.crops import resized, sampled

VIEWS = {"mirror": True, "flip": True, "turn": True}
AUGMENTATIONS = [
    Augmentation(**VIEWS),
    Augmentation(smallest_area=0.85, largest_area=1.6, stretch=0.3, **VIEWS),
    Augmentation(smallest_area=1, stretch=0, overhang=0.125),
]


def drawn(image, augmentation):
    images = Images(image[None], np.zeros(1, np.int64), np.arange(1), torch.device("cpu"), 1)
    return images.batch(torch.zeros(200, dtype=int), len(image), augmentation, 0)


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
@pytest.mark.parametrize("size", [48, 160])
def test_the_cpu_cuts_the_crops_that_a_gpu_does(augmentation, size):
    """Each pixel holds its own coordinates, so a difference is a distance in pixels."""
    batch = drawn(np.indices((128, 128), np.uint8).transpose(1, 2, 0).copy(), augmentation)
    difference = resized(batch.pixels, batch.crops, size) - sampled(batch.pixels, batch.crops, size)
    assert difference.abs().max() < 2 + 128 / size and difference.abs().mean() < 0.6


@pytest.mark.parametrize("augmentation", AUGMENTATIONS)
@pytest.mark.parametrize(("side", "channels"), [(4, 1), (5, 3), (32, 13)])
def test_every_pixel_of_a_crop_comes_from_its_image(augmentation, side, channels):
    colour = torch.arange(7, 7 + channels, dtype=torch.uint8)
    batch = drawn(colour.repeat(side, side, 1).numpy(), augmentation)
    assert (resized(batch.pixels, batch.crops, 4) == colour[:, None, None]).all()
