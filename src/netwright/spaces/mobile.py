"""A stack of MBConv blocks as immutable data, and its cost by arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Activation = Literal["relu", "hardswish", "silu"]
Gate = Literal["hardsigmoid", "sigmoid"]


class Cost(NamedTuple):
    """Multiply-adds of convolutions and linear layers for one image, and trainable parameters."""

    madds: int
    params: int


@dataclass(frozen=True)
class Block:
    """1×1 expansion, depthwise convolution, optional squeeze-excite, 1×1 projection."""

    width: int  # output channels
    hidden: int  # channels of the depthwise convolution
    kernel: int
    stride: int = 1
    squeeze: int = 0  # hidden channels of squeeze-excite; 0 for none
    activation: Activation = "relu"
    expands: bool = True  # False: the depthwise convolution reads the input directly
    residual: bool = False
    origin: int = 0  # which block of the same stage of a parent supplies its weights


@dataclass(frozen=True)
class MobileArchitecture:
    """Stem, stages of blocks, 1×1 head convolution, pooling, one hidden layer, classifier."""

    resolution: int
    classes: int
    stem: int
    stages: tuple[tuple[Block, ...], ...]
    head: int
    hidden: int  # units between the pooling and the classifier; 0 for none
    hidden_bias: bool = True
    activation: Activation = "hardswish"  # of the stem and the head
    gate: Gate = "hardsigmoid"
    channels: int = 3

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """Each block in order, after its number of input channels."""
        inputs = self.stem
        for stage in self.stages:
            for block in stage:
                yield inputs, block
                inputs = block.width

    def cost(self) -> Cost:
        size = -(-self.resolution // 2)
        weights = self.channels * 9 * self.stem
        madds, params = weights * size**2, weights + 2 * self.stem
        for inputs, block in self.blocks():
            if block.expands:
                madds += inputs * block.hidden * size**2
                params += (inputs + 2) * block.hidden
            size = -(-size // block.stride)
            weights = block.hidden * (block.kernel**2 + block.width)
            madds += weights * size**2
            params += weights + 2 * (block.hidden + block.width)
            if block.squeeze:
                madds += 2 * block.hidden * block.squeeze
                params += 2 * block.hidden * block.squeeze + block.hidden + block.squeeze
        weights = self.stages[-1][-1].width * self.head
        linear = self.head * self.hidden + (self.hidden or self.head) * self.classes
        biases = 2 * self.head + self.hidden * self.hidden_bias + self.classes
        return Cost(madds + weights * size**2 + linear, params + weights + linear + biases)


def round_channels(channels: float) -> int:
    """MobileNet's rule: the nearest multiple of 8, but never more than 10% below."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded
