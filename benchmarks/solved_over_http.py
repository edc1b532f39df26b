"""Connect Four strength through a running server's `/act`: policy only, latent and rules search.

Run with `python -m benchmarks.solved_over_http solved.csv`.
"""

import argparse
from functools import partial
from pathlib import Path

from clients import Client
from clients.http import DEFAULT_URL
from training.evaluation.statistics import format_proportion
from training.evaluation.suites import count_solved, read_solved_positions

SEARCHES = {
    "policy": {"simulations": 0, "root_check": False},
    "latent": {"simulations": 800},
    "latent-unchecked": {"simulations": 800, "root_check": False},
    "rules": {"simulations": 800, "dynamics": "rules"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--url", default=DEFAULT_URL)
    parser.add_argument("--model", default="connect4")
    parser.add_argument("--only", nargs="+", choices=SEARCHES, default=SEARCHES)
    arguments = parser.parse_args()
    problems = list(read_solved_positions(arguments.file))
    with Client(arguments.url) as client:
        for name in arguments.only:
            act = partial(client.act, arguments.model, **SEARCHES[name])
            print(
                f"{name}:",
                format_proportion(count_solved(act, problems), len(problems)),
                flush=True,
            )


if __name__ == "__main__":
    main()
