"""A chess match on a clock: tree reuse against a new tree for every move.

The clocks count this process's CPU time, and each network has one thread, so the result does not
depend on other load. Run with `python -m benchmarks.matches.tree_reuse`.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np

from clients.protocols.time_control import Clock
from engine import Engine, Request
from engine.contract import TreeReuseRequest
from engine.games.chess import Chess
from engine.games.game import Action, BoardPosition
from training.evaluation.matches import GameResult, MatchResult, play_game, sample_openings
from training.evaluation.players import State
from training.evaluation.suites import read_epd

RESIGN_VALUE = -0.8
RESIGN_MOVES = 3  # consecutive ones below RESIGN_VALUE


class ClockedPlayer:
    """Plays one game with the time management of `muzero-uci`."""

    def __init__(
        self, engine: Engine, request_type: type[Request], seconds: float, increment: float
    ) -> None:
        self.engine = engine
        self.request_type = request_type
        self.remaining_ms = 1000 * seconds
        self.increment_ms = 1000 * increment
        self.values: list[float] = []
        self.simulations: list[int] = []
        self.inherited_fractions: list[float] = []

    def __call__(
        self, state: State, position: BoardPosition, rng: np.random.Generator
    ) -> Action | None:
        start = time.process_time()
        request = self.request_type(
            model="model",
            state=state,
            simulations=self.engine.load("model").info.max_simulations,
            time_ms=Clock(self.remaining_ms, self.increment_ms).compute_budget_ms(),
        )
        reply = self.engine.submit(request).result()
        self.remaining_ms -= 1000 * (time.process_time() - start)
        visits = sum(candidate.visits for candidate in reply.candidates)
        self.inherited_fractions.append(1 - reply.simulations / visits if visits else 0)
        self.simulations.append(reply.simulations)
        self.values.append(reply.value)
        if self.remaining_ms < 0:
            print(f"{self.request_type.__name__} lost on time")
            return None
        self.remaining_ms += self.increment_ms
        return None if max(self.values[-RESIGN_MOVES:]) < RESIGN_VALUE else reply.action


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="chess")
    parser.add_argument("--games", type=int, default=400)
    parser.add_argument("--seconds", type=float, default=10.0)
    parser.add_argument("--increment", type=float, default=0.1)
    parser.add_argument("--openings", type=Path, metavar="EPD", help="default: random moves")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    game = Chess()
    pair_count = arguments.games // 2
    openings = sample_openings(game, pair_count, arguments.seed)
    if arguments.openings:
        fens = [record.fen for record in read_epd(arguments.openings)]
        chosen = np.random.default_rng(arguments.seed).choice(fens, pair_count, replace=False)
        openings = [{"fen": fen} for fen in chosen.tolist()]
    results: list[GameResult] = []
    simulations: list[int] = []
    inherited_fractions: list[float] = []
    with (
        patch("time.perf_counter", time.process_time),  # the clock of a search's deadline
        Engine({"model": arguments.model}, "cpu", threads=1) as reusing_engine,
        Engine({"model": arguments.model}, "cpu", threads=1) as plain_engine,
    ):
        reusing_engine.load("model")
        plain_engine.load("model")
        time_control = arguments.seconds, arguments.increment
        for opening in openings:
            for first_player in (0, 1):
                reusing = ClockedPlayer(reusing_engine, TreeReuseRequest, *time_control)
                plain = ClockedPlayer(plain_engine, Request, *time_control)
                results.append(play_game(game, [reusing, plain], opening, first_player, seed=0))
                simulations += plain.simulations
                inherited_fractions += reusing.inherited_fractions
            print(
                f"{MatchResult(results)}; {fmean(simulations):.0f} simulations a move, "
                f"{fmean(inherited_fractions):.0%} of visits inherited",
                flush=True,
            )


if __name__ == "__main__":
    main()
