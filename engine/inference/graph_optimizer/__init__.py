"""Rewrites a stored graph into an equivalent one that runs faster on a device.

Each pass matches a pattern of nodes and leaves everything else alone. The result uses only
standard ONNX operators, so the CPU provider can check the graph of any device.

| Module        | Job                                                     |
|---------------|---------------------------------------------------------|
| `graph`       | The editable graph                                      |
| `operators`   | Local rewrites of single operators                      |
| `elementwise` | Merges repeated elementwise functions                   |
| `trunk`       | Finds the board networks' mixing blocks                 |
| `cpu_trunk`   | Rewrites them as convolutions                           |
| `cuda_trunk`  | Rewrites them without bias, Concat and residual kernels |
"""

from collections.abc import Callable
from typing import Literal

import onnx

from engine.inference.graph_optimizer import cpu_trunk, cuda_trunk, elementwise, operators
from engine.inference.graph_optimizer.graph import Graph

MIN_OPSET = 18  # the passes read and write the operator signatures of this version

PASSES: dict[str, list[Callable[[Graph], None]]] = {
    "cpu": [
        operators.fold_lookups_into_bias,
        elementwise.merge_elementwise_functions,
        cpu_trunk.convert_trunks_to_convolutions,
    ],
    "cuda": [
        operators.fold_lookups_into_bias,
        operators.compose_lookups,
        operators.share_gather_indices,
        elementwise.merge_elementwise_functions,
        cuda_trunk.fuse_trunks,
    ],
    "webgpu": [],  # no pass has been measured on this provider
}


def is_supported(proto: onnx.ModelProto) -> bool:
    """False for old operator sets, and for subgraphs, whose inputs are implicit."""
    has_opset = any(not item.domain and item.version >= MIN_OPSET for item in proto.opset_import)
    attributes = (attribute for node in proto.graph.node for attribute in node.attribute)
    return has_opset and not any(attribute.HasField("g") for attribute in attributes)


def optimize_graph(
    proto: onnx.ModelProto, device: Literal["cpu", "cuda", "webgpu"]
) -> onnx.ModelProto:
    """Rewrite `proto`, which is float32 with embedded weights, in place, and return it.

    Inputs and outputs keep their names, types and shapes, and their values up to rounding. The
    order within a row of `top_priors` and `top_actions` is unspecified.
    """
    if is_supported(proto):
        graph = Graph(proto)
        for apply_pass in PASSES[device]:
            apply_pass(graph)
        graph.store()
    return proto
