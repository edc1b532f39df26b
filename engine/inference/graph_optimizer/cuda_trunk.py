"""Rewrites a trunk into five CUDA kernels a block instead of eleven.

The CUDA provider fuses nothing into a matrix product: each bias, Concat and residual Add is a
kernel and a pass over memory of its own. Here the products do that work, on extra channels:

    [hidden, x, ones] --Gemm, PRelu--> [sent, x, ones] --MatMul--> [mixed, x, ones]
                      --Gemm, PRelu--> [hidden, x, ones]

A bias is the weight of a channel of ones. The channels of `x` pass through identity matrices and
through PRelu with slope 1. A block's `update` and residual are multiplied into the next layer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.inference.graph_optimizer.graph import Array, Graph
from engine.inference.graph_optimizer.trunk import (
    ChannelLinear,
    MixingBlock,
    Trunk,
    find_trunks,
    match_linear,
)

ALIGNMENT = 8  # float16 elements in 16 bytes; the fast kernels need matrix rows to be aligned


class Activation(NamedTuple):
    """A tensor of [channel_count, batch * squares], with `squares` padded to `ALIGNMENT`."""

    name: str
    channel_count: int


def round_up(value: int, multiple: int = ALIGNMENT) -> int:
    return value + -value % multiple


def make_affine_matrix(layer: ChannelLinear) -> Array:
    """[output channels, input channels + 1], for an input whose last channel is ones."""
    return np.hstack([layer.weight, layer.bias])


def add_product(
    graph: Graph,
    matrix: Array,
    source: Activation,
    multiple: int = 1,
    outputs: Sequence[str] = (),
) -> Activation:
    """`matrix @ source`, padded with zeros to a `multiple` of channels."""
    channel_count = round_up(len(matrix), multiple)
    padded = np.zeros((channel_count, source.channel_count), np.float32)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    transpose = int(source.channel_count % ALIGNMENT != 0)  # so that its rows are aligned
    weight = padded.T if transpose else padded
    name = graph.add_node("Gemm", weight, source.name, transA=transpose, outputs=outputs)
    return Activation(name, channel_count)


def add_layer(
    graph: Graph, rectified: Array, carried: Array, source: Activation, multiple: int
) -> Activation:
    """[relu(rectified @ source), carried @ source], padded to a `multiple` of channels."""
    product = add_product(graph, np.vstack([rectified, carried]), source, multiple)
    slopes = np.ones((product.channel_count, 1), np.float32)
    slopes[: len(rectified)] = 0
    return product._replace(name=graph.add_node("PRelu", product.name, slopes))


def add_embedding_with_ones(graph: Graph, block: MixingBlock, channel_count: int) -> str | None:
    """If the block's input is a linear layer plus an embedding of the squares, let that embedding
    supply the layer's bias and the channels of ones. Returns [channel_count, batch, squares].
    """
    if not (
        (flattened := graph.match_reshape(block.input))
        and (add := graph.get_producer(flattened[0], "Add"))
        and (embedding := graph.get_constant(add.input[1])) is not None
        and embedding.shape == (block.width, 1, block.square_count)
        and (unflattened := graph.match_reshape(add.input[0]))
        and unflattened[1] == [block.width, -1, block.square_count]
        and (layer := match_linear(graph, unflattened[0]))
        and len(layer.weight) == block.width
    ):
        return None
    padding = (0, channel_count - block.width)
    weight = np.pad(layer.weight, [padding, (0, 0)])
    bias = np.pad(embedding + layer.bias[:, None], [padding, (0, 0), (0, 0)], constant_values=1)
    product = graph.add_node("Gemm", weight, layer.input)
    product = graph.add_reshape(product, [channel_count, -1, block.square_count])
    return graph.add_node("Add", product, bias)


def add_input(graph: Graph, block: MixingBlock) -> Activation:
    """[x, ones] for the first block."""
    channel_count = round_up(block.width + 1)
    channel_padding = 0
    square_padding = round_up(block.square_count) - block.square_count
    source = add_embedding_with_ones(graph, block, channel_count)
    if source is None:
        source = graph.add_reshape(block.input, [block.width, -1, block.square_count])
        channel_padding = channel_count - block.width
    if channel_padding or square_padding:
        pads = np.array([0, 0, 0, channel_padding, 0, square_padding], np.int64)
        source = graph.add_node("Pad", source, pads, np.array(1, np.float32))
    return Activation(graph.add_reshape(source, [channel_count, -1]), channel_count)


def add_mixing(graph: Graph, block: MixingBlock, source: Activation) -> Activation:
    """Multiply the block's groups by their matrices, and the other channels by the identity."""
    group_count = source.channel_count // block.group_size
    square_count = round_up(block.square_count)
    squares = slice(block.square_count)
    matrices = np.zeros((group_count, square_count, square_count), np.float32)
    matrices[: block.group_count, squares, squares] = graph.get_constant(block.matrices)
    matrices[block.group_count :, squares, squares] = np.eye(block.square_count)
    grouped = graph.add_reshape(source.name, [group_count, -1, square_count])
    product = graph.add_node("MatMul", grouped, matrices)
    return source._replace(name=graph.add_reshape(product, [source.channel_count, -1]))


def add_block(graph: Graph, block: MixingBlock, source: Activation, carried: Array) -> Activation:
    """[hidden, x, ones], where the block's input is `[x, ones] = carried @ source`."""
    send = make_affine_matrix(block.send) @ carried
    mixed = add_mixing(graph, block, add_layer(graph, send, carried, source, block.group_size))
    # The stored weight is for [x, mixed].
    hidden = block.hidden._replace(weight=np.roll(block.hidden.weight, block.width, axis=1))
    selection = np.eye(block.width + 1, 2 * block.width + 1, block.width)
    return add_layer(graph, make_affine_matrix(hidden), selection, mixed, ALIGNMENT)


def make_residual_matrix(block: MixingBlock) -> Array:
    """Maps [hidden, x, ones] to [x + update(hidden), ones]."""
    hidden_count = len(block.hidden.weight)
    matrix = np.eye(block.width + 1, hidden_count + block.width + 1, hidden_count)
    matrix[:-1, :hidden_count] = block.update.weight
    matrix[:-1, -1:] = block.update.bias
    return matrix


def remove_square_padding(graph: Graph, source: Activation, square_count: int) -> Activation:
    if square_count % ALIGNMENT == 0:
        return source
    padded = graph.add_reshape(source.name, [source.channel_count, -1, round_up(square_count)])
    start, end, axis = np.array([[0], [square_count], [2]], np.int64)
    sliced = graph.add_node("Slice", padded, start, end, axis)
    return source._replace(name=graph.add_reshape(sliced, [source.channel_count, -1]))


def fuse_trunk(graph: Graph, trunk: Trunk) -> None:
    first_block = trunk.blocks[0]
    source = add_input(graph, first_block)
    carried = np.eye(first_block.width + 1)
    for block in trunk.blocks:
        source = add_block(graph, block, source, carried)
        carried = make_residual_matrix(block)
    output = add_product(graph, carried, source, ALIGNMENT)
    output = remove_square_padding(graph, output, first_block.square_count)
    for head in trunk.heads:
        add_product(graph, make_affine_matrix(head), output, outputs=[head.output])


def fuse_trunks(graph: Graph) -> None:
    for trunk in find_trunks(graph):
        fuse_trunk(graph, trunk)
