"""Shared by our search and its peers in `benchmarks.search`: weights, roots and timing.

It imports only NumPy, because each peer runs in a process, or an environment, of its own.
"""

import json
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np

WIDTH = 128
DISCOUNT = 0.997
VALUE_SCALE = 0.1  # Gumbel's c_scale


class Workload(NamedTuple):
    actions: int
    simulations: int
    batch: int


def create_weights(actions: int) -> dict[str, Any]:
    """g is tanh(relu((latent + action) @ first) @ second). The heads are policy, value, reward."""
    rng = np.random.default_rng(actions)
    shapes = {"action": (actions, WIDTH), "first": (WIDTH, WIDTH), "second": (WIDTH, WIDTH)}
    arrays = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    arrays |= {name: arrays[name] / WIDTH**0.5 for name in ("first", "second")}
    arrays["heads"] = (
        rng.normal(size=(WIDTH, actions + 2)) / WIDTH**0.5 * [*[2] * actions, 0.3, 0.02]
    )
    return {name: array.astype(np.float32) for name, array in arrays.items()}


def create_roots(batch: int) -> Any:
    """Observations. A root's latent is their tanh."""
    return np.random.default_rng(0).standard_normal((batch, WIDTH), np.float32)


def measure_rate(
    workload: Workload, search: Callable[[Any], object], seconds: float = 0.5
) -> float:
    """Median simulations a second of processor time. Lone searches take 16 roots in turn."""
    times = []
    observations = create_roots(max(16, workload.batch)).reshape(-1, workload.batch, WIDTH)
    while sum(times) < seconds or (len(times) % len(observations) and sum(times) < 4 * seconds):
        start = time.process_time()
        search(observations[len(times) % len(observations)])
        times.append(time.process_time() - start)
    return workload.simulations * workload.batch / median(times)


def serve_requests(measure: Callable[..., object]) -> None:
    """A peer's main loop: a line of JSON arguments in, a line of JSON out."""
    for line in sys.stdin:
        kind, algorithm, *workload = json.loads(line)
        print("=", json.dumps(measure(kind, algorithm, Workload(*workload))), flush=True)
