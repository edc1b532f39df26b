"""Chooses where a model runs. No GPU is used until it has given the CPU's outputs."""

import logging
import re
import shutil
from functools import cache

from engine.contract import DEVICE_PATTERN, LIMITS, Limits
from engine.dynamics import LearnedDynamics
from engine.errors import SetupError, quote
from engine.inference.device_dynamics import DeviceDynamics
from engine.inference.session import Backend, DeviceUnavailableError
from engine.inference.verification import get_tolerance, measure_differences
from engine.model import Model

MIN_GPU_WORK = 2e6  # multiplications a position; below it the CPU answers before a GPU has begun
# For a GPU with little free memory. It is also the largest buffer that every WebGPU device binds.
SMALL_POOL_BYTES = 128 << 20

log = logging.getLogger(__name__)


@cache
def log_once(level: int, message: str) -> None:
    log.log(level, "%s", message)


def list_backends(model: Model, device: str, threads: int) -> list[Backend]:
    """Return the backends to try, fastest first."""
    if not re.fullmatch(DEVICE_PATTERN, device):
        raise SetupError(f"unknown device {quote(device)}; use auto, cpu, cuda, cuda:N or webgpu")
    cpu = Backend("cpu", threads=threads)
    if device == "auto":
        if not shutil.which("nvidia-smi"):
            log_once(logging.INFO, "Not using a GPU: no NVIDIA driver (nvidia-smi) was found")
        elif model.row_work < MIN_GPU_WORK:
            game = model.manifest.game_title
            log_once(
                logging.INFO, f"Not using the GPU for {game}: its network is too small to gain"
            )
        else:
            return [*list_backends(model, "cuda", threads), cpu]
    if device in ("auto", "cpu"):
        return [cpu]
    index = int(device.partition(":")[2] or 0)
    plain = Backend("webgpu") if device == "webgpu" else Backend("cuda", index)
    uncaptured = plain._replace(float16=model.game.supports_float16)
    fastest = uncaptured._replace(captured=plain.device == "cuda")
    return [
        backend._replace(max_pool_bytes=max_pool_bytes)
        for backend in dict.fromkeys([fastest, uncaptured, plain])
        for max_pool_bytes in (None, SMALL_POOL_BYTES)
    ]


def open_backend(
    model: Model, backend: Backend, limits: Limits
) -> LearnedDynamics | DeviceDynamics:
    """On a GPU, every batch size is captured and verified before this returns."""
    if backend.device == "cpu":
        return LearnedDynamics(model, backend)
    dynamics = DeviceDynamics(model, backend, limits)
    try:
        for difference in measure_differences(model, dynamics):
            if not difference <= get_tolerance(backend):
                raise SetupError(f"{backend} differs from the CPU by {difference:.3g}")
    except BaseException:
        dynamics.close()
        raise
    return dynamics


def open_dynamics(
    model: Model, backends: list[Backend], limits: Limits = LIMITS
) -> LearnedDynamics | DeviceDynamics:
    """Open the first of `backends` that starts and, if it is a GPU, agrees with the CPU."""
    while True:
        backend, *backends = backends
        try:
            return open_backend(model, backend, limits)
        except Exception as error:  # a provider can raise anything
            cause = " ".join(str(error).split())
            if isinstance(error, DeviceUnavailableError):
                backends = [other for other in backends if other.device != backend.device]
        if not backends:
            raise SetupError(cause)
        if backends[0].device == "cpu":
            log_once(logging.WARNING, f"Not using a GPU: {cause}")
        else:
            log.warning("Falling back from %s to %s: %s", backend, backends[0], cause)
