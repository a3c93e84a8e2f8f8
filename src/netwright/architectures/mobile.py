"""A stack of MBConv blocks as immutable data, and the operations that it comes to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from netwright.architectures.operations import CACHED_SEGMENTS, Lowered, Segment
from netwright.errors import NetwrightError

Activation = Literal["relu", "hardswish", "silu"]
Gate = Literal["hardsigmoid", "sigmoid"]
MOST_RESOLUTION, MOST_CHANNELS, MOST_BLOCKS = 1024, 8192, 200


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
class MobileArchitecture(Lowered):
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

    def check(self) -> None:
        """Refuse what cannot be built. Spaces only decode to valid ones, so this is for users' files."""

        def require(name: str, value: int, least: int, most: int) -> None:
            if not least <= value <= most:
                raise NetwrightError(f"{name} is {value}: give a number from {least} to {most}.")

        require("resolution", self.resolution, 4, MOST_RESOLUTION)
        require("classes", self.classes, 1, 1_000_000)
        require("hidden", self.hidden, 0, MOST_CHANNELS)
        for name in ("stem", "head", "channels"):
            require(name, getattr(self, name), 1, MOST_CHANNELS)
        require("the number of blocks", sum(map(len, self.stages)), 1, MOST_BLOCKS)
        require("the number of blocks in a stage", min(map(len, self.stages)), 1, MOST_BLOCKS)
        for number, (inputs, block) in enumerate(self.blocks()):
            for name, least, most in (
                ("width", 1, MOST_CHANNELS),
                ("hidden", 1, MOST_CHANNELS),
                ("squeeze", 0, MOST_CHANNELS),
                ("kernel", 1, 11),
                ("stride", 1, 2),
                ("origin", 0, MOST_BLOCKS),
            ):
                require(f"{name} of block {number}", getattr(block, name), least, most)
            for broken, cause in (
                (block.kernel % 2 == 0, "has an even kernel: give an odd one"),
                (not block.expands and block.hidden != inputs, f"does not expand: set hidden to {inputs}"),
                (
                    block.residual and (block.stride, block.width) != (1, inputs),
                    f"is residual: give it stride 1 and width {inputs}",
                ),
            ):
                if broken:
                    raise NetwrightError(f"Block {number} {cause}.")

    def segments(self) -> list[Segment]:
        parts = [_stem(self.channels, self.resolution, self.stem, self.activation)]
        for stage in self.stages:
            for block in stage:
                parts.append(_block(parts[-1].shapes[-1], block, self.gate))
        ending = self.head, self.hidden, self.hidden_bias, self.classes, self.activation
        return [*parts, _head(parts[-1].shapes[-1], *ending)]


@lru_cache(CACHED_SEGMENTS)
def _stem(channels: int, resolution: int, width: int, activation: Activation) -> Segment:
    segment = Segment(channels, resolution)
    segment.append("standardise")
    segment.append("convolution", width, kernel=3, stride=2, activation=activation, vectors=2)
    return segment


@lru_cache(CACHED_SEGMENTS)
def _block(shape: tuple[int, int], block: Block, gate: Gate) -> Segment:
    segment, activation = Segment(*shape), block.activation
    if block.expands:
        segment.append("convolution", block.hidden, activation=activation, vectors=2)
    filtered = segment.append(
        "depthwise", kernel=block.kernel, stride=block.stride, activation=activation, vectors=2
    )
    if block.squeeze:
        segment.append("pool")
        segment.append(
            "linear", block.squeeze, activation="silu" if activation == "silu" else "relu", vectors=1
        )
        gates = segment.append("linear", block.hidden, activation=gate, vectors=1)
        segment.append("multiply", sources=(filtered, gates))
    projected = segment.append("convolution", block.width, vectors=2)
    if block.residual:
        segment.append("add", sources=(projected, 0))
    return segment


@lru_cache(CACHED_SEGMENTS)
def _head(
    shape: tuple[int, int], width: int, hidden: int, hidden_bias: bool, classes: int, activation: Activation
) -> Segment:
    segment = Segment(*shape)
    segment.append("convolution", width, activation=activation, vectors=2)
    segment.append("pool")
    if hidden:
        segment.append("linear", hidden, activation=activation, vectors=int(hidden_bias))
    segment.append("linear", classes, vectors=1)
    return segment


def round_channels(channels: float) -> int:
    """MobileNet's rule: the nearest multiple of 8, but never more than 10% below."""
    rounded = max(8, int(channels + 4) // 8 * 8)
    return rounded + 8 if rounded < 0.9 * channels else rounded
