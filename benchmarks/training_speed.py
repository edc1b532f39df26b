"""Self-play on one core, and learner steps on one core or a GPU, for each preset.

Run with `python -m benchmarks.training_speed [PRESET ...] [--device cuda] [--set KEY=VALUE]`.
"""

import argparse
import time

import numpy as np
import torch

from engine.games import make_game
from engine.games.game import Array, Game
from engine.model import Model, list_playable_models
from training.config import Preset, make_preset, read_preset
from training.environments.interface import get_game_options
from training.learning.batches import generate_batches
from training.learning.learner import Learner, retain_freed_memory
from training.networks import load_network, make_network
from training.replay.buffer import ReplayBuffer
from training.replay.trajectory import concatenate_steps, get_step_dtype
from training.sources.self_play import SelfPlaySource

DURATION_SECONDS = 2
REPLAY_CAPACITY = 50_000


def measure_self_play(preset: Preset, name: str) -> float:
    """Return the positions per second of the bundled model `name`."""
    model = Model.load(name)
    source = SelfPlaySource(model.game, preset, np.random.default_rng(0))
    position_count = (4 if model.game.board else 32) * preset.self_play.games
    source.generate_experience(model, 1)
    start_time = time.perf_counter()
    source.generate_experience(model, position_count)
    return position_count / (time.perf_counter() - start_time)


def make_random_steps(game: Game, rng: np.random.Generator) -> Array:
    steps = np.zeros(REPLAY_CAPACITY, get_step_dtype(game))
    code_count = game.board.codes if game.board else 256
    steps["observation"] = rng.integers(code_count, size=steps["observation"].shape, dtype=np.uint8)
    for field in ("action", "policy_actions"):
        steps[field] = rng.integers(len(game.action_names), size=steps[field].shape)
    legal = rng.random((1000, len(game.action_names))) * len(game.action_names) < 40
    steps["legal"] = np.tile(np.packbits(legal, axis=1), (REPLAY_CAPACITY // 1000, 1))
    steps["policy"] = 1 / steps["policy"].shape[1]
    return steps


def measure_learning(preset: Preset, name: str, device: str) -> float:
    """Return unrolls per second, including batch assembly.

    The time for screens depends on their content, so a bundled Atari model learns from its own
    episodes, with any one-step Reanalyse. Other presets learn from random steps.
    """
    game = make_game(preset.game, get_game_options(preset))
    rng = np.random.default_rng(0)
    replay = ReplayBuffer(game, REPLAY_CAPACITY)
    has_episodes = game.frames and name in list_playable_models()
    if has_episodes:
        model = Model.load(name)
        network = load_network(model).requires_grad_()
        experience = SelfPlaySource(game, preset, rng).generate_experience(model, 10_000)
        replay.add(concatenate_steps(experience.trajectories))
    else:
        network = make_network(preset.network, game)
        replay.add(make_random_steps(game, rng))
        preset = make_preset(preset.model_dump(), ["replay.one_step_interval=0"])
    learner = Learner(network, preset.learner, device)
    step_group = preset.replay.one_step_interval or 1
    batches = generate_batches(learner, replay, preset, len(replay), 2000, rng)
    learner.step(next(batches)).value_errors.cpu()
    start_time = time.perf_counter()
    for unrolls in batches:
        losses = learner.step(unrolls)
        is_group_end = (learner.step_count - 1) % step_group == 0
        if is_group_end and time.perf_counter() - start_time > DURATION_SECONDS:
            break
    losses.value_errors.cpu()  # waits for a GPU
    return (learner.step_count - 1) * preset.learner.batch / (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(list_playable_models()))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    retain_freed_memory()
    print("| Preset | Self-play positions per second | Batch | Unrolls per second |")
    print("|---|---|---|---|")
    for name in arguments.presets:
        preset = make_preset(read_preset(name), arguments.set)
        self_play_rate = (
            f"{round(measure_self_play(preset, name), -1):,.0f}"
            if name in list_playable_models()
            else ""
        )
        unroll_rate = round(measure_learning(preset, name, arguments.device), -1)
        print(
            f"| `{name}` | {self_play_rate} | {preset.learner.batch} | {unroll_rate:,.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
