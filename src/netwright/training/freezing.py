"""Stop training a network's early stages. They take half of a step, and edges and textures settle early."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from netwright.networks.mobile import ConvNorm, MobileNet


@contextmanager
def frozen(model: nn.Module, stages: int) -> Iterator[None]:
    """Within the block, the stem and the first `stages` run as folded copies, and get no gradients."""
    assert isinstance(model, MobileNet)
    count = sum(map(len, model.architecture.stages[:stages]))
    early = nn.ModuleList([model.stem, *model.block_list()[:count]]).requires_grad_(False)
    layers = [layer for layer in early.modules() if isinstance(layer, ConvNorm)]
    for layer in layers:
        twin = copy.deepcopy(layer)
        twin.fold()
        vars(layer)["forward"] = twin.requires_grad_(False).forward
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]
        early.requires_grad_(True)
