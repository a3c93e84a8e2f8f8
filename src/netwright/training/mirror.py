"""Whether mirrored images still show their classes."""

import math

from torch import nn
from torch.nn import functional

from netwright.training.batches import Images
from netwright.training.fit import predict

IMAGES = 384
MOST_HARM = 0.1  # in log loss; one pair of mirror-image classes among fifty does about this much


def mirroring_is_harmless(model: nn.Module, validation: Images, resolution: int) -> bool:
    """`model` must have been trained without mirroring. In doubt the answer is no, which costs little."""
    images = validation.sample(max(IMAGES, 4 * int(validation.labels.max())), 0)
    plain, mirrored = (
        functional.cross_entropy(
            predict(model, images, resolution, mirrored=each), images.labels, reduction="none"
        )
        for each in (False, True)
    )
    harm = mirrored - plain
    return len(harm) > 1 and float(harm.mean() + harm.std() / math.sqrt(len(harm))) < MOST_HARM
