"""Give a folded network its batch norms back, so that it can be trained."""

from functools import partial

import torch
from torch import Tensor, nn

from netwright.networks.kernels.native import channel_moments
from netwright.networks.mobile import ConvNorm, MobileNet, channels_last


def _match(length: Tensor, bias: Tensor, norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    """Make `norm` hold the statistics of its inputs, and yet compute `length` · inputs + `bias`."""
    mean, variance = channel_moments(inputs[0])
    norm.running_mean, norm.running_var = mean, variance
    norm.weight.copy_(length * (variance + norm.eps).sqrt())
    norm.bias.copy_(length * mean + bias)


@torch.no_grad()
def unfolded(source: MobileNet, images: Tensor) -> MobileNet:
    """The same function, with norms whose statistics are those of `images`."""
    model = MobileNet(source.architecture).eval()
    model.load_state_dict(source.state_dict(), strict=False)
    channels_last(model, images.device)
    hooks = []
    for name, layer in model.named_modules():
        if isinstance(layer, ConvNorm) and layer.norm is not None:
            # Under a norm, a filter's length only sets how fast Adam turns it, so all get length 1.
            length = layer.conv.weight.flatten(1).norm(dim=1).clamp(min=1e-6)
            layer.conv.weight.div_(length[:, None, None, None])
            bias = source.get_parameter(f"{name}.conv.bias")
            hooks.append(layer.norm.register_forward_pre_hook(partial(_match, length, bias)))
    model(images)
    for hook in hooks:
        hook.remove()
    return model
