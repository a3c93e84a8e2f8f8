"""A convolution that trains quickly on the CPU when it is depthwise and its kernel is large."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.networks.kernels.tiling import chunked

_STRIP = 3  # the widest kernel that oneDNN has a fast depthwise weight gradient for


def _gradient(of: int, output: Tensor, inputs: Tensor, weight: Tensor, stride: int, padding: int) -> Tensor:
    """The gradient of the inputs (`of` = 0) or the weight (1), given the output's."""
    wanted = [of == 0, of == 1, False]
    return torch.ops.aten.convolution_backward(
        output, inputs, weight, None, [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], len(weight), wanted
    )[of]


class _StripGradient(torch.autograd.Function):
    """The ordinary convolution, with its weight gradient assembled from k×3 strips."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(inputs, weight)
        context.stride = stride
        return functional.conv2d(inputs, weight, None, stride, weight.shape[-1] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, output: Tensor) -> tuple[Tensor | None, Tensor, None]:
        inputs, weight = context.saved_tensors
        stride, kernel = context.stride, weight.shape[-1]
        padding = kernel // 2
        output = output.contiguous(memory_format=torch.channels_last)
        span = (output.shape[-1] - 1) * stride + _STRIP
        strip = weight[..., :_STRIP].contiguous()
        of_weight, pieces = torch.empty_like(weight), chunked(inputs, 4)  # with copy and gradient
        pairs = list(zip(pieces, output.split(len(pieces[0])), strict=True))
        for left in range(0, kernel - 2, _STRIP - 1):
            margins = padding - left, left + span - padding - inputs.shape[-1], padding, padding
            of_weight[..., left : left + _STRIP] = sum(
                _gradient(1, part, functional.pad(piece, margins), strip, stride, 0) for piece, part in pairs
            )
        of_inputs = None
        if context.needs_input_grad[0]:
            of_inputs = _gradient(0, output, inputs, weight, stride, padding)
        return of_inputs, of_weight, None


def convolve(inputs: Tensor, weight: Tensor, bias: Tensor | None, stride: int, groups: int) -> Tensor:
    """A square convolution with half its kernel as padding."""
    trains = weight.requires_grad and torch.is_grad_enabled()
    if trains and groups == len(weight) == inputs.shape[1] and bias is None and inputs.is_cpu:
        if (idle := weight.shape[-1] // 2 + 1 - max(inputs.shape[2:])) > 0:  # taps that see only padding
            weight = weight[..., idle:-idle, idle:-idle]
        # oneDNN's fast weight gradient also wants a map that is no smaller than the kernel.
        if weight.shape[-1] > min(_STRIP, inputs.shape[-1]):
            return _StripGradient.apply(inputs, weight, stride)
    return functional.conv2d(inputs, weight, bias, stride, weight.shape[-1] // 2, 1, groups)


class Convolution(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)

    def forward(self, inputs: Tensor) -> Tensor:
        if not self.training:
            return super().forward(inputs)
        return convolve(inputs, self.weight, self.bias, self.stride[0], self.groups)
