"""Everything that touches a GPU: sessions, buffers and the latent pool.

Only the device thread may call these classes. ONNX Runtime keeps CUDA graphs per thread, and
while one is being captured, an allocation or copy on any other thread of the process fails.
"""

import threading
from typing import Any, NamedTuple, Protocol

import numpy as np
import onnxruntime

from engine.games.game import Array
from engine.inference.session import Backend, open_session
from engine.worker_thread import WorkerThread

device_threads: list[WorkerThread] = []
creation_lock = threading.Lock()


def get_device_thread() -> WorkerThread:
    """Return the process's one device thread."""
    with creation_lock:
        if not device_threads:
            device_threads.append(WorkerThread("device"))
        return device_threads[0]


class Device(Protocol):
    """One model's `PooledGraph`s and their pool."""

    def open(self, name: str, graph: bytes, packed_width: int) -> None: ...

    def run(self, name: str, inputs: dict[str, Array]) -> Array:
        """Return `packed`. The first call with each batch size is slow: it captures the graph."""

    def close(self) -> None: ...


class Binding(NamedTuple):
    """The buffers of one graph and batch size, at fixed addresses."""

    inputs: dict[str, onnxruntime.OrtValue]
    io: onnxruntime.IOBinding
    readback: onnxruntime.IOBinding  # holds `packed` alone, so that the pool is not copied too
    options: onnxruntime.RunOptions


class OnnxDevice:
    def __init__(self, backend: Backend, pool_shape: tuple[int, int]) -> None:
        self.backend = backend
        self.pool_shape = pool_shape
        self.pool: onnxruntime.OrtValue | None = None
        self.sessions: dict[str, tuple[onnxruntime.InferenceSession, int]] = {}
        self.bindings: dict[tuple[str, int], Binding] = {}

    def open(self, name: str, graph: bytes, packed_width: int) -> None:
        self.sessions[name] = open_session(graph, self.backend), packed_width
        if self.pool is None:
            dtype = np.float16 if self.backend.float16 else np.float32
            self.pool = self._allocate(self.pool_shape, dtype)

    def run(self, name: str, inputs: dict[str, Array]) -> Array:
        key = name, inputs["indices"].shape[1]
        if key not in self.bindings:
            self.bindings[key] = self._bind(*key, inputs)
        binding = self.bindings[key]
        for input_name, value in binding.inputs.items():
            value.update_inplace(inputs[input_name])
            if not self.backend.captured:
                # An input that a node on the CPU reads is copied when it is bound, and only then.
                binding.io.bind_ortvalue_input(input_name, value)
        self.sessions[name][0].run_with_iobinding(binding.io, binding.options)
        packed: Array = binding.readback.copy_outputs_to_cpu()[0]
        return packed

    def close(self) -> None:
        self.bindings.clear()
        self.pool = None
        self.sessions.clear()

    def _allocate(self, shape: tuple[int, ...], dtype: Any) -> onnxruntime.OrtValue:
        return onnxruntime.OrtValue.ortvalue_from_shape_and_type(
            shape, dtype, self.backend.device, self.backend.device_index
        )

    def _bind(self, name: str, batch_size: int, inputs: dict[str, Array]) -> Binding:
        session, packed_width = self.sessions[name]
        values = {key: self._allocate(one.shape, one.dtype.type) for key, one in inputs.items()}
        packed = self._allocate((batch_size, packed_width), np.float32)
        io = session.io_binding()
        for input_name, value in (values | {"pool": self.pool}).items():
            io.bind_ortvalue_input(input_name, value)
        io.bind_ortvalue_output("updated_pool", self.pool)  # which makes ScatterND work in place
        io.bind_ortvalue_output("packed", packed)
        readback = session.io_binding()
        readback.bind_ortvalue_output("packed", packed)
        options = onnxruntime.RunOptions()
        if self.backend.captured:
            options.add_run_config_entry("gpu_graph_id", str(batch_size))
        return Binding(values, io, readback, options)
