"""The graph that exporting an architecture would give, built in milliseconds and without torch.

It is for timing only: its weights are constants, since speed does not depend on them.
"""

import math

import numpy as np
import onnx
from onnx import helper

from netwright.architectures.mobile import Block, Gate, MobileArchitecture
from netwright.export.nodes import Nodes
from netwright.export.session import INPUT_NAME, OPSET, OUTPUT_NAME

_OPERATORS = {"relu": "Relu", "hardswish": "HardSwish", "sigmoid": "Sigmoid"}


class _Builder(Nodes):
    def weights(self, *shape: int) -> str:
        # Averages keep the activations ordinary numbers: denormal ones would be slow.
        return self.tensor(np.full(shape, 1 / math.prod(shape[1:]), np.float32))

    def activate(self, name: str, source: str) -> str:
        if name == "silu":
            return self.node("Mul", source, self.node("Sigmoid", source))
        if name == "hardsigmoid":
            return self.node("HardSigmoid", source, alpha=1 / 6)
        return self.node(_OPERATORS[name], source)

    def convolve(
        self, source: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
    ) -> str:
        weights = self.weights(outputs, inputs // groups, kernel, kernel), self.weights(outputs)
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        return self.node("Conv", source, *weights, group=groups, **window)

    def linear(self, source: str, inputs: int, outputs: int) -> str:
        return self.node("Gemm", source, self.weights(outputs, inputs), self.weights(outputs), transB=1)

    def pool(self, source: str) -> str:
        return self.node("Flatten", self.node("GlobalAveragePool", source))

    def block(self, source: str, inputs: int, block: Block, gate: Gate) -> str:
        hidden, features = block.hidden, source
        if block.expands:
            features = self.activate(block.activation, self.convolve(features, inputs, hidden))
        features = self.convolve(features, hidden, hidden, block.kernel, block.stride, hidden)
        features = self.activate(block.activation, features)
        if block.squeeze:
            gates = self.linear(self.pool(features), hidden, block.squeeze)
            gates = self.activate("silu" if block.activation == "silu" else "relu", gates)
            gates = self.activate(gate, self.linear(gates, block.squeeze, hidden))
            gates = self.node("Reshape", gates, self.tensor(np.array([-1, hidden, 1, 1], np.int64)))
            features = self.node("Mul", features, gates)
        features = self.convolve(features, hidden, block.width)
        return self.node("Add", features, source) if block.residual else features


def timing_graph(architecture: MobileArchitecture) -> bytes:
    """A serialised ONNX model with the operators and shapes of the exported network."""
    shape, build = architecture, _Builder()
    features = build.node("Sub", INPUT_NAME, build.weights(1, shape.channels, 1, 1))
    features = build.node("Div", features, build.weights(1, shape.channels, 1, 1))
    features = build.activate(shape.activation, build.convolve(features, shape.channels, shape.stem, 3, 2))
    for inputs, block in shape.blocks():
        features = build.block(features, inputs, block, shape.gate)
    features = build.convolve(features, shape.stages[-1][-1].width, shape.head)
    features = build.pool(build.activate(shape.activation, features))
    if shape.hidden:
        features = build.activate(shape.activation, build.linear(features, shape.head, shape.hidden))
    build.linear(features, shape.hidden or shape.head, shape.classes)
    build.nodes[-1].output[0] = OUTPUT_NAME
    sizes: list[str | int] = ["batch", shape.channels, shape.resolution, shape.resolution]
    images = helper.make_tensor_value_info(INPUT_NAME, onnx.TensorProto.FLOAT, sizes)
    logits = helper.make_tensor_value_info(OUTPUT_NAME, onnx.TensorProto.FLOAT, ["batch", shape.classes])
    graph = helper.make_graph(build.nodes, "timing", [images], [logits], build.tensors)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    return model.SerializeToString()
