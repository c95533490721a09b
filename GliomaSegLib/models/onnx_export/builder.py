"""Assembles an ONNX graph node by node."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

OPSET_VERSION = 18
IR_VERSION = 8
INPUT_NAME = "input"
RUNTIME_DOMAIN = "com.microsoft"
"""ONNX Runtime's own operators."""


class GraphBuilder:
    """Values are referred to by name. Each weight is a flat external initializer, which the backend supplies."""

    def __init__(self, weight_shapes: Mapping[str, Sequence[int]], index_weights: bool) -> None:
        self._weight_names = {key: str(index) if index_weights else key for index, key in enumerate(weight_shapes)}
        self._weight_shapes = weight_shapes
        self._nodes: list[Any] = []
        self._constants: dict[tuple[object, ...], TensorProto] = {}

    def add_node(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        """Return the name of the node's output. An input that is not a name becomes a constant, and None is omitted."""
        names = [
            value if isinstance(value, str) else self._add_constant(value) for value in inputs if value is not None
        ]
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def get_weight(self, key: str) -> str:
        """Return the tensor `key` of the network's `state_dict`."""
        return self.add_node("Reshape", self._weight_names[key], self._weight_shapes[key])

    def get_shape(self, value: str, start: int, end: int) -> str:
        """Return the sizes of the axes from `start` to `end` of `value`."""
        return self.add_node("Shape", value, start=start, end=end)

    def serialize_graph(self, output: str) -> bytes:
        weights = []
        for key, shape in self._weight_shapes.items():
            weight = TensorProto(name=self._weight_names[key], data_type=TensorProto.FLOAT, dims=[int(np.prod(shape))])
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights")
            weights.append(weight)
        inputs, outputs = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in (INPUT_NAME, output))
        graph = helper.make_graph(self._nodes, "network", inputs, outputs, [*weights, *self._constants.values()])
        opsets = [helper.make_opsetid("", OPSET_VERSION), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION).SerializeToString()

    def _add_constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        constant = numpy_helper.from_array(array, f"c{len(self._constants)}")
        return self._constants.setdefault((array.dtype, array.shape, array.tobytes()), constant).name
