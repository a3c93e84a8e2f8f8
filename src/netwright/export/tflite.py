"""Write a network in whole numbers as a .tflite file, and read back what such a file needs. No torch."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from netwright.architectures.footprint import Usage, arena_bytes
from netwright.architectures.integer import Step, input_shape
from netwright.errors import import_extra
from netwright.export.integer import PIXELS, Grid, Layer
from netwright.export.session import INPUT_NAME, OUTPUT_NAME

METADATA_NAME = "netwright"
ALIGNMENT = 16  # of weights, which vector instructions read in place
# For each kind of step: its operator, the version of that which takes int8, and its table of options.
OPERATORS = {
    "frame": ("CONCATENATION", 2, "ConcatenationOptions"),
    "join": ("CONCATENATION", 2, "ConcatenationOptions"),
    "pad": ("PAD", 2, "PadOptions"),
    "convolution": ("CONV_2D", 3, "Conv2DOptions"),
    "gate": ("DEPTHWISE_CONV_2D", 3, "DepthwiseConv2DOptions"),
    "depthwise": ("DEPTHWISE_CONV_2D", 3, "DepthwiseConv2DOptions"),
    "logistic": ("LOGISTIC", 2, None),
    "multiply": ("MUL", 2, "MulOptions"),
    "add": ("ADD", 2, "AddOptions"),
    "mean": ("MEAN", 2, "ReducerOptions"),
    "view": ("RESHAPE", 1, None),
    "reshape": ("RESHAPE", 1, None),
}


def _schema() -> Any:
    return import_extra("ai_edge_litert.schema_py_generated", "tflite")


class _Writer:
    """Packs the tables itself, because the schema's own packing neither aligns nor shares vectors."""

    def __init__(self) -> None:
        self.schema, self.builder = _schema(), import_extra("flatbuffers", "tflite").Builder()
        self.vectors: dict[tuple[str, bytes], int] = {}
        self.buffers = [self.table("Buffer")]  # the first is empty, and stands for none
        self.tensors: list[int] = []

    def table(self, kind: str, /, **fields: float) -> int:
        getattr(self.schema, f"{kind}Start")(self.builder)
        for field, value in fields.items():
            getattr(self.schema, f"{kind}Add{field}")(self.builder, value)
        return getattr(self.schema, f"{kind}End")(self.builder)

    def vector(self, values: Any, dtype: str = "<i4") -> int:
        """Scales and zero points repeat so much that sharing them saves over half of their bytes."""
        array = np.asarray(values, dtype).ravel()
        if (key := (dtype, array.tobytes())) not in self.vectors:
            self.vectors[key] = self.builder.CreateNumpyVector(array)
        return self.vectors[key]

    def tables(self, offsets: Sequence[int]) -> int:
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()

    def buffer(self, content: bytes) -> int:
        self.builder.Prep(ALIGNMENT, len(content))
        self.buffers.append(self.table("Buffer", Data=self.builder.CreateByteVector(content)))
        return len(self.buffers) - 1

    def rounding(self, scales: Any, zero: int = 0, axis: int = 0) -> int:
        vectors = {
            "Scale": self.vector(scales, "<f4"),
            "ZeroPoint": self.vector([zero] * np.size(scales), "<i8"),
        }
        return self.table("QuantizationParameters", **vectors, QuantizedDimension=axis)

    def tensor(self, shape: Sequence[int], kind: str = "INT8", name: str = "", **fields: int) -> int:
        label = self.builder.CreateString(name or str(len(self.tensors)))
        type_number = getattr(self.schema.TensorType, kind)
        self.tensors.append(
            self.table("Tensor", Shape=self.vector(shape), Name=label, **fields, Type=type_number)
        )
        return len(self.tensors) - 1

    def constant(self, values: np.ndarray, **fields: Any) -> int:
        return self.tensor(
            values.shape, values.dtype.name.upper(), Buffer=self.buffer(values.tobytes()), **fields
        )

    def arguments(self, layer: Layer, sources: list[int], grid: Grid) -> tuple[list[int], dict[str, int]]:
        """A step's inputs and options. `grid` is that of its first source."""
        step = layer.step
        match step.kind:
            case "frame":
                shape = (
                    (1, 1, 1, step.shape[2]) if step.axis == 2 else (1, *step.shape[:2], len(layer.weights))
                )
                edge = self.constant(np.resize(layer.weights, shape), Quantization=self.rounding(*grid))
                return [edge] * step.margins[0] + sources + [edge] * step.margins[1], {"Axis": step.axis}
            case "join":
                return sources, {"Axis": 3}
            case "pad":
                return [
                    *sources,
                    self.constant(np.array([(0, 0), *[step.margins] * 2, (0, 0)], np.int32)),
                ], {}
            case "mean":
                return [*sources, self.constant(np.array([1, 2], np.int32))], {"KeepDims": True}
            case "view" | "reshape":
                return [*sources, self.constant(np.array(_shape(step), np.int32))], {}
            case "logistic" | "multiply" | "add":
                return sources, {}
        weights, axis = _stored_weights(step, layer.weights)
        padding = self.schema.Padding.SAME if step.pads_itself else self.schema.Padding.VALID
        return [
            *sources,
            self.constant(weights, Quantization=self.rounding(layer.scales, axis=axis)),
            self.constant(layer.bias, Quantization=self.rounding(layer.scales * np.float32(grid.scale))),
        ], {"StrideW": step.stride, "StrideH": step.stride, "Padding": padding} | (
            {"DepthMultiplier": 1} if axis else {}
        )

    def operator(self, kind: str, code: int, inputs: list[int], output: int, options: dict[str, int]) -> int:
        fields = {"OpcodeIndex": code, "Inputs": self.vector(inputs), "Outputs": self.vector([output])}
        if table := OPERATORS[kind][2]:
            fields["BuiltinOptions"] = self.table(table, **options)
            fields["BuiltinOptionsType"] = getattr(self.schema.BuiltinOptions, table)
        return self.table("Operator", **fields)

    def operator_code(self, name: str, version: int) -> int:
        code = getattr(self.schema.BuiltinOperator, name)
        return self.table("OperatorCode", BuiltinCode=code, Version=version, DeprecatedBuiltinCode=code)


