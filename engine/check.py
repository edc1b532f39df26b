"""Check a device's outputs against the CPU's, and print its speed."""

import logging
import sys
import time
from contextlib import closing

from engine.cli import create_parser, exit_on_error, parse_device
from engine.contract import Limits
from engine.dynamics import LearnedDynamics
from engine.errors import SetupError
from engine.inference.backends import SMALL_POOL_BYTES, list_backends
from engine.inference.device_dynamics import DeviceDynamics
from engine.inference.session import Backend
from engine.inference.thread_pool import count_usable_cores
from engine.inference.verification import get_tolerance, measure_difference
from engine.model import Model, list_playable_models
from engine.scheduling.served_model import create_searcher
from engine.search.searcher import Search, Searcher

SIMULATIONS = 800
LIMITS = Limits(max_tree_mb=SMALL_POOL_BYTES >> 20, max_requests=64)


def measure_speed(model: Model, searcher: Searcher, search_count: int, seconds: float) -> float:
    """Return simulations a second from the start position, in the second of two runs."""
    start = model.game.read({})
    for _ in range(2):
        searches = [
            Search(start, start.legal_actions(), SIMULATIONS, model.manifest.search)
            for _ in range(search_count)
        ]
        searches = list(filter(searcher.admit, searches))
        start_time = time.perf_counter()
        while len(searcher.run(start_time + seconds)) < len(searches):
            if time.perf_counter() >= start_time + seconds:
                break
        elapsed = time.perf_counter() - start_time
        started = filter(searcher.has_result, searches)
        simulations = sum(searcher.get_result(search).simulations for search in started)
        for search in searches:
            searcher.release(search)
    return simulations / elapsed


def check_backend(name: str, model: Model, backend: Backend, seconds: float) -> bool:
    """Print a row of the table, and return whether the backend agrees with the CPU."""
    try:
        is_cpu = backend.device == "cpu"
        dynamics = (
            LearnedDynamics(model, backend) if is_cpu else DeviceDynamics(model, backend, LIMITS)
        )
    except SetupError as error:
        print(f"| {name} | {backend} |", *str(error).split(), "| | |")
        return False
    with closing(dynamics):
        difference = measure_difference(model, dynamics)
        searcher = create_searcher(dynamics, LIMITS)
        rates = [f"{measure_speed(model, searcher, count, seconds):,.0f}" for count in (1, 64)]
    agrees = difference <= get_tolerance(backend)
    verdict = f"{difference:.1g}, {'fine' if agrees else 'WRONG'}"
    print("|", " | ".join([name, str(backend), verdict, *rates]), "|", flush=True)
    return agrees


def main() -> None:
    parser = create_parser("python -m engine.check", __doc__)
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help="directories or names; default: the bundled")
    add("--device", type=parse_device, default="auto", help="auto, cpu, cuda, cuda:N or webgpu")
    add("--seconds", type=float, default=1.0, help="for each timing")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("engine").setLevel(logging.INFO)
    print("| Model | Backend | Difference | Simulations a second, 1 search | 64 searches |")
    print("|---|---|---|---|---|")
    results = []
    cpu = Backend("cpu", threads=count_usable_cores())
    with exit_on_error():
        for name in arguments.models or list_playable_models():
            model = Model.load(name)
            backends = dict.fromkeys([*list_backends(model, arguments.device, cpu.threads), cpu])
            for backend in backends:
                if not backend.max_pool_bytes:  # LIMITS already makes the pool small
                    results.append(check_backend(name, model, backend, arguments.seconds))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
