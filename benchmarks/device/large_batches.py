"""What a GPU's large batches cost on the Strategic Test Suite, against a CPU's small ones.

Run with `python -m benchmarks.device.large_batches sts.epd [--device cuda]`. A search does not
depend on how its leaves are grouped into batches, so either schedule can be run on any device.
"""

import argparse
import re
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.serving import print_header, print_row
from engine import Limits
from engine.games.chess import read_fen
from engine.inference.backends import list_backends, open_dynamics
from engine.inference.thread_pool import count_usable_cores
from engine.model import Model
from engine.scheduling.served_model import create_searcher
from engine.search.searcher import Search
from engine.search.settings import get_device_schedule, get_host_schedule
from training.evaluation.suites import read_epd

BEST_POINTS = 10


def read_positions(path, count):
    """Yield each position, and the points of its moves by action: 10 for the best."""
    for _, fen, operations in islice(read_epd(path), count):
        position = read_fen(fen)
        points, moves = (
            re.search(f'{code} "(.*?)"', operations)[1].split() for code in ("c8", "c9")
        )
        yield position, dict(zip(map(position.parse, moves), map(int, points), strict=True))


def score_schedule(model, dynamics, get_schedule, problems, simulations):
    """Return the points of the move chosen in each problem."""
    searcher = create_searcher(dynamics, Limits())
    searcher.get_schedule = get_schedule
    settings = model.manifest.search
    results = searcher.search(
        [Search(one, one.legal_actions(), simulations, settings) for one, _ in problems]
    )
    pairs = zip(problems, results, strict=True)
    return np.array([points.get(result.action, 0) for (_, points), result in pairs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--positions", type=int, default=500)
    parser.add_argument("--simulations", type=int, nargs="+", default=[200, 800, 6400])
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    model = Model.load("chess")
    problems = list(read_positions(arguments.suite, arguments.positions))
    backends = list_backends(model, arguments.device, count_usable_cores())
    with closing(open_dynamics(model, backends)) as dynamics:
        print_header("Simulations", "Share of", "CPU schedule", "GPU schedule", "Difference (95%)")
        for simulations in arguments.simulations:
            points = np.array(
                [
                    score_schedule(model, dynamics, schedule, problems, simulations)
                    for schedule in (get_host_schedule, get_device_schedule)
                ]
            )
            measures = {"best moves": points == BEST_POINTS, "points": points / BEST_POINTS}
            for name, shares in measures.items():
                host, device = 100.0 * shares
                margin = 1.96 * np.std(device - host) / len(host) ** 0.5
                difference = f"{np.mean(device - host):+.1f} ± {margin:.1f}"
                means = (f"{np.mean(one):.1f}%" for one in (host, device))
                print_row(f"{simulations:,}", name, *means, difference)


if __name__ == "__main__":
    main()
