"""The Elo cost of batching a search's leaves: a model against itself with one leaf at a time.

Run with `python -m benchmarks.batched_leaves [MODEL]`.
"""

import argparse
from functools import partial

from engine import Engine
from engine.model import Model
from training.evaluation.matches import play_match, sample_openings
from training.evaluation.players import make_model_player


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="connect4")
    parser.add_argument("--simulations", type=int, default=200)
    parser.add_argument("--games", type=int, default=200)
    arguments = parser.parse_args()
    model = Model.load(arguments.model)
    search = model.manifest.search.model_copy(update={"leaves": 1})
    sequential = Model(model.manifest.model_copy(update={"search": search}), model.files)
    with Engine({"batched": model, "sequential": sequential}) as engine:
        acts = (
            partial(engine.act, name, simulations=arguments.simulations)
            for name in ("batched", "sequential")
        )
        openings = sample_openings(model.game, arguments.games // 2, seed=0)
        match = play_match(model.game, list(map(make_model_player, acts)), openings, threads=48)
    print(f"{model.manifest.search.leaves} leaves against 1: {match}")


if __name__ == "__main__":
    main()
