"""The float .tflite file of a stack of MBConv blocks, with constant weights: what int8 is timed against.

It has the form that LiteRT runs fastest: ReLU fused, hard-swish as one operator, and no normalisation.
"""

import math

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class Graph:
    def __init__(self):
        self.tensors, self.buffers, self.operators, self.codes = [], [schema.BufferT()], [], []

    def tensor(self, shape, kind=schema.TensorType.FLOAT32, buffer=0):
        self.tensors.append(schema.TensorT(list(shape), kind, buffer, str(len(self.tensors))))
        return len(self.tensors) - 1

    def constant(self, values):
        self.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return self.tensor(
            values.shape, getattr(schema.TensorType, values.dtype.name.upper()), len(self.buffers) - 1
        )

    def weights(self, *shape):
        return self.constant(np.full(shape, 1 / math.prod(shape[1:]), np.float32))

    def operator(self, name, inputs, shape, options=None):
        self.codes.append(getattr(schema.BuiltinOperator, name))
        kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
        self.operators.append(
            schema.OperatorT(len(self.codes) - 1, inputs, [self.tensor(shape)], kind, options)
        )
        return len(self.tensors) - 1

    def convolve(self, each, source, shape):
        padding, edge = schema.Padding.SAME, each.kernel // 2
        if each.stride == 2 and each.input_side % 2 == 0:
            margins = self.constant(np.array([(0, 0), (edge, edge), (edge, edge), (0, 0)], np.int32))
            source = self.operator(
                "PAD", [source, margins], (1, *[each.input_side + 2 * edge] * 2, each.inputs)
            )
            padding = schema.Padding.VALID
        # Hard-sigmoid is ReLU6, once the neighbouring weights have taken over its shift and its scale.
        fused = getattr(
            schema.ActivationFunctionType,
            {"relu": "RELU", "hardsigmoid": "RELU6"}.get(each.activation, "NONE"),
        )
        window, bias = (padding, each.stride, each.stride), self.weights(each.outputs)
        if each.kind == "depthwise":
            inputs = [source, self.weights(1, each.kernel, each.kernel, each.outputs), bias]
            return self.operator(
                "DEPTHWISE_CONV_2D", inputs, shape, schema.DepthwiseConv2DOptionsT(*window, 1, fused)
            )
        inputs = [source, self.weights(each.outputs, each.kernel, each.kernel, each.inputs), bias]
        return self.operator("CONV_2D", inputs, shape, schema.Conv2DOptionsT(*window, fused))

    def operate(self, each, sources):
        shape = 1, each.side, each.side, each.outputs
        if each.kind == "standardise":
            return sources[0]
        if each.kind == "pool":
            axes = self.constant(np.array([1, 2], np.int32))
            return self.operator("MEAN", [*sources, axes], shape, schema.ReducerOptionsT(True))
        if each.kind == "add":
            return self.operator("ADD", sources, shape, schema.AddOptionsT())
        if each.kind == "multiply":
            return self.operator("MUL", sources, shape, schema.MulOptionsT())
        output = self.convolve(each, *sources, shape)
        if each.activation == "hardswish":
            return self.operator("HARD_SWISH", [output], shape)
        if each.activation in ("silu", "sigmoid"):
            gate = self.operator("LOGISTIC", [output], shape)
            return (
                gate
                if each.activation == "sigmoid"
                else self.operator("MUL", [output, gate], shape, schema.MulOptionsT())
            )
        return output


def float_file(architecture):
    graph, builder = Graph(), flatbuffers.Builder()
    places = [graph.tensor((1, architecture.resolution, architecture.resolution, architecture.channels))]
    for each in architecture.operations():
        places.append(graph.operate(each, [places[at] for at in each.sources]))
    model = schema.ModelT(
        version=3,
        operatorCodes=[
            schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code) for code in graph.codes
        ],
        subgraphs=[schema.SubGraphT(graph.tensors, places[:1], places[-1:], graph.operators)],
        buffers=graph.buffers,
    )
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
