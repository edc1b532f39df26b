"""Finds the board networks' trunks: chains of mixing blocks, of any width and depth.

Activations are [channels, batch * squares]. One block computes

    mixed  = relu(send(x)), with each group of channels multiplied by its [squares, squares] matrix
    output = x + update(relu(hidden(concat(x, mixed))))
"""

from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from engine.inference.graph_optimizer.graph import Array, Graph, get_attribute

GEMM_DEFAULTS = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0}


class ChannelLinear(NamedTuple):
    """`output = weight @ input + bias`: a Gemm with a constant matrix and a column of biases."""

    input: str
    output: str
    weight: Array  # [output channels, input channels]
    bias: Array  # [output channels, 1]


class MixingBlock(NamedTuple):
    input: str
    output: str
    send: ChannelLinear
    matrices: str  # the name of a constant, [groups, squares, squares]
    hidden: ChannelLinear
    update: ChannelLinear
    group_count: int
    square_count: int

    @property
    def width(self) -> int:
        return len(self.send.weight)

    @property
    def group_size(self) -> int:
        return self.width // self.group_count

    @property
    def dimensions(self) -> tuple[int, int, int]:
        return self.width, self.group_count, self.square_count


class Trunk(NamedTuple):
    blocks: list[MixingBlock]
    heads: list[ChannelLinear]  # every consumer of the last block's output


def match_linear(graph: Graph, name: str) -> ChannelLinear | None:
    node = graph.get_producer(name, "Gemm")
    if not node or len(node.input) != 3:
        return None
    if any(get_attribute(node, key, value) != value for key, value in GEMM_DEFAULTS.items()):
        return None
    weight = graph.get_constant(node.input[0])
    bias = graph.get_constant(node.input[2])
    if weight is None or bias is None or weight.dtype != np.float32:
        return None
    if bias.shape != (len(weight), 1):
        return None
    return ChannelLinear(node.input[1], name, weight, bias)


def match_rectified_linear(graph: Graph, name: str) -> ChannelLinear | None:
    relu = graph.get_producer(name, "Relu")
    return match_linear(graph, relu.input[0]) if relu else None


def match_block(graph: Graph, add: NodeProto) -> MixingBlock | None:
    """The block that ends in the residual connection `add`, matched from its output backwards."""
    source = add.input[0]
    if not (
        (update := match_linear(graph, add.input[1]))
        and (hidden := match_rectified_linear(graph, update.input))
        and (concat := graph.get_producer(hidden.input, "Concat"))
        and get_attribute(concat, "axis", None) == 0
        and concat.input[:-1] == [source]
        and (mixed := graph.match_reshape(concat.input[1]))
        and (product := graph.get_producer(mixed[0], "MatMul"))
        and (grouped := graph.match_reshape(product.input[0]))
        and (send := match_rectified_linear(graph, grouped[0]))
        and send.input == source
        and (matrices := graph.get_constant(product.input[1])) is not None
        and matrices.ndim == 3
    ):
        return None
    width = send.weight.shape[1]
    group_count, square_count, column_count = matrices.shape
    if not (
        len(send.weight) == len(update.weight) == width
        and width % group_count == 0
        and column_count == square_count
        and grouped[1] == [group_count, -1, square_count]
        and mixed[1] == [width, -1]
    ):
        return None
    return MixingBlock(
        source, add.output[0], send, product.input[1], hidden, update, group_count, square_count
    )


def find_trunks(graph: Graph) -> list[Trunk]:
    """The chains of equally shaped blocks whose result is read only by linear layers."""
    chains: dict[str, list[MixingBlock]] = {}  # by the name of the last output
    for add in graph.list_nodes("Add"):
        if block := match_block(graph, add):
            previous = chains.get(block.input)
            is_continuation = previous and previous[-1].dimensions == block.dimensions
            chains[block.output] = [*chains.pop(block.input), block] if is_continuation else [block]
    nodes = graph.list_nodes()
    trunks = []
    for output, blocks in chains.items():
        consumers = [match_linear(graph, node.output[0]) for node in nodes if output in node.input]
        heads = [head for head in consumers if head]
        if heads and len(heads) == len(consumers):
            trunks.append(Trunk(blocks, heads))
    return trunks
