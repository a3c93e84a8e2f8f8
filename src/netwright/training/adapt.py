"""Point a pretrained network at the user's classes."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from netwright.networks.mobile import MobileNet, channels_last, fold_in_place
from netwright.networks.regression import refit
from netwright.networks.unfold import unfolded
from netwright.training.batches import Images, to_unit
from netwright.training.fixed import FixedLayers

PROBE_IMAGES, PROBE_IMAGES_PER_CLASS, MOST_PROBE_IMAGES = 512, 10, 10_000
STATISTICS_PIXELS = 3_000_000  # of the images behind the channel order and new batch norms


def some_images(images: Images, resolution: int) -> Tensor:
    """Enough of them for the statistics of each channel."""
    return to_unit(next(images.centred(resolution, STATISTICS_PIXELS // resolution**2 + 2)))


def probe(features: Tensor, labels: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    """The weight and bias of a linear classifier, by ridge regression."""
    targets = features.new_zeros(len(labels), classes).scatter_(1, labels[:, None], math.log(10 * classes))
    return refit(features, targets, None)


def with_new_classifier(
    source: MobileNet, classes: int, resolution: int, train: Images, seed: int
) -> MobileNet:
    """A copy to fine-tune. It starts as a probe, so that the first gradients do not wreck good features.

    Its batch norms have the statistics of `train`, so that training starts from the function that was probed,
    and its filters have one length, so that one learning rate suits them all.
    """
    model = probed(source, classes, resolution, train, seed)
    return unfolded(model, some_images(train.sample(PROBE_IMAGES, seed), resolution))


@torch.no_grad()
def probed(source: MobileNet, classes: int, resolution: int, train: Images, seed: int) -> MobileNet:
    """A folded copy with a probe as its classifier, unless its own is better, as on its pretraining data."""
    model = MobileNet(replace(source.architecture, classes=classes, resolution=resolution))
    kept = {name: each for name, each in source.state_dict().items() if not name.startswith("classifier")}
    model.load_state_dict(kept, strict=False)
    channels_last(model.eval(), train.device)
    sample = train.sample(
        max(PROBE_IMAGES, classes, min(MOST_PROBE_IMAGES, PROBE_IMAGES_PER_CLASS * classes)), seed
    )
    pooled, _ = FixedLayers(fold_in_place(model)).answer(map(to_unit, sample.centred(resolution)))
    features, labels = model.embed(pooled), sample.labels
    weight, bias = probe(features, labels, classes)
    if classes == source.architecture.classes:
        own = [each.to(train.device) for each in source.classifier.parameters()]
        half = len(sample) // 2  # the classes take turns, so both halves have them all
        with_own, with_probe = (
            (functional.linear(features[half:], *layer).argmax(1) == labels[half:]).sum()
            for layer in (own, probe(features[:half], labels[:half], classes))
        )
        if with_own > with_probe:
            weight, bias = own
    model.classifier.weight.copy_(weight)
    model.classifier.bias.copy_(bias)
    return model
