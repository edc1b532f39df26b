"""The chess workloads of `benchmarks.search`: their positions, their timing, and our side."""

import time
from contextlib import closing
from functools import cache
from statistics import median

from benchmarks.serving import play_policy_games
from engine import Limits
from engine.inference.backends import list_backends, open_dynamics
from engine.model import Model
from engine.scheduling.served_model import create_searcher
from engine.search.searcher import Search

MAX_SECONDS = 3


@cache
def read_states():
    return play_policy_games("chess", 256, seed=0)


def read_positions(game):
    return list(map(game.read, read_states()))


def measure_rate(device, workload, positions, search):
    """Return median simulations a second: of processor time on the CPU, else of elapsed time."""
    get_time = time.process_time if device == "cpu" else time.perf_counter
    times = []
    for first in range(0, len(positions), workload.batch)[:8]:
        start = get_time()
        search(positions[first : first + workload.batch])
        times.append(get_time() - start)
        if sum(times) > MAX_SECONDS:
            break
    return workload.simulations * workload.batch / median(times)


def measure_ours(device, algorithm, workload):
    model = Model.load("chess")
    with closing(open_dynamics(model, list_backends(model, device, 1))) as dynamics:
        searcher = create_searcher(dynamics, Limits())
        options = workload.simulations, model.manifest.search, algorithm

        def search(group):
            searcher.search([Search(one, one.legal_actions(), *options) for one in group])

        return measure_rate(device, workload, read_positions(model.game), search), None
