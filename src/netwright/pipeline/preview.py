"""What a pretrained network tells about the images before any training: their groups, and their framing."""

import math
import zlib

import numpy as np
import torch

from netwright.architectures.parents import SMALL
from netwright.data.dataset import Divided, Survey
from netwright.data.likeness import FEATURE_SIDE, Embedder
from netwright.errors import NetwrightError
from netwright.networks.mobile import folded
from netwright.networks.weights import load_pretrained
from netwright.training.adapt import probe
from netwright.training.batches import Images, to_unit
from netwright.training.calibration import calibrated_losses
from netwright.training.crops import resize
from netwright.training.fit import mean_and_error
from netwright.training.fixed import FixedLayers

PROBE_IMAGES, JUDGING_IMAGES = 1024, 768
LEAST_GAIN = 0.02  # in log loss
DOUBT = 2.0  # standard errors by which the centre must be ahead, and no class may be behind


def pretrained_embedder(data: Survey, weights: str | None = None) -> Embedder | None:
    """MobileNetV3-Small, or else the user's `weights`. None if neither can be had."""
    if data.channels != 3:
        return None
    for source in filter(None, (SMALL.name, weights)):
        try:
            model = folded(load_pretrained(source)[1])
            break
        except NetwrightError:
            continue
    else:
        return None
    layers = FixedLayers(model)

    def embed(pixels: np.ndarray) -> np.ndarray:
        images = to_unit(resize(torch.from_numpy(pixels).permute(0, 3, 1, 2), FEATURE_SIDE))
        return layers.answer([images])[0].numpy()

    identity = zlib.crc32(model.head.conv.weight.numpy().tobytes())
    return Embedder(f"features-{identity:x}", model.architecture.head, embed)


def centre_is_clearly_better(data: Divided, embedder: Embedder, crop_fraction: float, seed: int) -> bool:
    """Whether a linear probe on the centre has a clearly lower validation loss, at no class's expense."""
    classes, cpu = len(data.classes), torch.device("cpu")
    train, validation = (
        Images(np.empty(0, np.uint8), data.labels, rows, cpu, 1, balanced=True).sample(count, seed)
        for rows, count in ((data.train, PROBE_IMAGES), (data.validation, JUDGING_IMAGES))
    )

    def features(images: Images, framing: float | None) -> torch.Tensor:
        parts = (data.prepared(part.rows, FEATURE_SIDE, framing) for part in images.split(64))
        return torch.from_numpy(np.concatenate(list(map(embedder.embed, parts))))

    def losses(framing: float | None) -> torch.Tensor:
        weight, bias = probe(features(train, framing), train.labels, classes)
        logits = features(validation, framing) @ weight.T + bias
        return calibrated_losses(logits, validation)

    gains, labels = losses(None) - losses(crop_fraction), validation.labels
    gain, error = mean_and_error(gains, validation.weights)
    # By luck alone, the worst of many classes is about this many standard errors behind.
    luck = math.sqrt(2 * math.log(classes))
    most_harm = (luck + DOUBT) * gains.std(correction=0) * labels.bincount().sqrt()
    return gain > max(LEAST_GAIN, DOUBT * error) and bool((labels.bincount(gains) >= -most_harm).all())
