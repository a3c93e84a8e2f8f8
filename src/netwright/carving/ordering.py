"""Rearrange a parent, without changing what it computes, so that every prefix of channels is a good one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from netwright.carving.sensitivity import output_weights
from netwright.networks.inference import growth, run_layers
from netwright.networks.kernels.tiling import apply_chunked
from netwright.networks.mobile import MBConv, MobileNet, folded, pool
from netwright.networks.regression import covariance, importance_order, rows

MOST_ROWS = 20_000  # enough for the covariance of a thousand channels

Layer = nn.Conv2d | nn.Linear


def _sampled(features: Tensor) -> Tensor:
    every = rows(features)
    return every[torch.linspace(0, len(every) - 1, min(len(every), MOST_ROWS)).long()]


def _reorder(
    features: Tensor, makers: Sequence[Layer], readers: Sequence[Layer], worth: Tensor | None = None
) -> None:
    """Sort the channels between the layers by their use to the first reader, whose outputs `worth` scales."""
    weight = readers[0].weight.flatten(1)
    order = importance_order(features, weight if worth is None else worth @ weight)
    for layer in makers:
        for tensor in layer.parameters():
            tensor.copy_(tensor[order])
    for layer in readers:
        layer.weight.copy_(layer.weight[:, order])


def _order_block(block: MBConv, inputs: Tensor, stem: nn.Conv2d, worth: Tensor) -> None:
    """The hidden channels of a block that does not expand are the stem's."""
    if block.expand is None and block.residual:
        return
    hidden = apply_chunked(block.filtered, inputs, growth(block))
    makers: list[Layer] = [block.expand.conv if block.expand else stem, block.depthwise.conv]
    readers: list[Layer] = [block.project.conv]
    if excite := block.excite:
        _reorder(excite.squeezed(pool(hidden)), [excite.reduce], [excite.expand])
        hidden = excite(hidden)
        makers.append(excite.expand)
        readers.append(excite.reduce)
    _reorder(_sampled(hidden), makers, readers, worth)


def _rotate_stage(stage: Sequence[MBConv], outputs: Tensor, readers: Sequence[nn.Conv2d]) -> None:
    """Turn a stage's channels into principal components: nothing non-linear ever acts on them."""
    centre = outputs.mean(0)
    rotation = torch.linalg.eigh(covariance(outputs).double()).eigenvectors.flip(1).T.float()
    # Centred components can be dropped without shifting what the readers see.
    for position, block in enumerate(stage):
        weight, bias = block.project.conv.parameters()
        weight.copy_((rotation @ weight.flatten(1)).view_as(weight))
        bias.copy_(rotation @ (bias if position else bias - centre))
    for reader in readers:
        weight, bias = reader.parameters()
        bias.add_(weight.flatten(1) @ centre)
        weight.copy_((weight.flatten(1) @ rotation.T).view_as(weight))


@torch.no_grad()
def ordered(parent: MobileNet, images: Tensor) -> MobileNet:
    """A folded copy of `parent` with its channels sorted by their use on `images`."""
    source, model = folded(parent), folded(parent)
    features = run_layers([source.standardise, source.stem], images)
    blocks, worths = model.block_list(), output_weights(source, images)
    # What reads each block's input, and then what reads the last one's output.
    readers = [(block.expand or block.depthwise).conv for block in blocks] + [model.head.conv]
    rotations, start = [], 0
    for stage in model.architecture.stages:
        stop, outputs = start + len(stage), []
        for at in range(start, stop):
            _order_block(blocks[at], features, model.stem.conv, worths[at])
            features = run_layers([source.blocks[at]], features)
            outputs.append(_sampled(features))
        if not stage[0].residual:
            rotations.append((blocks[start:stop], torch.cat(outputs), readers[start + 1 : stop + 1]))
        start = stop
    features = model.head(features)
    pooled = pool(features)
    if model.hidden is not None:
        _reorder(model.embed(pooled), [model.hidden], [model.classifier])
    _reorder(pooled, [model.head.conv], [model.hidden or model.classifier])
    for rotation in rotations:
        _rotate_stage(*rotation)
    return model
