"""ONNX Runtime sessions on each execution provider."""

import sys
from contextlib import redirect_stdout
from functools import cache
from typing import Any, Literal, NamedTuple

import onnxruntime  # its telemetry is off: see engine/__init__.py

from engine.errors import SetupError

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "webgpu": "WebGpuExecutionProvider",
}
REQUIREMENTS = {
    "cpu": "ONNX Runtime",
    "cuda": "an NVIDIA GPU of that number, driver 580 or newer, and the `gpu` extra's libraries",
    "webgpu": "a GPU, its driver (on Linux, Vulkan's) and the `webgpu` extra",
}


class Backend(NamedTuple):
    """Where and how a model's graphs run."""

    device: Literal["cpu", "cuda", "webgpu"] = "cpu"
    device_index: int = 0
    threads: int = 1
    float16: bool = False
    captured: bool = False  # one CUDA graph for each batch size
    max_pool_bytes: int | None = None  # of the latent pool on the device

    @property
    def device_name(self) -> str:
        return f"{self.device}:{self.device_index}" if self.device_index else self.device

    def __str__(self) -> str:
        parts = [self.device_name, "float16" if self.float16 else "float32"]
        if self.captured:
            parts.append("CUDA graphs")
        if self.max_pool_bytes:
            parts.append(f"{self.max_pool_bytes >> 20} MiB of latents")
        return ", ".join(parts)


CPU = Backend()


class DeviceUnavailableError(SetupError):
    """The provider does not start, whatever the graph."""

    def __init__(self, backend: Backend) -> None:
        needs = REQUIREMENTS[backend.device]
        super().__init__(f"{backend.device_name} is not in use: it needs {needs}")


@cache
def list_webgpu_devices() -> list[Any]:
    try:
        import onnxruntime_ep_webgpu as plugin
    except ImportError:
        return []
    onnxruntime.register_execution_provider_library("webgpu", plugin.get_library_path())
    return [one for one in onnxruntime.get_ep_devices() if one.ep_name == PROVIDERS["webgpu"]]


def select_provider(backend: Backend, options: onnxruntime.SessionOptions) -> list[Any] | None:
    """Return the session's `providers`. A plugin provider is added to `options` instead."""
    provider = PROVIDERS[backend.device]
    if backend.device == "webgpu":
        if not list_webgpu_devices():
            raise DeviceUnavailableError(backend)
        options.add_provider_for_devices(list_webgpu_devices()[:1], {"enableInt64": "1"})
        return None
    if provider not in onnxruntime.get_available_providers():
        raise DeviceUnavailableError(backend)
    if backend.device == "cpu":
        return [provider]
    # Each session would warn about plugin devices, and about ScatterND's duplicate indices, which
    # only padding rows have. Those lines bypass the log's format.
    onnxruntime.set_default_logger_severity(3)
    with redirect_stdout(sys.stderr):  # standard output may be carrying a protocol
        onnxruntime.preload_dlls()
    settings = {
        "device_id": backend.device_index,
        "enable_cuda_graph": int(backend.captured),
        "use_tf32": int(backend.float16),  # 0 also turns off tensor cores for float16 convolutions
        "arena_extend_strategy": "kSameAsRequested",
    }
    return [(provider, settings)]


def open_session(graph: bytes, backend: Backend) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # cores take separate rows instead: see HostGraph
    options.log_severity_level = 4  # errors come back as exceptions
    try:
        session = onnxruntime.InferenceSession(
            graph, options, select_provider(backend, options), enable_fallback=0
        )
    except SetupError:
        raise
    except Exception as error:  # its exceptions share no base class
        raise SetupError(f"ONNX Runtime cannot open a graph on {backend}: {error}") from None
    # A provider that fails to start is replaced by the CPU without an error.
    if session.get_providers()[0] != PROVIDERS[backend.device]:
        raise DeviceUnavailableError(backend)
    session.disable_fallback()
    return session
