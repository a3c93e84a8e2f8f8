"""Calls of torch's private and low-level interface. A new release of torch needs a check of this folder."""

import torch
from torch import Tensor, nn

_ONEDNN_NAMES = {None: "none", "relu": "relu", "hardswish": "hardswish", "silu": "swish"}

convolution_backward = torch.ops.aten.convolution_backward
relu_backward = torch.ops.aten.threshold_backward


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def channel_moments(features: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance. `var_mean` takes seven times as long."""
    return torch.batch_norm_update_stats(features, None, None, 0.0)


def can_fuse(dtype: torch.dtype) -> bool:
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def fused_convolution(
    conv: nn.Conv2d, features: Tensor, weight: Tensor, bias: Tensor | None, activation: str | None
) -> Tensor:
    """A convolution and its activation in one pass over memory, on the CPU and without gradients."""
    geometry = conv.padding, conv.stride, conv.dilation, conv.groups
    return torch.ops.mkldnn._convolution_pointwise(
        features, weight, bias, *geometry, _ONEDNN_NAMES[activation], [], ""
    )


def convolution(conv: nn.Conv2d, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """What `conv` would compute if it had these weights."""
    return conv._conv_forward(features, weight, bias)
