"""Batch norm that trains quickly on the CPU with any number of channels.

torch's kernel vectorises over one position's channels, and its threads keep their sums side by side in
memory. With few channels, or a number that does not fill cache lines, it is up to twenty times slower.
So several positions are taken as one row of many channels, and their statistics are merged afterwards.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

LINE = 16  # channels in a cache line
FEWEST_VALUES = 1 << 17  # below which the extra calls cost more than they save


def _positions_in_a_row(features: Tensor) -> int:
    channels = features.shape[1]
    suits = channels % LINE == 0 and channels > 2 * LINE
    plain = (
        features.is_cpu
        and features.dtype.itemsize >= 4
        and features.is_contiguous(memory_format=torch.channels_last)
    )
    return (
        1
        if suits or not plain or features.numel() < FEWEST_VALUES
        else math.gcd(features.numel() // channels, LINE)
    )


def _wide(features: Tensor, positions: int) -> Tensor:
    return features.permute(0, 2, 3, 1).reshape(-1, positions * features.shape[1])


def _like(features: Tensor, wide: Tensor) -> Tensor:
    """Not a view as far as autograd knows, so that an activation may overwrite it."""
    return wide.as_strided(features.shape, features.stride()).detach()


def normalised(
    features: Tensor, tensors: tuple[Any, ...], momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The output, the mean and the inverse deviation. `tensors`: weight, bias, running mean and variance."""
    weight, bias, running_mean, running_variance = tensors
    if (positions := _positions_in_a_row(features)) == 1:
        return torch.native_batch_norm(
            features, weight, bias, running_mean, running_variance, True, momentum, eps
        )
    wide = _wide(features, positions)
    means, variances = (
        each.view(positions, -1) for each in torch.batch_norm_update_stats(wide, None, None, 0.0)
    )
    mean = means.mean(0)
    variance = (variances + (means - mean).square_()).mean(0)
    if running_mean is not None:
        count = positions * len(wide)
        # Through `data`, as torch does it: other passes may have saved these, and do not use them.
        running_mean.data.lerp_(mean, momentum)
        running_variance.data.lerp_(variance * (count / (count - 1)), momentum)
    inverse = (variance + eps).rsqrt_()
    scale = inverse if weight is None else inverse * weight
    shift = -mean * scale if bias is None else bias - mean * scale
    return (
        _like(features, torch.addcmul(shift.repeat(positions), wide, scale.repeat(positions))),
        mean,
        inverse,
    )


def gradients(
    of_output: Tensor, features: Tensor, weight: Tensor, mean: Tensor, inverse: Tensor
) -> tuple[Tensor, ...]:
    """Of the features, the weight and the bias."""

    def native(
        of_output: Tensor, features: Tensor, tensors: list[Tensor], of_features: bool
    ) -> tuple[Tensor, ...]:
        return torch.ops.aten.native_batch_norm_backward(
            of_output, features, tensors[0], None, None, *tensors[1:], True, 0.0, [of_features, True, True]
        )

    if (positions := _positions_in_a_row(features)) == 1:
        return native(
            of_output.contiguous(memory_format=torch.channels_last), features, [weight, mean, inverse], True
        )
    wide, of_wide = _wide(features, positions), _wide(of_output, positions)
    sums = native(of_wide, wide, [each.repeat(positions) for each in (weight, mean, inverse)], False)
    of_weight, of_bias = (each.view(positions, -1).sum(0) for each in sums[1:])
    count, scale = positions * len(wide), weight * inverse
    slope = scale * inverse * of_weight / -count
    shift = scale * of_bias / -count - slope * mean
    of_features = torch.addcmul(shift.repeat(positions), wide, slope.repeat(positions))
    return _like(features, of_features.addcmul_(of_wide, scale.repeat(positions))), of_weight, of_bias


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, momentum: float, eps: float, *tensors: Tensor) -> Tensor:
        output, *statistics = normalised(features, tensors, momentum, eps)
        context.save_for_backward(features, tensors[0], *statistics)
        return output

    @staticmethod
    @once_differentiable
    def backward(context: Any, of_output: Tensor) -> tuple[Tensor | None, ...]:
        of_features, of_weight, of_bias = gradients(of_output, *context.saved_tensors)
        return of_features, None, None, of_weight, of_bias, None, None


class BatchNorm(nn.BatchNorm2d):
    def tensors(self) -> tuple[Any, ...]:
        return self.weight, self.bias, self.running_mean, self.running_var

    def with_tensors(self, features: Tensor, tensors: tuple[Any, ...]) -> Tensor:
        """For some of the channels, given their share of `tensors()`."""
        (weight, bias, mean, variance), momentum = tensors, self.momentum or 0
        if self.training and self.affine and _positions_in_a_row(features) > 1:
            return _Normalise.apply(features, momentum, self.eps, *tensors)
        return functional.batch_norm(
            features, mean, variance, weight, bias, self.training, momentum, self.eps
        )

    def forward(self, features: Tensor) -> Tensor:
        if self.momentum is None:  # a plain average, as torch's `update_bn` asks for
            return super().forward(features)
        return self.with_tensors(features, self.tensors())
