"""Rewrites a trunk's linear layers as 1×1 convolutions, for the CPU provider.

Gemm makes separate passes for its bias, the Relu and the residual Add. On x86-64, ONNX Runtime runs
convolutions in a blocked channel layout (NCHWc), with all three fused into the kernel.
Activations are viewed as one image, [1, channels, batch, squares].
"""

import platform

import numpy as np

from engine.inference.graph_optimizer.graph import Graph
from engine.inference.graph_optimizer.trunk import ChannelLinear, MixingBlock, find_trunks

CHANNEL_BLOCK_SIZE = 16  # of the blocked layout with AVX-512, and a multiple of AVX2's
HAS_BLOCKED_LAYOUT = platform.machine().lower() in ("x86_64", "amd64")  # without it, Gemm is faster


def add_convolution(graph: Graph, layer: ChannelLinear, image: str) -> str:
    return graph.add_node("Conv", image, layer.weight[:, :, None, None], layer.bias[:, 0])


def add_blocked_image(graph: Graph, block: MixingBlock, source: str) -> str:
    """`source` in the blocked layout, which only a convolution, here an identity, converts to."""
    image = graph.add_reshape(source, [1, block.width, -1, block.square_count])
    identity = np.ones((block.width, 1, 1, 1), np.float32)
    return graph.add_node("Conv", image, identity, group=block.width)


def add_block(graph: Graph, block: MixingBlock, image: str) -> str:
    sent = graph.add_node("Relu", add_convolution(graph, block.send, image))
    grouped = graph.add_reshape(sent, [block.group_count, -1, block.square_count])
    mixed = add_blocked_image(graph, block, graph.add_node("MatMul", grouped, block.matrices))
    both = graph.add_node("Concat", image, mixed, axis=1)
    hidden = graph.add_node("Relu", add_convolution(graph, block.hidden, both))
    return graph.add_node("Add", add_convolution(graph, block.update, hidden), image)


def add_heads(graph: Graph, heads: list[ChannelLinear], image: str) -> None:
    """Replace the heads' outputs with parts of one convolution."""
    weight = np.vstack([head.weight for head in heads])
    bias = np.vstack([head.bias for head in heads])
    product = add_convolution(graph, heads[0]._replace(weight=weight, bias=bias), image)
    stacked = graph.add_reshape(product, [len(weight), -1])
    sizes = np.array([len(head.weight) for head in heads], np.int64)
    graph.add_node("Split", stacked, sizes, outputs=[head.output for head in heads])


def convert_trunks_to_convolutions(graph: Graph) -> None:
    if not HAS_BLOCKED_LAYOUT:
        return
    for trunk in find_trunks(graph):
        first_block = trunk.blocks[0]
        if first_block.width % CHANNEL_BLOCK_SIZE:
            continue
        image = add_blocked_image(graph, first_block, first_block.input)
        for block in trunk.blocks:
            image = add_block(graph, block, image)
        add_heads(graph, trunk.heads, image)
