"""Writing an ONNX graph node by node."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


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
