"""The steps by which a network runs wholly in int8, in operators that TFLite Micro and Ethos-U have.

Each channel has a scale of its own, which only weights can undo. So a curved activation becomes the
product of its input and a gate, and the gate is made by a 1×1 depthwise convolution.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from netwright.architectures.operations import CACHED_SEGMENTS, Lowered, Operation, Segment, chained

GATE_OF = {"hardswish": "hardsigmoid", "silu": "sigmoid"}
WEIGHTED = ("convolution", "depthwise", "gate")
SCALED = ("view", "mean", "multiply")  # whatever else a step with weights reads has a scale of 1

Kind = Literal[
    "view",
    "frame",
    "pad",
    "convolution",
    "depthwise",
    "gate",
    "logistic",
    "multiply",
    "add",
    "mean",
    "join",
    "reshape",
]


class Step(NamedTuple):
    kind: Kind
    sources: tuple[int, ...]  # 0 is the input of the list, and n the output of its nth step
    shape: tuple[int, int, int]  # of the output: height, width, channels
    reads: int = 1  # input channels for each output channel
    kernel: int = 1
    stride: int = 1
    activation: str | None = None  # that follows; "relu" and "hardsigmoid" are part of the step itself
    margins: tuple[int, int] = (0, 0)  # of zeros or of the mean colour, before and after each row and column
    axis: int = 0  # along which a frame is added: 2 for rows, and 3 for columns

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    @property
    def pads_itself(self) -> bool:
        return self.margins != (0, 0)

    @property
    def stored_kernel(self) -> int:
        """TFLite's padding never puts more before than after, but a row and a column of zero weights can."""
        return self.kernel + (self.margins[0] > self.margins[1])

    @property
    def weights(self) -> int:
        return self.shape[2] * self.reads * self.stored_kernel**2 * (self.kind in WEIGHTED)


class _Steps(list[Step]):
    def put(self, kind: Kind, sources: tuple[int, ...], shape: tuple[int, int, int], **details: Any) -> int:
        self.append(Step(kind, sources, shape, **details))
        return len(self)

    def convolve(self, each: Operation, source: int, is_stem: bool) -> int:
        before, side = each.kernel // 2, each.input_side
        margins = before, max(0, (each.side - 1) * each.stride + each.kernel - side - before)
        wider = side + sum(margins)
        if is_stem:  # its weights take over the normalisation, so its padding is the mean colour
            # Rows are laid flat meanwhile, or Ethos-U would widen each pixel to 16 channels.
            source = self.put("view", (source,), (1, side, side * each.inputs))
            source = self.put("frame", (source,), (1, wider, side * each.inputs), margins=margins, axis=2)
            source = self.put("frame", (source,), (1, wider, wider * each.inputs), margins=margins, axis=3)
            source = self.put("view", (source,), (wider, wider, each.inputs))
            margins = 0, 0
        elif margins[0] > margins[1] and (each.kind, each.kernel) != ("depthwise", 3):
            # The 3×3 ones read the largest maps, and a padded copy of those would double the memory.
            source, margins = self.put("pad", (source,), (wider, wider, each.inputs), margins=margins), (0, 0)
        return self.put(
            "depthwise" if each.kind == "depthwise" else "convolution",
            (source,),
            (each.side, each.side, each.outputs),
            reads=each.inputs // each.groups,
            kernel=each.kernel,
            stride=each.stride,
            activation=each.activation,
            margins=margins,
        )

    def activate(self) -> None:
        linear, shape, activation = len(self), self[-1].shape, self[-1].activation
        if activation in GATE_OF:
            self.put("gate", (linear,), shape, activation=GATE_OF[activation])
        if self[-1].activation == "sigmoid":
            self.put("logistic", (len(self),), shape)
        if activation in GATE_OF:
            self.put("multiply", (linear, len(self)), shape)


@lru_cache(CACHED_SEGMENTS)
def segment_steps(segment: Segment) -> list[Step]:
    steps, places, previous = _Steps(), [0], None
    for each in segment.operations:
        sources, shape = tuple(places[at] for at in each.sources), (each.side, each.side, each.outputs)
        if each.kind == "mix":  # a 1×1 convolution whose other weights are zero
            reads = sum(segment.shapes[at][0] for at in each.sources)
            if len(sources) > 1:
                sources = (steps.put("join", sources, (each.side, each.side, reads)),)
            steps.put("convolution", sources, shape, reads=reads, activation=each.activation)
        elif each.kind in ("pool", "multiply", "add"):
            steps.put("mean" if each.kind == "pool" else each.kind, sources, shape)
        elif each.kind != "standardise":
            steps.convolve(each, sources[0], is_stem=previous == "standardise")
            steps.activate()
        places.append(len(steps))
        previous = each.kind
    if previous == "linear":
        steps.put("reshape", (len(steps),), steps[-1].shape)
    return steps


def integer_steps(architecture: Lowered) -> list[Step]:
    return chained(map(segment_steps, architecture.segments()))


def input_shape(steps: Sequence[Step]) -> tuple[int, int]:
    """The side and the channels of the image, which the first step lays flat."""
    _, side, row = steps[0].shape
    return side, row // side