def _shape(step: Step) -> tuple[int, ...]:
    return (1, step.size) if step.kind == "reshape" else (1, *step.shape)


def _stored_weights(step: Step, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """In TFLite's layout, and the axis of the output channels in that."""
    extra = (0, step.stored_kernel - step.kernel)
    weights = np.pad(weights, [(0, 0), (0, 0), extra, extra])
    return (
        (weights.transpose(0, 2, 3, 1), 0)
        if step.kind == "convolution"
        else (weights.transpose(1, 2, 3, 0), 3)
    )


def tflite_file(layers: Sequence[Layer], facts: Mapping[str, Any]) -> bytes:
    """`facts` become the file's metadata, as one JSON object."""
    write, (size, channels) = _Writer(), input_shape([layers[0].step])
    places = [write.tensor((1, size, size, channels), name=INPUT_NAME, Quantization=write.rounding(*PIXELS))]
    grids, operators = [PIXELS, *(layer.grid for layer in layers)], []
    codes = sorted({OPERATORS[layer.step.kind][:2] for layer in layers})
    for layer in layers:
        step = layer.step
        inputs, options = write.arguments(layer, [places[at] for at in step.sources], grids[step.sources[0]])
        name = OUTPUT_NAME if layer is layers[-1] else ""
        places.append(write.tensor(_shape(step), name=name, Quantization=write.rounding(*layer.grid)))
        operators.append(
            write.operator(step.kind, codes.index(OPERATORS[step.kind][:2]), inputs, places[-1], options)
        )
    ends = {"Inputs": write.vector(places[:1]), "Outputs": write.vector(places[-1:])}
    graph = write.table(
        "SubGraph", Tensors=write.tables(write.tensors), Operators=write.tables(operators), **ends
    )
    notes = write.table(
        "Metadata",
        Name=write.builder.CreateString(METADATA_NAME),
        Buffer=write.buffer(json.dumps(facts).encode()),
    )
    model = write.table(
        "Model",
        Version=3,
        OperatorCodes=write.tables([write.operator_code(*code) for code in codes]),
        Subgraphs=write.tables([graph]),
        Buffers=write.tables(write.buffers),
        Metadata=write.tables([notes]),
    )
    write.builder.Finish(model, file_identifier=b"TFL3")
    return bytes(write.builder.Output())


def read_facts(content: bytes) -> dict[str, Any]:
    model = _schema().Model.GetRootAs(content)
    entries = map(model.Metadata, range(model.MetadataLength()))
    (place,) = (each.Buffer() for each in entries if each.Name() == METADATA_NAME.encode())
    return json.loads(model.Buffers(place).DataAsNumpy().tobytes())


def read_operators(content: bytes) -> list[str]:
    """The name of each operator, in the order in which they run."""
    model = _schema().Model.GetRootAs(content)
    names = {getattr(_schema().BuiltinOperator, name): name for name, _, _ in OPERATORS.values()}
    operators = map(model.Subgraphs(0).Operators, range(model.Subgraphs(0).OperatorsLength()))
    return [names[model.OperatorCodes(each.OpcodeIndex()).BuiltinCode()] for each in operators]


def read_arena_bytes(content: bytes) -> int:
    """The tensor arena that the file's own operators and shapes call for."""
    graph, kinds = (
        _schema().Model.GetRootAs(content).Subgraphs(0),
        {name: kind for kind, (name, *_) in OPERATORS.items()},
    )
    places, usages = {graph.Inputs(0): 0}, []
    for number, name in enumerate(read_operators(content)):
        operator = graph.Operators(number)
        inputs, shape = (
            set(operator.InputsAsNumpy().tolist()),
            graph.Tensors(operator.Outputs(0)).ShapeAsNumpy(),
        )
        sources = tuple(places[each] for each in inputs if each in places)
        usages.append(
            Usage(kinds[name], sources, int(shape.prod()), int(shape[-1]), len(inputs) - len(sources))
        )
        places[operator.Outputs(0)] = number + 1
    return arena_bytes(int(graph.Tensors(graph.Inputs(0)).ShapeAsNumpy().prod()), usages)


def read_tensors(content: bytes) -> tuple[list[int], Grid]:
    """The shape of the input, and the grid of the output."""
    graph = _schema().Model.GetRootAs(content).Subgraphs(0)
    logits = graph.Tensors(graph.Outputs(0)).Quantization()
    return graph.Tensors(graph.Inputs(0)).ShapeAsNumpy().tolist(), Grid(logits.Scale(0), logits.ZeroPoint(0))
