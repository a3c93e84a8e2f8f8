"""Point a pretrained network at the user's classes."""

import math
from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional

from netwright.networks.chunks import run_network
from netwright.networks.mobile import ConvNorm, MobileNet, channels_last, folded
from netwright.networks.regression import refit
from netwright.training.batches import Images, to_unit
from netwright.training.fit import accuracy

PROBE_IMAGES, PROBE_IMAGES_PER_CLASS, MOST_PROBE_IMAGES = 512, 10, 10_000
FROZEN_STAGES = 3
KNOWN_ACCURACY = 0.25  # from which the classes must be the pretrained ones, in their order


@torch.no_grad()
def with_new_classifier(
    source: MobileNet, classes: int, resolution: int, train: Images, seed: int
) -> MobileNet:
    """A copy whose classifier is a linear probe, so that the first gradients do not wreck good features.

    On the data that it was pretrained on, it keeps its own classifier, which has seen far more images.
    """
    model = MobileNet(replace(source.architecture, classes=classes, resolution=resolution))
    kept = {name: each for name, each in source.state_dict().items() if not name.startswith("classifier")}
    model.load_state_dict(kept, strict=False)
    channels_last(model.eval(), train.device)
    sample = train.sample(
        max(PROBE_IMAGES, classes, min(MOST_PROBE_IMAGES, PROBE_IMAGES_PER_CLASS * classes)), seed
    )
    pooled, _ = run_network(folded(model), map(to_unit, sample.centred(resolution)))
    targets = pooled.new_zeros(len(sample), classes).scatter_(
        1, sample.labels[:, None], math.log(10 * classes)
    )
    weight, bias = refit(model.embed(pooled), targets, None)
    if classes == source.architecture.classes:
        own = [each.to(train.device) for each in source.classifier.parameters()]
        if accuracy(functional.linear(model.embed(pooled), *own), sample.labels) > KNOWN_ACCURACY:
            weight, bias = own
    model.classifier.weight.copy_(weight)
    model.classifier.bias.copy_(bias)
    return model


def freeze_early_stages(model: MobileNet) -> None:
    """They take over half of a training step, and edges and textures need little adapting."""
    count = sum(map(len, model.architecture.stages[:FROZEN_STAGES]))
    early = nn.ModuleList([model.stem, *model.block_list()[:count]])
    for layer in early.modules():
        if isinstance(layer, ConvNorm):
            layer.fold()
    early.requires_grad_(False)
