"""Write a network in whole numbers as an ordinary QDQ ONNX file. No torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netwright.architectures.integer import input_shape
from netwright.export.integer import PIXELS, Grid, Layer
from netwright.export.nodes import Nodes, with_facts
from netwright.export.session import INPUT_NAME

_OPERATORS = {"logistic": "Sigmoid", "multiply": "Mul", "add": "Add", "mean": "GlobalAveragePool"}


class _Writer(Nodes):
    def rounded(self, name: str, grid: Grid) -> str:
        marks = (
            self.tensor(np.array(grid.scale, np.float32)),
            self.tensor(np.array(grid.zero + 128, np.uint8)),
        )
        return self.node("DequantizeLinear", self.node("QuantizeLinear", name, *marks), *marks)

    def stored(self, whole: np.ndarray, scales: np.ndarray, zero: int = 0) -> str:
        parts = whole, scales.astype(np.float32), np.full(len(whole), zero, whole.dtype)
        return self.node("DequantizeLinear", *map(self.tensor, parts), axis=0)

    def framed(self, layer: Layer) -> str:
        colour = (layer.weights.astype(np.float32).reshape(-1, 1, 1) - PIXELS.zero) * np.float32(PIXELS.scale)
        before, after = layer.step.margins
        margins = self.tensor(np.array([0, 0, before, before, 0, 0, after, after], np.int64))
        padded = self.node("Pad", self.node("Sub", INPUT_NAME, self.tensor(colour)), margins)
        return self.node("Add", padded, self.tensor(colour))

    def convolved(self, layer: Layer, source: str, before: Layer) -> str:
        step = layer.step
        groups, margins = (
            before.step.shape[2] // step.reads,
            (before.step if before.step.kind == "pad" else step).margins,
        )
        if step.kind == "convolution":
            # Without VNNI, x86 adds pairs of products with signed weights in 16 bits, which overflow.
            weights = self.stored((layer.weights.astype(int) + 128).astype(np.uint8), layer.scales, 128)
        else:
            weights = self.stored(layer.weights, layer.scales)
        bias = self.stored(layer.bias, layer.scales * np.float32(before.grid.scale))
        pads = [margin for margin in margins for _ in range(2)]
        return self.node("Conv", source, weights, bias, group=groups, strides=[step.stride] * 2, pads=pads)


def onnx_file(layers: Sequence[Layer], facts: Mapping[str, Any]) -> bytes:
    """With the input, the output and the metadata of the float file."""
    write, names = _Writer(), [INPUT_NAME]
    for layer in layers:
        step = layer.step
        sources = [names[at] for at in step.sources]
        if step.kind in ("pad", "view") or step.axis == 2:  # another step does its work
            names.append(sources[0])
        elif step.kind == "reshape":
            write.node("Flatten", *sources)
        elif step.kind == "frame":
            names.append(write.rounded(write.framed(layer), layer.grid))
        elif step.kind == "join":
            names.append(write.rounded(write.node("Concat", *sources, axis=1), layer.grid))
        elif step.kind in _OPERATORS:
            names.append(write.rounded(write.node(_OPERATORS[step.kind], *sources), layer.grid))
        else:
            names.append(
                write.rounded(write.convolved(layer, sources[0], layers[step.sources[0] - 1]), layer.grid)
            )
    size, channels = input_shape([layers[0].step])
    return with_facts(write.model(channels, size, layers[-1].step.size), facts)
