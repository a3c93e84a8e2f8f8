"""Run a network on a batch, with its early layers on a few images at a time."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from netwright.networks.kernels.tiling import apply_chunked
from netwright.networks.mobile import ConvNorm, MBConv, MobileNet, pool

BATCH = 64  # images that go through the late layers together


def growth(layer: nn.Module | None) -> float:
    """How much larger a layer's widest activation is than its input."""
    if isinstance(layer, MBConv):
        return growth(layer.expand)
    if isinstance(layer, ConvNorm):
        return layer.conv.out_channels / layer.conv.in_channels / layer.conv.stride[0] ** 2
    return 1


def run_layers(layers: Sequence[nn.Module], inputs: Tensor) -> Tensor:
    """Early layers run on a few images at a time, and late ones, whose maps are small, on many."""
    if not layers:
        return inputs
    # Each chunk goes on to the next halving of the maps, while it is still in the cache.
    strided = (at for at, layer in enumerate(layers) if isinstance(layer, MBConv) and layer.strided)
    count = next(strided, len(layers) - 1) + 1
    widest = max(growth(layer) for layer in layers[:count])
    return run_layers(layers[count:], apply_chunked(nn.Sequential(*layers[:count]), inputs, widest))


@torch.no_grad()
def run_network(model: MobileNet, batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Pooled features and logits, in fp32, for batches of images in 0..1."""
    layers, dtype = [model.standardise, model.stem, *model.blocks, model.head], model.classifier.weight.dtype
    pooled = torch.cat([pool(run_layers(layers, images.to(dtype))) for images in batches])
    return pooled.float(), model.classifier(model.embed(pooled)).float()
