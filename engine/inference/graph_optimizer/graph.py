"""An ONNX graph in a form that is easy to match and to rewrite."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

type Array = NDArray[Any]
type Operand = str | Array  # a tensor's name, or a new constant


def get_attribute(node: NodeProto, name: str, default: Any) -> Any:
    for attribute in node.attribute:
        if attribute.name == name:
            return helper.get_attribute_value(attribute)
    return default


class Graph:
    """Maps each tensor's name to the node that produces it.

    A pass replaces a tensor by adding a node with that output name. It never removes a node:
    `store` drops those that no output depends on, so one with another consumer is kept.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        proto = model.graph
        self.model = model
        self.initializers = {tensor.name: tensor for tensor in proto.initializer}
        self.producers = {name: node for node in proto.node for name in node.output if name}
        self.output_names = [output.name for output in proto.output]
        used_names = {*self.initializers, *self.producers, *(node.name for node in proto.node)}
        candidates = (f"optimized_{index}" for index in count())
        self.unused_names: Iterator[str] = (name for name in candidates if name not in used_names)

    @cached_property
    def inferred_shapes(self) -> dict[str, list[int | str]]:
        """The original tensors' shapes. An unknown dimension has a name of its own."""
        proto = onnx.shape_inference.infer_shapes(self.model).graph
        return {
            info.name: [
                axis.dim_param or axis.dim_value for axis in info.type.tensor_type.shape.dim
            ]
            for info in [*proto.input, *proto.value_info, *proto.output]
        }

    def get_producer(self, name: str, operator: str) -> NodeProto | None:
        """The node that produces `name`, if it is that standard operator."""
        node = self.producers.get(name)
        return node if node and node.op_type == operator and not node.domain else None

    def get_constant(self, name: str) -> Array | None:
        """The value of an initializer, or of a Gather, Reshape or Transpose of constants."""
        if name in self.initializers:
            return numpy_helper.to_array(self.initializers[name])
        node = self.producers.get(name)
        if not node or node.domain or node.op_type not in ("Gather", "Reshape", "Transpose"):
            return None
        if (data := self.get_constant(node.input[0])) is None:
            return None
        if node.op_type == "Transpose":
            return data.transpose(get_attribute(node, "perm", None))
        if (argument := self.get_constant(node.input[1])) is None:
            return None
        if node.op_type == "Gather":
            return np.asarray(data.take(argument, get_attribute(node, "axis", 0)))
        return data.reshape(argument) if argument.all() else None

    def match_reshape(self, name: str) -> tuple[str, list[int]] | None:
        """The input and the target shape of a Reshape to a constant shape."""
        node = self.get_producer(name, "Reshape")
        if not node or (shape := self.get_constant(node.input[1])) is None:
            return None
        return node.input[0], shape.tolist()

    def list_ancestors(self, names: Sequence[str]) -> list[NodeProto]:
        """The nodes that the tensors `names` depend on, in topological order."""
        nodes: list[NodeProto] = []
        visited: set[str] = set()
        stack = [(name, False) for name in reversed(names)]
        while stack:
            name, has_inputs = stack.pop()
            if has_inputs:
                nodes.append(self.producers[name])
            elif name in self.producers and name not in visited:
                visited.update(self.producers[name].output)
                stack.append((name, True))
                stack.extend((source, False) for source in reversed(self.producers[name].input))
        return nodes

    def list_nodes(self, operator: str | None = None) -> list[NodeProto]:
        """The nodes in use, in topological order: all, or one standard operator's."""
        nodes = self.list_ancestors(self.output_names)
        if operator is None:
            return nodes
        return [node for node in nodes if node.op_type == operator and not node.domain]

    def add_constant(self, value: Array) -> str:
        name = next(self.unused_names)
        self.initializers[name] = numpy_helper.from_array(value, name)
        return name

    def add_node(
        self,
        operator: str,
        *operands: Operand,
        outputs: Sequence[str] = (),
        **attributes: Any,
    ) -> str:
        """Add a node that replaces `outputs`, or has one new output. Returns the first's name."""
        name = next(self.unused_names)
        inputs = [item if isinstance(item, str) else self.add_constant(item) for item in operands]
        node = helper.make_node(operator, inputs, list(outputs) or [name], name, **attributes)
        self.producers.update(dict.fromkeys(node.output, node))
        return str(node.output[0])

    def add_reshape(self, name: str, shape: Sequence[int], outputs: Sequence[str] = ()) -> str:
        return self.add_node("Reshape", name, np.array(shape, np.int64), outputs=outputs)

    def store(self) -> None:
        """Write the nodes and initializers that are in use back to the model."""
        nodes = self.list_nodes()
        used_names = {name for node in nodes for name in node.input} | set(self.output_names)
        tensors = [tensor for name, tensor in self.initializers.items() if name in used_names]
        for field in ("node", "initializer", "value_info"):
            self.model.graph.ClearField(field)
        self.model.graph.node.extend(nodes)
        self.model.graph.initializer.extend(tensors)
