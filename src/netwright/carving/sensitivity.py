"""How much an error inside a parent changes its pooled features, to first order.

The gradient is taken along a random direction for each image. On average, the square of an error's inner
product with it is the squared change in the features, so one backward pass prices every cut.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from netwright.networks.mobile import MobileNet, pool
from netwright.networks.regression import RIDGE, rows

CHUNK_PIXELS = 400_000  # of the images whose maps are held at one time
DAMPING = 0.02  # of the mean sensitivity, which every direction gets in addition

Place = tuple[str, int]  # "gates", "hidden" or "output", and the number of the block


def _chunks(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(max(1, CHUNK_PIXELS // images.shape[-1] ** 2))


def _maps(parent: MobileNet, images: Tensor) -> tuple[dict[Place, Tensor], Tensor]:
    """What each block computes, and the pooled features."""
    maps, features = {}, parent.stem(parent.standardise(images)).requires_grad_(torch.is_grad_enabled())
    for number, block in enumerate(parent.block_list()):
        hidden = block.filtered(features)
        if block.excite:
            maps["gates", number] = gates = block.excite.gates(hidden)
            hidden = hidden * gates
        features = block.projected(hidden, features)
        maps["hidden", number], maps["output", number] = hidden, features
    return maps, pool(parent.head(features))


def _with_gradients(parent: MobileNet, images: Tensor) -> Iterator[tuple[Place, Tensor, Tensor]]:
    generator = torch.Generator().manual_seed(0)
    for chunk in _chunks(images):
        with torch.enable_grad():
            maps, pooled = _maps(parent, chunk)
        directions = torch.randn(pooled.shape, generator=generator).to(pooled)
        gradients = torch.autograd.grad(pooled, list(maps.values()), directions)
        yield from zip(maps, map(Tensor.detach, maps.values()), gradients, strict=True)


def _factor(moments: Tensor, ridge: float) -> Tensor:
    moments = moments.double()
    moments.diagonal().add_(ridge * moments.diagonal().mean() + 1e-8)
    return torch.linalg.cholesky(moments).float()


def output_weights(parent: MobileNet, images: Tensor) -> list[Tensor]:
    """For each block of a folded parent, a matrix that scales an error in its output by its effect."""
    moments: dict[int, Tensor] = {}
    for (kind, number), _, gradient in _with_gradients(parent, images):
        if kind == "output":
            moments[number] = moments.get(number, 0) + rows(gradient).T @ rows(gradient)
    return [_factor(each, DAMPING).T for each in moments.values()]


@torch.no_grad()
def cut_errors(parent: MobileNet, images: Tensor) -> dict[Place, list[float]]:
    """At each place of a folded parent, the error if only the first 0, 1, 2, ... channels are kept.

    The others are replaced by their linear regression on those, as in carving.
    """
    moments: dict[Place, Tensor] = {}
    for chunk in _chunks(images):
        for place, each in _maps(parent, chunk)[0].items():
            # In fp32, rounding would give a constant map a negative variance.
            padded = functional.pad(rows(each), (1, 0), value=1).double()
            moments[place] = moments.get(place, 0) + padded.T @ padded
    means = {place: each[0, 1:] / each[0, 0] for place, each in moments.items()}
    factors = {
        place: _factor(moments[place][1:, 1:] / moments[place][0, 0] - mean.outer(mean), RIDGE)
        for place, mean in means.items()
    }
    errors: dict[Place, Tensor] = {}
    for place, each, gradient in _with_gradients(parent, images):
        # The Cholesky factor splits a map into what each channel adds to those before it.
        factor, centred = factors[place], rows(each) - means[place].float()
        added = torch.linalg.solve_triangular(factor.T, centred, upper=True, left=False)
        effects = (added * (rows(gradient) @ factor)).unflatten(0, (len(each), -1)).sum(1)
        errors[place] = errors.get(place, 0) + effects.flip(1).cumsum(1).flip(1).square().sum(0)
    return {place: [*(each / len(images)).tolist(), 0.0] for place, each in errors.items()}
