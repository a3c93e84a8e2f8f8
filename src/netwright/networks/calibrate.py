"""Re-estimate batch norm as Once-for-All does, without ever holding a batch's widest activations.

Each batch is normalised with its own mean and biased variance, and the new running statistics are the
averages of those, weighted by the batches' sizes. A batch goes through one layer at a time, in pieces
that stay in the CPU's cache.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from netwright.networks.inference import growth
from netwright.networks.kernels import native
from netwright.networks.kernels.tiling import chunked
from netwright.networks.mobile import ConvNorm, MBConv, MobileNet, activate, activated_convolution
from netwright.networks.regression import rows


@dataclass(frozen=True)
class _Pass:
    """One batch on its way through the network."""

    share: float  # that this batch has of the images so far

    def record(self, layer: ConvNorm, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Average the statistics in, and return the scale and shift that normalise this batch."""
        norm = layer.norm
        assert norm is not None and norm.running_mean is not None and norm.running_var is not None
        norm.running_mean.lerp_(mean, self.share)
        norm.running_var.lerp_(variance, self.share)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        return scale, norm.bias - scale * mean

    def through(self, layer: ConvNorm, pieces: Iterable[Tensor]) -> Iterator[Tensor]:
        """Nothing comes out before every piece has gone in, and each is let go as it comes out."""
        waiting: deque[Tensor] = deque()
        conv, moments = layer.conv, []
        for piece in pieces:
            waiting.append(activated_convolution(conv, piece, conv.weight.to(piece.dtype), None, None))
            moments.append(native.channel_moments(waiting[-1]))
        means, variances = (torch.stack(each).to(conv.weight.dtype) for each in zip(*moments, strict=True))
        sizes = means.new_tensor([len(each) for each in waiting])
        shares = sizes / sizes.sum()
        mean = shares @ means
        scale, shift = self.record(layer, mean, shares @ (variances + (means - mean).square()))
        while waiting:
            piece = waiting.popleft()
            torch.addcmul(shift[:, None, None], piece, scale[:, None, None], out=piece)
            yield activate(layer.activation, piece)

    def pointwise(self, layer: ConvNorm, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """A 1×1 layer's folded weight and bias, from its narrow inputs alone: var(Wx) = W cov(x) Wᵀ."""
        weight, count = layer.conv.weight.flatten(1), inputs.numel() // inputs.shape[1]
        pieces = [rows(each) for each in chunked(inputs)]
        centre = pieces[0].mean(0, dtype=weight.dtype)  # near the mean, so that the sums lose no digits
        first, second = torch.zeros_like(centre), centre.new_zeros(len(centre), len(centre))
        for piece in pieces:
            centred = piece - centre
            first += centred.sum(0) / count
            second.addmm_(centred.T, centred, alpha=1 / count)
        variance = (weight @ (second - first.outer(first)) * weight).sum(1).clamp(min=0)
        scale, shift = self.record(layer, weight @ (centre + first), variance)
        return (layer.conv.weight * scale[:, None, None, None]).to(inputs.dtype), shift.to(inputs.dtype)

    def block(self, block: MBConv, inputs: Tensor) -> Tensor:
        pieces: Iterable[Tensor] = chunked(inputs, growth(block))
        if expand := block.expand:
            weight, bias = self.pointwise(expand, inputs)
            pieces = (
                activated_convolution(expand.conv, each, weight, bias, expand.activation) for each in pieces
            )
        hidden = map(block.excited, self.through(block.depthwise, pieces))
        outputs = torch.cat(list(self.through(block.project, hidden)))
        return outputs.add_(inputs) if block.residual else outputs


@torch.no_grad()
def calibrate(model: MobileNet, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics of `model` with those of batches of images in 0..1."""
    seen = 0
    for images in batches:
        seen += len(images)
        batch = _Pass(len(images) / seen)
        pieces = map(model.standardise, chunked(images, growth(model.stem)))
        features = torch.cat(list(batch.through(model.stem, pieces)))
        for block in model.blocks:
            assert isinstance(block, MBConv)
            features = batch.block(block, features)
        batch.pointwise(model.head, features)
