"""A simulated GPU: it sleeps for an H200's time per batch, and replays the network's outputs.

An output that it has not seen is computed on the CPU and recorded. Searches are deterministic, so
a workload's second run is replayed entirely, with the trees and lines of the real network.

`python -m benchmarks.device.simulated [FLAG...]` is `muzero-serve` with chess on this device.
"""

import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numba
import numpy as np

from engine import Engine
from engine.inference.device import OnnxDevice
from engine.inference.device_dynamics import DeviceDynamics
from engine.inference.graphs import ACTION, NODE, PARENT, build_pooled_graph
from engine.inference.session import CPU, Backend
from engine.model import INITIAL, RECURRENT
from server.__main__ import main
from server.process import freeze_heap

# The chess graph as it is stored, around a latent pool, in float16 with CUDA graphs.
MEASURED_ROWS = (16, 64, 256, 1024)
MEASURED_SECONDS = (392e-6, 440e-6, 617e-6, 1446e-6)
PEAK_RATE = MEASURED_ROWS[-1] / MEASURED_SECONDS[-1]
MAX_RECORDS = 1 << 20
TABLE_SIZE = 2 * MAX_RECORDS
RECORDING_ROWS = 16


@numba.njit(nogil=True)
def find_records(keys, table, record_count, records):
    """Look `keys` up in a hash table of (key, record). New keys get the next record numbers."""
    for row, key in enumerate(keys):
        index = (key * 0x9E3779B1 >> 7) % len(table)
        while table[index, 0] not in (key, -1):
            index = (index + 1) % len(table)
        if table[index, 0] == -1:
            table[index, 0] = key
            table[index, 1] = record_count
            record_count += 1
        records[row] = table[index, 1]
    return record_count


class SimulatedDevice:
    """Implements `Device`. Its pool holds record numbers, which stand for latents."""

    def __init__(self, model, backend, pool_shape):
        self.model = model
        self.recorder = OnnxDevice(CPU, (MAX_RECORDS, pool_shape[1]))
        self.pool = np.zeros(pool_shape[0], np.int64)
        self.table = np.full((TABLE_SIZE, 2), -1)
        self.record_count = 1  # record 0 is the scratch node's
        self.root_records = {}  # by observation
        self.root_outputs = {}  # by record

    def open(self, name, graph, packed_width):
        self.recorder.open(name, build_pooled_graph(self.model, name, CPU).content, packed_width)
        if name == RECURRENT:
            self.leaf_outputs = np.zeros((MAX_RECORDS, packed_width), np.float32)

    def run(self, name, inputs):
        start = time.perf_counter()
        indices = inputs["indices"]
        if name == INITIAL:
            records = [self.find_root(observation) for observation in inputs["observation"]]
            packed = np.array([self.root_outputs[record] for record in records])
        else:
            records = self.find_leaves(self.pool[indices[PARENT]], indices[ACTION])
            packed = self.leaf_outputs.take(records, axis=0)
        self.pool[indices[NODE]] = records
        self.pool[-1] = 0
        seconds = np.interp(len(records), MEASURED_ROWS, MEASURED_SECONDS)
        time.sleep(max(0, start + seconds - time.perf_counter()))
        return packed

    def find_root(self, observation):
        key = observation.tobytes()
        if key not in self.root_records:
            record = self.record_count
            self.record_count += 1
            inputs = {"indices": np.full((3, 1), record), "observation": observation[None]}
            self.root_outputs[record] = self.recorder.run(INITIAL, inputs)[0].copy()
            self.root_records[key] = record
        return self.root_records[key]

    def find_leaves(self, parents, actions):
        first_new = self.record_count
        records = np.empty(len(parents), np.int64)
        keys = parents * len(self.model.game.action_names) + actions
        self.record_count = find_records(keys, self.table, first_new, records)
        if self.record_count > first_new:
            indices = np.stack([parents, actions, records])[:, records >= first_new]
            for start in range(0, indices.shape[1], RECORDING_ROWS):
                part = indices[:, start : start + RECORDING_ROWS]
                self.leaf_outputs[part[NODE]] = self.recorder.run(RECURRENT, {"indices": part})
        return records

    def close(self):
        self.recorder.close()


class SimulatedEngine(Engine):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.sources = {"chess": self.sources["chess"]}
        with suppress(OSError):  # Linux lengthens each sleep by 50 µs unless it is told not to
            Path("/proc/self/timerslack_ns").write_text("1")

    def open_dynamics(self, model):
        backend = Backend("cuda", float16=True, captured=True)
        return DeviceDynamics(model, backend, self.limits, partial(SimulatedDevice, model))


def create_simulated_engine(settings, device):
    engine = SimulatedEngine(limits=settings)
    engine.models()
    freeze_heap()
    return engine


if __name__ == "__main__":
    main(create_simulated_engine)
