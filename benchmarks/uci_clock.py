"""Games on a fast clock through python-chess's driver, to catch illegal moves and time losses.

`muzero-uci` plays a second copy of itself. Run with `python -m benchmarks.uci_clock`.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import chess
import chess.engine

from engine.games.chess import Chess
from training.evaluation.matches import sample_openings

COMMAND = [sys.executable, "-m", "clients.uci"]


def play_game(
    programs: list[chess.engine.SimpleEngine], opening: list[str], base: float, increment: float
) -> float:
    """Return the lowest time on either clock. The driver raises on an illegal move or a hang."""
    board = chess.Board()
    clocks = [base, base]
    lowest_clock = base
    for move in opening:
        board.push_uci(move)
    while not board.is_game_over(claim_draw=True):
        black, white = clocks
        limit = chess.engine.Limit(
            white_clock=white, black_clock=black, white_inc=increment, black_inc=increment
        )
        start = time.perf_counter()
        result = programs[board.turn].play(board, limit, info=chess.engine.INFO_ALL)
        clocks[board.turn] -= time.perf_counter() - start
        assert "string" not in result.info, result.info["string"]
        lowest_clock = min(lowest_clock, clocks[board.turn])
        clocks[board.turn] += increment
        board.push(result.move)
    return lowest_clock


def play_games(openings: list[list[str]], base: float, increment: float) -> list[float]:
    open_engine = chess.engine.SimpleEngine.popen_uci
    start = time.perf_counter()
    with open_engine(COMMAND, timeout=60) as first:
        print(f"uciok after {time.perf_counter() - start:.2f} s", flush=True)
        with open_engine(COMMAND, timeout=60) as second:
            first.ping()
            second.ping()
            return [play_game([first, second], opening, base, increment) for opening in openings]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=5.0)
    parser.add_argument("--increment", type=float, default=0.05)
    parser.add_argument("--parallel", type=int, default=1, help="games that compete for the cores")
    arguments = parser.parse_args()
    openings = [opening["moves"] for opening in sample_openings(Chess(), arguments.games, seed=0)]
    partitions = [openings[first :: arguments.parallel] for first in range(arguments.parallel)]
    play_partition = partial(play_games, base=arguments.seconds, increment=arguments.increment)
    with ThreadPoolExecutor(arguments.parallel) as pool:
        lowest_clocks = list(chain.from_iterable(pool.map(play_partition, partitions)))
    losses = sum(seconds <= 0 for seconds in lowest_clocks)
    print(
        f"{len(lowest_clocks)} games, {losses} time losses; lowest clock {min(lowest_clocks):.3f} s"
    )


if __name__ == "__main__":
    main()
