"""Evaluates an elementwise function once where the graph applies it to several tensors.

The vector and frame networks decode the value and the reward with the same twelve nodes, each of
which costs far more to dispatch than to compute.
"""

from collections import defaultdict
from collections.abc import Hashable
from typing import NamedTuple

from onnx import NodeProto

from engine.inference.graph_optimizer.graph import Graph

OPERATORS = {"Abs", "Add", "Div", "Mul", "Sign", "Sqrt", "Sub"}  # none has attributes
MIN_NODE_COUNT = 4  # merging adds a Concat and a Split


class Function(NamedTuple):
    """Elementwise nodes, in topological order, that read only `input`, scalars and each other."""

    input: str
    nodes: list[NodeProto]

    @property
    def output(self) -> str:
        return str(self.nodes[-1].output[0])


def is_scalar(graph: Graph, name: str) -> bool:
    return name in graph.initializers and not graph.initializers[name].dims


def find_functions(graph: Graph) -> list[Function]:
    function_inputs: dict[str, str] = {}  # by the name of each node's output
    nodes_by_input = defaultdict(list)
    for node in graph.list_nodes():
        if node.op_type not in OPERATORS or node.domain:
            continue
        variables = [name for name in node.input if not is_scalar(graph, name)]
        sources = {function_inputs.get(name, name) for name in variables}
        if len(sources) == 1:
            source = sources.pop()
            function_inputs[node.output[0]] = source
            nodes_by_input[source].append(node)
    functions = [Function(source, nodes) for source, nodes in nodes_by_input.items()]
    return [function for function in functions if len(function.nodes) >= MIN_NODE_COUNT]


def make_signature(graph: Graph, function: Function) -> Hashable:
    """Equal for functions with the same operators, connections and scalars."""
    variables = [function.input, *(node.output[0] for node in function.nodes)]

    def describe_operand(name: str) -> int | bytes:
        value = graph.get_constant(name)
        return variables.index(name) if value is None else value.tobytes()

    return tuple((node.op_type, *map(describe_operand, node.input)) for node in function.nodes)


def can_merge(graph: Graph, functions: list[Function]) -> bool:
    """Whether the inputs have one known shape, and none depends on a function's output."""
    inputs = [function.input for function in functions]
    ancestors = {node.output[0] for node in graph.list_ancestors(inputs)}
    shapes = [graph.inferred_shapes.get(name) for name in inputs]
    return (
        ancestors.isdisjoint(function.output for function in functions)
        and bool(shapes[0])
        and all(shape == shapes[0] for shape in shapes)
    )


def merge_functions(graph: Graph, functions: list[Function]) -> None:
    template = functions[0]
    inputs = [function.input for function in functions]
    names = {template.input: graph.add_node("Concat", *inputs, axis=0)}
    for node in template.nodes:
        operands = [names.get(name, name) for name in node.input]
        names[node.output[0]] = graph.add_node(node.op_type, *operands)
    outputs = [function.output for function in functions]
    graph.add_node("Split", names[template.output], outputs=outputs, num_outputs=len(outputs))


def merge_elementwise_functions(graph: Graph) -> None:
    groups = defaultdict(list)
    for function in find_functions(graph):
        groups[make_signature(graph, function)].append(function)
    for functions in groups.values():
        if len(functions) > 1 and can_merge(graph, functions):
            merge_functions(graph, functions)
