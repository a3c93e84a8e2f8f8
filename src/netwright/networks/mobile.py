"""The one MBConv block, and the plain network that an architecture describes."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.architectures.mobile import Activation, Block, Gate, MobileArchitecture
from netwright.networks.checkpoints import IMAGENET_DEVIATION, IMAGENET_MEAN
from netwright.networks.kernels import native
from netwright.networks.kernels.depthwise import Convolution
from netwright.networks.kernels.norm import BatchNorm

ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "relu": functional.relu,
    "hardswish": functional.hardswish,
    "silu": functional.silu,
}
GATES: dict[str, Callable[[Tensor], Tensor]] = {
    "hardsigmoid": functional.hardsigmoid,
    "sigmoid": torch.sigmoid,
}


def activate(name: Activation | None, features: Tensor) -> Tensor:
    """Overwrites its argument, unless autograd would have to copy it first."""
    if name is None:
        return features
    return ACTIVATIONS[name](features, inplace=name == "relu" or not features.requires_grad)


def _is_cpu_inference(*tensors: Tensor) -> bool:
    """Where faster forms may stand in for plain ones. An exported graph holds the plain ones."""
    if torch.jit.is_tracing() or torch.compiler.is_compiling() or not tensors[0].is_cpu:
        return False
    return not (torch.is_grad_enabled() and any(each.requires_grad for each in tensors))


def activated_convolution(
    conv: nn.Conv2d, features: Tensor, weight: Tensor, bias: Tensor | None, activation: Activation | None
) -> Tensor:
    """`conv` with these weights, then the activation: one pass over memory where oneDNN can fuse them."""
    if _is_cpu_inference(features, weight) and native.can_fuse(features.dtype):
        return native.fused_convolution(conv, features, weight, bias, activation)
    return activate(activation, native.convolution(conv, features, weight, bias))


class Standardise(nn.Module):
    """From pixels in 0..1 to what the first convolution expects."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        mean, deviation = IMAGENET_MEAN, IMAGENET_DEVIATION
        for name, values, other in (("mean", mean, 0.5), ("deviation", deviation, 0.25)):
            statistic = torch.tensor(values if channels == len(values) else [other] * channels)
            self.register_buffer(name, statistic.view(1, -1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        mean, deviation = self.mean, self.deviation
        if _is_cpu_inference(images):
            # In channels_last, whole rows are vectorised and single pixels are not: ten times as fast.
            mean, deviation = (
                each.expand(-1, -1, 1, images.shape[-1]).contiguous(memory_format=torch.channels_last)
                for each in (mean, deviation)
            )
        return (images - mean).div_(deviation)


class ConvNorm(nn.Module):
    """Convolution, batch norm, activation. Once folded, the convolution does the norm's work."""

    def __init__(self, conv: Convolution, activation: Activation | None = None) -> None:
        super().__init__()
        self.conv = conv
        self.norm: nn.BatchNorm2d | None = BatchNorm(conv.out_channels)
        self.activation = activation

    def forward(self, features: Tensor) -> Tensor:
        if self.norm is None:
            return activated_convolution(
                self.conv, features, self.conv.weight, self.conv.bias, self.activation
            )
        return activate(self.activation, self.norm(self.conv(features)))

    def fold(self) -> None:
        if self.norm is not None:
            self.conv = nn.utils.fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
            self.norm = None


class SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeeze: int, activation: Activation, gate: Gate) -> None:
        super().__init__()
        self.reduce = nn.Linear(channels, squeeze)
        self.expand = nn.Linear(squeeze, channels)
        self.activation: Activation = "silu" if activation == "silu" else "relu"
        self.gate = gate

    def squeezed(self, pooled: Tensor) -> Tensor:
        return activate(self.activation, self.reduce(pooled))

    def gates(self, features: Tensor) -> Tensor:
        gates = GATES[self.gate](self.expand(self.squeezed(pool(features))))
        # Indexing would be exported as Unsqueeze, on which OpenCV 4 crashes at batches above 1.
        return gates.reshape(-1, self.expand.out_features, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.gates(features)


class MBConv(nn.Module):
    def __init__(self, inputs: int, block: Block, gate: Gate) -> None:
        super().__init__()
        hidden, activation = block.hidden, block.activation
        self.expand = ConvNorm(Convolution(inputs, hidden), activation) if block.expands else None
        self.depthwise = ConvNorm(Convolution(hidden, hidden, block.kernel, block.stride, hidden), activation)
        self.excite = SqueezeExcite(hidden, block.squeeze, activation, gate) if block.squeeze else None
        self.project = ConvNorm(Convolution(hidden, block.width))
        self.residual, self.strided = block.residual, block.stride > 1

    def filtered(self, inputs: Tensor) -> Tensor:
        """The hidden channels, before squeeze-excite."""
        return self.depthwise(inputs if self.expand is None else self.expand(inputs))

    def excited(self, hidden: Tensor) -> Tensor:
        return hidden if self.excite is None else self.excite(hidden)

    def projected(self, hidden: Tensor, inputs: Tensor) -> Tensor:
        outputs = self.project(hidden)
        return outputs.add_(inputs) if self.residual else outputs

    def forward(self, inputs: Tensor) -> Tensor:
        return self.projected(self.excited(self.filtered(inputs)), inputs)


class MobileNet(nn.Module):
    """Takes float NCHW images in 0..1 and returns logits."""

    def __init__(self, architecture: MobileArchitecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.standardise = Standardise(shape.channels)
        self.stem = ConvNorm(Convolution(shape.channels, shape.stem, 3, 2), shape.activation)
        self.blocks = nn.Sequential(*(MBConv(inputs, block, shape.gate) for inputs, block in shape.blocks()))
        self.head = ConvNorm(Convolution(shape.stages[-1][-1].width, shape.head), shape.activation)
        self.hidden = nn.Linear(shape.head, shape.hidden, bias=shape.hidden_bias) if shape.hidden else None
        self.classifier = nn.Linear(shape.hidden or shape.head, shape.classes)

    def block_list(self) -> list[MBConv]:
        return [block for block in self.blocks if isinstance(block, MBConv)]

    def pooled(self, images: Tensor) -> Tensor:
        return pool(self.head(self.blocks(self.stem(self.standardise(images)))))

    def embed(self, pooled: Tensor) -> Tensor:
        return pooled if self.hidden is None else activate(self.architecture.activation, self.hidden(pooled))

    def forward(self, images: Tensor) -> Tensor:
        return self.classifier(self.embed(self.pooled(images)))

    def folded_layers(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The weights and bias of each of the architecture's operations that has any, in their order."""
        layers = (each for each in folded(self).modules() if isinstance(each, nn.Conv2d | nn.Linear))
        return map(weights_and_bias, layers)


def weights_and_bias(
    layer: nn.Conv2d | nn.Linear, norm: nn.BatchNorm2d | None = None
) -> tuple[Tensor, Tensor]:
    """With `norm` folded in, which must be in evaluation mode."""
    layer = layer if norm is None else nn.utils.fuse_conv_bn_eval(layer, norm)  # type: ignore[type-var]
    return layer.weight, layer.weight.new_zeros(len(layer.weight)) if layer.bias is None else layer.bias


def pool(features: Tensor) -> Tensor:
    # Unlike `mean`, this keeps the gradient in channels_last, where batch norm is several times faster.
    return functional.avg_pool2d(features, tuple(features.shape[2:])).flatten(1)


def channels_last(model: nn.Module, device: torch.device | str = "cpu") -> None:
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def folded(model: MobileNet) -> MobileNet:
    """A copy for inference, with each batch norm folded into its convolution."""
    return fold_in_place(copy.deepcopy(model))


def fold_in_place(model: MobileNet) -> MobileNet:
    for layer in model.eval().requires_grad_(False).modules():
        if isinstance(layer, ConvNorm):
            layer.fold()
    return model


def folded_skeleton(architecture: MobileArchitecture) -> MobileNet:
    """A folded network whose weights and biases are yet to be set, by `set_weights`."""
    with torch.device("meta"):
        model = MobileNet(architecture)
    model.standardise = Standardise(architecture.channels)
    for layer in model.modules():
        if isinstance(layer, ConvNorm):
            layer.norm = None
    return model.eval()


def set_weights(layer: nn.Conv2d | nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight = nn.Parameter(weight, requires_grad=False)
    layer.bias = nn.Parameter(bias, requires_grad=False)
