"""Stop training parts of a pretrained network that cost much of a step and have little to learn."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from netwright.networks.mobile import MobileNet
from netwright.training.fixed import FixedLayers


@contextmanager
def frozen_depthwise(model: nn.Module) -> Iterator[None]:
    """A CPU is slow at these filters' gradients, and their batch norms still learn."""
    layers = (each for each in model.modules() if isinstance(each, nn.Conv2d) and each.groups > 1)
    filters = nn.ParameterList(each.weight for each in layers).requires_grad_(False)
    try:
        yield
    finally:
        filters.requires_grad_(True)


@contextmanager
def frozen_stages(model: nn.Module, stages: int) -> Iterator[None]:
    """Within the block, the stem and the first `stages` run as one fixed copy, and get no gradients."""
    assert isinstance(model, MobileNet)
    count = sum(map(len, model.architecture.stages[:stages]))
    early = nn.ModuleList([model.stem, *model.block_list()[:count]]).requires_grad_(False)
    stand_ins = {model.standardise: FixedLayers(model, count)} | dict.fromkeys(early, nn.Identity())
    for layer, stand_in in stand_ins.items():
        vars(layer)["forward"] = stand_in
    try:
        yield
    finally:
        for layer in stand_ins:
            del vars(layer)["forward"]
        early.requires_grad_(True)
