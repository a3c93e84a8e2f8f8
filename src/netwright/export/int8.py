"""Static int8 quantisation that MobileNetV3 survives.

Integer kernels take one scale for a whole activation tensor, but MobileNetV3's channels differ widely in
range, and onnxruntime's own quantiser leaves it near chance (docs/deploying.md). So each
channel is first stretched to fill 0..255, and the neighbouring weights undo the stretch. The result is
ordinary QDQ ONNX.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netwright.export.nodes import Nodes
from netwright.export.runtime import BATCH, to_input
from netwright.export.session import INPUT_NAME, open_session
from netwright.files import write_bytes

CALIBRATION_IMAGES = 256  # a good number to pass
FLOAT_SHARE = 0.01  # of the weights: the first layers are the most fragile and gain the least
LEVELS = 255
WEIGHT_LEVELS = 63  # without VNNI, x86 adds pairs of products in 16 bits, which 127 would overflow
DEPTHWISE_LEVELS = 127  # those kernels add no pairs
MAX_STRETCH = 1000  # a channel that was silent in calibration may wake later
HEADROOM = 1.3  # new images reach further than those of calibration, and clipping hurts more than rounding
FLOORS = {"Relu": 0.0, "HardSwish": -3.0}  # all inputs below give the same output


@dataclass(frozen=True)
class _Range:
    """Of each channel of one tensor over the calibration images."""

    lowest: np.ndarray
    highest: np.ndarray
    mean: np.ndarray
    rank: int


class _Grid(NamedTuple):
    """The whole number q in channel c stands for (q - zero) * step * stretch[c]."""

    step: float
    zero: int
    stretch: np.ndarray


class _Quantised(NamedTuple):
    name: str  # of the rounded tensor, which is yet to be multiplied by `grid.stretch`
    grid: _Grid


def export_int8(source: Path, path: Path, images: np.ndarray) -> None:
    """Write a quantised copy of the exported model `source`, with the same input, output and metadata.

    `images` are training images as `Classifier.probabilities` takes them: uint8 NHWC, already cropped.
    """
    model = onnx.load(source)
    rewriter = _Rewriter(model.graph)
    layers = rewriter.layers.values()
    ranges = _calibrate(
        model, {name for layer in layers for name in (layer.input[0], layer.output[0])}, images
    )
    rewriter.rewrite(ranges)
    content = model.SerializeToString()
    open_session(content)  # raises on an invalid graph, before anything is written
    write_bytes(path, content)


def _calibrate(model: onnx.ModelProto, tensors: set[str], images: np.ndarray) -> dict[str, _Range]:
    names, probe = sorted(tensors), onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.ClearField("output")
    probe.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    session = open_session(probe.SerializeToString())
    ranges: dict[str, _Range] = {}
    for start in range(0, len(images), BATCH):
        batch = to_input(images[start : start + BATCH])
        for name, values in zip(names, session.run(names, {INPUT_NAME: batch}), strict=True):
            axes = (0, *range(2, values.ndim))
            zeros = np.zeros(values.shape[1], np.float32)
            seen = ranges.get(name, _Range(zeros, zeros, zeros, values.ndim))
            ranges[name] = _Range(
                np.minimum(seen.lowest, HEADROOM * values.min(axes)),
                np.maximum(seen.highest, HEADROOM * values.max(axes)),
                seen.mean + values.mean(axes) * len(batch) / len(images),
                values.ndim,
            )
    return ranges


def _grid(lowest: np.ndarray, highest: np.ndarray, *, stretched: bool) -> _Grid:
    """The zero point is shared by all channels, so it is the one that makes their steps finest."""
    zeros = np.arange(1, LEVELS)[:, None] if lowest.any() else np.zeros((1, 1), int)
    steps = np.maximum(highest / (LEVELS - zeros), -lowest / np.maximum(zeros, 1))  # zero points × channels
    plain = steps.max(axis=1) + 1e-9
    if not stretched:
        return _Grid(plain.min(), int(zeros[plain.argmin(), 0]), np.ones(len(lowest)))
    steps = np.maximum(steps, plain.min() / MAX_STRETCH)
    best = np.log(steps).sum(axis=1).argmin()
    return _Grid(1, int(zeros[best, 0]), steps[best])


class _Rewriter(Nodes):
    """Replaces each layer by its integer form, which ends in a float tensor under the old name.

    A layer that follows directly reads the rounded tensor instead, and `_needed` drops the rest.
    """

    def __init__(self, graph: onnx.GraphProto) -> None:
        super().__init__()
        self.graph = graph
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        self.readers = defaultdict(list)
        self.quantised: dict[str, _Quantised] = {}
        for node in graph.node:
            for name in node.input:
                self.readers[name].append(node)
            if node.op_type == "Identity" and node.input[0] in self.constants:  # equal weights are shared
                self.constants[node.output[0]] = self.constants[node.input[0]]
        weighted = [
            node
            for node in graph.node
            if node.op_type in ("Conv", "Gemm", "MatMul") and self.constants.keys() >= set(node.input[1:])
        ]
        counts = np.cumsum([self.constants[node.input[1]].size for node in weighted])
        first = int(np.sum(counts <= FLOAT_SHARE * counts.max(initial=0)))
        self.layers = {node.output[0]: node for node in weighted[first:]}

    def rewrite(self, ranges: dict[str, _Range]) -> None:
        for node in self.graph.node:
            if node.output[0] in self.layers and (node.op_type == "Conv" or ranges[node.input[0]].rank == 2):
                self._layer(node, ranges[node.input[0]], ranges[node.output[0]])
            else:
                self.nodes.append(node)
        nodes, tensors = _needed(self.nodes, [*self.graph.initializer, *self.tensors], self.graph.output)
        self.graph.CopyFrom(helper.make_graph(nodes, "int8", self.graph.input, self.graph.output, tensors))

    def _layer(self, node: onnx.NodeProto, inputs: _Range, outputs: _Range) -> None:
        source, result = self._input(node.input[0], inputs), node.output[0]
        if node.op_type != "Conv":  # its output stays float, so the logits are never rounded or clipped
            self.node("Gemm", source.name, *self._weights(node, source.grid, inputs.mean, 1), transB=1)
        else:
            readers = [reader.op_type for reader in self.readers[result]]
            activation = readers[0] if len(readers) == 1 else ""
            following = self.readers[result][0].output[0] if activation == "Relu" else result
            lowest = np.maximum(outputs.lowest, FLOORS.get(activation, -math.inf))
            grid = _grid(lowest, outputs.highest, stretched=True)
            weights = self._weights(node, source.grid, inputs.mean, grid.stretch)
            convolved = self.node("Conv", source.name, *weights)
            self.nodes[-1].attribute.extend(node.attribute)
            # Rounding to a grid that starts at zero has done a ReLU's work.
            self.quantised[result] = self.quantised[following] = self._round(convolved, grid)
            self._scale(self.quantised[result].name, grid.stretch, outputs.rank)
        self.nodes[-1].output[0] = result

    def _input(self, name: str, seen: _Range) -> _Quantised:
        if name not in self.quantised:
            # A linear layer gets one value an image, too few to learn each channel's range from.
            grid = _grid(seen.lowest, seen.highest, stretched=seen.rank > 2)
            self.quantised[name] = self._round(self._scale(name, 1 / grid.stretch, seen.rank), grid)
        return self.quantised[name]

    def _weights(
        self, node: onnx.NodeProto, grid: _Grid, mean: np.ndarray, output_stretch: np.ndarray | int
    ) -> tuple[str, str]:
        weights = self.constants[node.input[1]]
        attributes = {each.name: each.i for each in node.attribute}
        if node.op_type != "Conv" and not attributes.get("transB"):
            weights = weights.T
        count, groups = len(weights), attributes.get("group", 1)

        def by_weight(by_channel: np.ndarray) -> np.ndarray:
            return by_channel.reshape(groups, -1, 1).repeat(count // groups, axis=0)

        exact = weights.reshape(count, weights.shape[1], -1) * by_weight(grid.stretch)
        exact /= np.reshape(output_stretch, (-1, 1, 1))
        bias = (self.constants[node.input[2]] if len(node.input) > 2 else np.zeros(count)) / output_stretch
        levels = DEPTHWISE_LEVELS if groups == count == len(mean) else WEIGHT_LEVELS
        # A nearly dead filter must not get so fine a scale that its bias overflows.
        scales = np.maximum(
            np.abs(exact).max(axis=(1, 2)) / levels, (np.abs(bias) + 1e-3) / grid.step / 2**24
        )
        whole = np.rint(exact / scales[:, None, None])
        if exact.shape[2] == 1:  # cancel the mean error of rounding; a wider kernel also sees padding
            errors = exact - whole * scales[:, None, None]
            bias = bias + (errors * by_weight(mean / grid.stretch)).sum(axis=(1, 2))
        return (
            self._stored(whole.reshape(weights.shape).astype(np.int8), scales),
            self._stored(np.rint(bias / scales / grid.step).astype(np.int32), scales * grid.step),
        )

    def _stored(self, whole: np.ndarray, scales: np.ndarray) -> str:
        parts = whole, scales.astype(np.float32), np.zeros(len(whole), whole.dtype)
        return self.node("DequantizeLinear", *map(self.tensor, parts), axis=0)

    def _scale(self, name: str, factors: np.ndarray, rank: int) -> str:
        if (factors == 1).all():
            return self.node("Identity", name)
        return self.node("Mul", name, self.tensor(factors.astype(np.float32).reshape(-1, *[1] * (rank - 2))))

    def _round(self, name: str, grid: _Grid) -> _Quantised:
        marks = self.tensor(np.array(grid.step, np.float32)), self.tensor(np.array(grid.zero, np.uint8))
        return _Quantised(
            self.node("DequantizeLinear", self.node("QuantizeLinear", name, *marks), *marks), grid
        )


def _needed(
    nodes: list[onnx.NodeProto], tensors: list[onnx.TensorProto], outputs: Sequence[onnx.ValueInfoProto]
) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
    """Those that the outputs depend on."""
    wanted, kept = {output.name for output in outputs}, []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1], [tensor for tensor in tensors if tensor.name in wanted]
