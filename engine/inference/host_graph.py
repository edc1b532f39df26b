"""A graph on the CPU, which reads and writes NumPy arrays that are bound once."""

from collections.abc import Callable
from functools import cache, partial

import onnxruntime

from engine.games.game import Array
from engine.inference.graph_optimizer import optimize_graph
from engine.inference.graphs import load_graph, remove_top_k
from engine.inference.session import Backend, open_session
from engine.inference.thread_pool import run_parallel
from engine.model import Model

MIN_THREAD_WORK = 6e6  # multiplications that take about as long as waking another thread


class HostGraph:
    def __init__(self, model: Model, name: str, backend: Backend) -> None:
        proto = load_graph(model, name)
        has_all_priors = remove_top_k(proto.graph)
        self.prior_count = len(model.game.action_names) if has_all_priors else model.manifest.top_k
        self.session = open_session(optimize_graph(proto, "cpu").SerializeToString(), backend)
        self.thread_count = backend.threads
        self.row_work = model.row_work

    def bind(self, buffers: dict[str, Array]) -> Callable[[int], None]:
        """Return a function that evaluates that many rows of `buffers`, keyed by tensor name."""

        @cache
        def plan_call(row_count: int) -> Callable[[], None]:
            """Give each core some rows, which scales far better than sharing each operator."""
            useful_threads = int(row_count * self.row_work / MIN_THREAD_WORK)
            count = max(1, min(self.thread_count, row_count, useful_threads))
            parts = [
                self._bind_rows(
                    buffers, slice(row_count * index // count, row_count * (index + 1) // count)
                )
                for index in range(count)
            ]
            return parts[0] if count == 1 else partial(run_parallel, parts)

        return lambda row_count: plan_call(row_count)()

    def _bind_rows(self, buffers: dict[str, Array], rows: slice) -> Callable[[], None]:
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        binding = self.session.io_binding()
        for tensor in self.session.get_inputs():
            binding.bind_ortvalue_input(tensor.name, wrap(buffers[tensor.name][rows]))
        for tensor in self.session.get_outputs():
            # One number a row may come as a column, which saves the graph an operator.
            array = buffers[tensor.name][rows]
            shape = len(array), *[-1] * (len(tensor.shape) - 1)
            binding.bind_ortvalue_output(tensor.name, wrap(array.reshape(shape)))
        # The Python wrapper's checks take a tenth of a small network's call.
        options = onnxruntime.RunOptions()
        return partial(self.session._sess.run_with_iobinding, binding._iobinding, options)
