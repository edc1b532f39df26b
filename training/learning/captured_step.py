"""Gradient steps on a GPU: captured once as a CUDA graph, and replayed on every batch.

Steps are asynchronous, so the host assembles the next batch while the GPU runs.
"""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from training.learning.loss import Losses
from training.networks.cuda_graph import capture_graph
from training.replay.buffer import Unrolls

MAX_PENDING_STEPS = 4


def prefetch[T](items: Iterator[T]) -> Iterator[T]:
    """Yield `items`, while another thread produces the next one."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item


class CapturedStep:
    def __init__(self, step: Callable[[Unrolls[Tensor]], Losses]) -> None:
        """`step` may be run more than once on its first batch."""
        self.step = step
        self.replay_graph: Callable[[], Losses] | None = None
        self.pending_events: deque[torch.cuda.Event] = deque()

    def __call__(self, unrolls: Unrolls[Tensor]) -> Losses:
        if not self.replay_graph:
            self.inputs: Unrolls[Tensor] = Unrolls._make(field.cuda() for field in unrolls)
            self.replay_graph = capture_graph(partial(self.step, self.inputs))
        if len(self.pending_events) == MAX_PENDING_STEPS:
            self.pending_events.popleft().synchronize()
        for static_input, field in zip(self.inputs, unrolls, strict=True):
            static_input.copy_(field.pin_memory(), non_blocking=True)
        terms, value_errors, accuracy = self.replay_graph()
        event = torch.cuda.Event(blocking=True)  # waiting sleeps instead of spinning
        event.record()
        self.pending_events.append(event)
        terms = {name: term.clone() for name, term in terms.items()}
        return Losses(terms, value_errors.clone(), accuracy.clone())
