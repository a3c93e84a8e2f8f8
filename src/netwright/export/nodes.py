"""Writing an ONNX graph node by node."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from netwright.export.session import INPUT_NAME, OPSET, OUTPUT_NAME


class Nodes:
    """Each method adds to the graph and returns the name of what it added."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []

    def node(self, operator: str, *inputs: str, **attributes: float | list[int]) -> str:
        output = f"node{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))  # type: ignore[arg-type]
        return output

    def tensor(self, values: np.ndarray) -> str:
        self.tensors.append(numpy_helper.from_array(values, f"tensor{len(self.tensors)}"))
        return self.tensors[-1].name

    def model(self, channels: int, size: int, classes: int | None) -> onnx.ModelProto:
        """The last node gives the logits, or without `classes` something of any shape."""
        self.nodes[-1].output[0] = OUTPUT_NAME
        images = helper.make_tensor_value_info(
            INPUT_NAME, onnx.TensorProto.FLOAT, ["batch", channels, size, size]
        )
        shape: list[str | int] | None = ["batch", classes] if classes else None
        logits = helper.make_tensor_value_info(OUTPUT_NAME, onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(self.nodes, "network", [images], [logits], self.tensors)
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def with_facts(model: onnx.ModelProto, facts: Mapping[str, Any]) -> bytes:
    """The file's content, with each fact that has a value as JSON in its metadata."""
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items() if value})
    return model.SerializeToString()
