"""Data-parallel learners under `torchrun`.

The main process owns the actors and the files. Every learner holds the same replay buffer, samples
the same batch, takes its own shard of it, and applies the mean gradient. So the number of learners
changes only speed and rounding, and a run can resume with a different number.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

import torch
from torch import Tensor, distributed


class ProcessGroup(NamedTuple):
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def broadcast[T](self, value: T) -> T:
        """Return the main process's `value`."""
        objects = [value]
        if self.size > 1:
            distributed.broadcast_object_list(objects)
        return objects[0]

    def all_reduce_mean(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor, in place, with its mean over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]) / self.size
            distributed.all_reduce(flat)
            means = flat.split([tensor.numel() for tensor in tensors])
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def all_gather(self, shard: Tensor) -> Tensor:
        """Return every process's `shard`, concatenated along the last axis."""
        if self.size == 1:
            return shard
        shards = [torch.empty_like(shard) for _ in range(self.size)]
        distributed.all_gather(shards, shard)
        return torch.cat(shards, -1)


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def open_process_group(on_gpu: bool) -> Iterator[ProcessGroup]:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield SINGLE_PROCESS
        return
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    backend = "cpu:gloo,cuda:nccl" if on_gpu else "gloo"
    # The timeout must cover a round of the main process's actors, which the others wait for.
    distributed.init_process_group(backend, timeout=timedelta(days=1))
    try:
        yield ProcessGroup(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
