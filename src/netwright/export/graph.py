"""The graph that exporting an architecture would give, built in milliseconds and without torch."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from netwright.architectures.operations import Lowered, Operation
from netwright.export.nodes import Nodes
from netwright.export.session import INPUT_NAME

_OPERATORS = {"relu": "Relu", "hardswish": "HardSwish", "sigmoid": "Sigmoid"}


class _Builder(Nodes):
    def __init__(self, weights: Iterable[np.ndarray]) -> None:
        super().__init__()
        self.given = iter(weights)

    def weights(self, *shape: int) -> str:
        if (values := next(self.given, None)) is None:
            # Averages keep the activations ordinary numbers: denormal ones would be slow.
            values = np.full(shape, 1 / math.prod(shape[1:]), np.float32)
        return self.tensor(values)

    def activate(self, name: str | None, source: str) -> str:
        if name is None:
            return source
        if name == "silu":
            return self.node("Mul", source, self.node("Sigmoid", source))
        if name == "hardsigmoid":
            return self.node("HardSigmoid", source, alpha=1 / 6)
        return self.node(_OPERATORS[name], source)

    def reshape(self, source: str, *shape: int) -> str:
        return self.node("Reshape", source, self.tensor(np.array([-1, *shape], np.int64)))

    def mix(self, each: Operation, sources: list[str], channels: list[int]) -> str:
        width, blocks = each.outputs // each.groups, list[str]()
        for source, count in zip(sources, channels, strict=True):
            self.node("Split", self.reshape(source, count // width, width * each.side, each.side), axis=1)
            self.nodes[-1].output.extend(f"node{len(self.nodes)}.{n}" for n in range(1, count // width))
            blocks += self.nodes[-1].output
        read = self.node("Concat", *(blocks[link] for link in each.links), axis=1)
        weights = self.weights(each.groups, len(each.links) // each.groups, 1, 1)
        return self.reshape(
            self.node("Conv", read, weights, group=each.groups), each.outputs, *[each.side] * 2
        )

    def operate(self, each: Operation, sources: list[str], channels: list[int]) -> str:
        source, shape = sources[0], (each.outputs, each.inputs // each.groups)
        match each.kind:
            case "standardise":
                centred = self.node("Sub", source, self.weights(1, each.inputs, 1, 1))
                return self.node("Div", centred, self.weights(1, each.inputs, 1, 1))
            case "linear":
                return self.node("Gemm", source, self.weights(*shape), self.weights(each.outputs), transB=1)
            case "pool":
                return self.node("Flatten", self.node("GlobalAveragePool", source))
            case "multiply":
                return self.node("Mul", source, self.reshape(sources[1], each.outputs, 1, 1))
            case "add":
                return self.node("Add", *sources)
            case "mix":
                return self.mix(each, sources, channels)
        weights = self.weights(*shape, each.kernel, each.kernel), self.weights(each.outputs)
        window = {"strides": [each.stride] * 2, "pads": [each.kernel // 2] * 4}
        return self.node("Conv", source, *weights, group=each.groups, **window)


def onnx_graph(operations: Sequence[Operation], weights: Iterable[np.ndarray]) -> bytes:
    """A serialised model. `weights` are the pixels' mean and deviation, then each weight and bias."""
    build = _Builder(weights)
    names, channels = [INPUT_NAME], [operations[0].inputs, *(each.outputs for each in operations)]
    for each in operations:
        output = build.operate(
            each, [names[at] for at in each.sources], [channels[at] for at in each.sources]
        )
        names.append(build.activate(each.activation, output))
    classes = channels[-1] if operations[-1].kind == "linear" else None
    return build.model(channels[0], operations[0].side, classes).SerializeToString()


def timing_graph(architecture: Lowered) -> bytes:
    """With constants for weights, since speed does not depend on them."""
    return onnx_graph(architecture.operations(), ())
