"""Local rewrites, each of one operator and its neighbours."""

from engine.inference.graph_optimizer.graph import Graph, get_attribute

MAX_TABLE_SIZE = 1 << 21  # elements of a lookup table that a pass may create


def compose_lookups(graph: Graph) -> None:
    """Gather(table, Gather(indices, i)) becomes Gather(table[indices], i)."""
    for node in graph.list_nodes("Gather"):
        if (
            (inner := graph.get_producer(node.input[1], "Gather"))
            and get_attribute(node, "axis", 0) == get_attribute(inner, "axis", 0) == 0
            and (table := graph.get_constant(node.input[0])) is not None
            and (indices := graph.get_constant(inner.input[0])) is not None
            and indices.size * table[0].size <= MAX_TABLE_SIZE
        ):
            graph.add_node("Gather", table[indices], inner.input[1], outputs=node.output)


def fold_lookups_into_bias(graph: Graph) -> None:
    """Gemm(x, weight, bias) + Gather(table, i) becomes Gemm(x, weight, Gather(table + bias, i))."""
    for node in graph.list_nodes("Add"):
        if (
            (gemm := graph.get_producer(node.input[0], "Gemm"))
            and len(gemm.input) == 3
            and get_attribute(gemm, "beta", 1) == 1
            and (bias := graph.get_constant(gemm.input[2])) is not None
            and (lookup := graph.get_producer(node.input[1], "Gather"))
            and get_attribute(lookup, "axis", 0) == 0
            and (table := graph.get_constant(lookup.input[0])) is not None
            and table.ndim == 2
            and table.shape[1:] == bias.shape
            and len(graph.inferred_shapes.get(lookup.output[0], [])) == 2
        ):
            biases = graph.add_node("Gather", table + bias, lookup.input[1])
            attributes = {item.name: get_attribute(gemm, item.name, 0) for item in gemm.attribute}
            graph.add_node("Gemm", *gemm.input[:2], biases, outputs=node.output, **attributes)


def is_batch_column_shape(graph: Graph, name: str) -> bool:
    """Whether `name` is the shape [batch, 1], taken from a tensor's first dimension."""
    return bool(
        (concat := graph.get_producer(name, "Concat"))
        and (shape := graph.get_producer(concat.input[0], "Shape"))
        and get_attribute(shape, "end", None) == 1
        and (last_dimension := graph.get_constant(concat.input[-1])) is not None
        and last_dimension.tolist() == [1]
    )


def share_gather_indices(graph: Graph) -> None:
    """GatherElements with one row of indices expanded over the batch becomes Gather."""
    for node in graph.list_nodes("GatherElements"):
        if (
            get_attribute(node, "axis", 0) == 1
            and (expand := graph.get_producer(node.input[1], "Expand"))
            and is_batch_column_shape(graph, expand.input[1])
            and (indices := graph.get_constant(expand.input[0])) is not None
            and indices.shape == (1, indices.size)
        ):
            graph.add_node("Gather", node.input[0], indices[0], axis=1, outputs=node.output)
