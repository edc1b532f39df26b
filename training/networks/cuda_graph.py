"""CUDA graph capture. For these small networks, launching a kernel takes longer than running it."""

from collections.abc import Callable

import torch


def capture_graph[T](function: Callable[[], T]) -> Callable[[], T]:
    """Return a function that replays the kernels of `function` on the same tensors."""
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(2):  # compilation and autotuning cannot be captured
            function()
    with torch.cuda.graph(graph, stream=stream):
        outputs = function()

    def replay_graph() -> T:
        graph.replay()
        return outputs

    return replay_graph
