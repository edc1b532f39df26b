"""Matches between each level and the one below: `python -m benchmarks.matches.levels MODEL`."""

import argparse
from functools import partial
from typing import cast

from engine import Engine
from engine.contract import MAX_LEVEL
from engine.games.game import BoardGame
from training.evaluation.matches import play_match, sample_openings
from training.evaluation.parallel import DEFAULT_THREAD_COUNT
from training.evaluation.players import make_model_player


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--levels", type=int, nargs="+", default=range(2, MAX_LEVEL + 1))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with Engine({"model": arguments.model}, "cpu", threads=1) as engine:
        game = cast(BoardGame, engine.load("model").model.game)
        openings = sample_openings(game, arguments.games // 2, arguments.seed)
        for level in arguments.levels:
            # With one seed, both levels would draw the same random numbers in the same position.
            seeds = {one: MAX_LEVEL * arguments.seed + one for one in (level, level - 1)}
            players = [
                make_model_player(partial(engine.act, "model", level=one, seed=seed))
                for one, seed in seeds.items()
            ]
            match = play_match(game, players, openings, DEFAULT_THREAD_COUNT, quiet=True)
            print(f"level {level} against {level - 1}: {match}", flush=True)


if __name__ == "__main__":
    main()
