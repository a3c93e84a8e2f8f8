"""The primitive operations that an architecture lowers itself to. Every cost and file derives from them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

CACHED_SEGMENTS = 2**14  # the candidates of one search are made of fewer different blocks

Kind = Literal["standardise", "convolution", "depthwise", "linear", "mix", "pool", "multiply", "add"]


class Cost(NamedTuple):
    """Multiply-adds of convolutions and linear layers for one image, and trainable parameters."""

    madds: int
    params: int


class Operation(NamedTuple):
    """Maps are square, and a convolution pads each edge by half its kernel."""

    kind: Kind
    sources: tuple[int, ...]  # 0 is the input of the list, and n the output of its nth operation
    inputs: int  # channels
    input_side: int
    outputs: int
    side: int
    kernel: int = 1
    stride: int = 1
    groups: int = 1
    activation: str | None = None
    vectors: int = 0  # parameters for each output besides the weights: 1 for a bias, 2 for batch norm
    links: tuple[int, ...] = ()  # of a mix: the blocks of its sources that each of its groups sums, in turn

    @property
    def weights(self) -> int:
        if self.kind in ("convolution", "depthwise", "linear"):
            return self.inputs // self.groups * self.kernel**2 * self.outputs
        return len(self.links)

    @property
    def madds(self) -> int:
        """A link is one weight, and one multiply-add for each value of the block that it carries."""
        return self.weights * self.side**2 * (self.outputs // self.groups if self.links else 1)


class Segment:
    """Operations that read only each other and the previous segment's last output.

    Equal blocks share one segment, so whatever derives from a segment can be cached by its identity.
    """

    def __init__(self, channels: int, side: int) -> None:
        self.operations: list[Operation] = []
        self.shapes = [(channels, side)]

    @property
    def last(self) -> int:
        return len(self.operations)

    def append(self, kind: Kind, outputs: int = 0, sources: Sequence[int] = (), **details: Any) -> int:
        """By default an operation reads the last output, and keeps its number of channels."""
        sources = tuple(sources or [self.last])
        inputs, input_side = self.shapes[sources[0]]
        side = 1 if kind == "pool" else -(-input_side // details.get("stride", 1))
        if kind == "depthwise":
            details["groups"] = inputs
        self.shapes.append((outputs or inputs, side))
        self.operations.append(Operation(kind, sources, inputs, input_side, *self.shapes[-1], **details))
        return self.last

    @cached_property
    def cost(self) -> Cost:
        return Cost(
            sum(each.madds for each in self.operations),
            sum(each.weights + each.vectors * each.outputs for each in self.operations),
        )


def chained(parts: Iterable[Sequence[Any]]) -> list[Any]:
    """The lists of several segments as one, with their sources numbered throughout."""
    whole: list[Any] = []
    for part in parts:
        start = len(whole)
        whole += [each._replace(sources=tuple(start + source for source in each.sources)) for each in part]
    return whole


class Lowered:
    """What follows from an architecture's segments."""

    def segments(self) -> list[Segment]:
        raise NotImplementedError

    def operations(self) -> list[Operation]:
        return chained(segment.operations for segment in self.segments())

    def cost(self) -> Cost:
        return Cost(*map(sum, zip(*[segment.cost for segment in self.segments()], strict=True)))
