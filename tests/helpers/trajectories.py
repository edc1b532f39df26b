"""Small trajectories with known contents, and unrolls of them."""

import numpy as np
import torch

from engine.games import make_game
from training.config import LearnerSettings
from training.replay.buffer import ReplayBuffer
from training.replay.trajectory import TERMINATED, concatenate_steps, get_step_dtype, make_step

CONNECT4 = make_game("connect4")
VECTOR = make_game("vector", {"env": "x", "actions": 2, "start": [0.0]})


def make_episode(rewards, values, end):
    """Return a VECTOR trajectory with a uniform policy. It has one more value than rewards."""
    steps = np.zeros(len(values), get_step_dtype(VECTOR))
    steps["reward"][:-1] = rewards
    steps["value"] = values
    steps["end"][-1] = end
    steps["policy"][:-1] = 0.5
    return steps


def make_connect4_game(moves, value=0.0):
    """Return the trajectory of `moves`, which must end the game."""
    position = CONNECT4.read({})
    steps = []
    for move in moves:
        action = position.parse(move)
        steps.append(make_step(CONNECT4, position, value, policy=([action], [1.0])))
        steps[-1]["action"] = action
        position = position.play(action)
    last_step = make_step(CONNECT4, position, position.outcome(), end=TERMINATED)
    return concatenate_steps([*steps, last_step])


def make_unrolls(game, trajectories, start_rows, unroll, **learner_settings):
    replay = ReplayBuffer(game, 100)
    for trajectory in trajectories:
        replay.add(trajectory)
    settings = LearnerSettings(unroll=unroll, **learner_settings)
    return replay.make_unrolls(np.array(start_rows), settings, np.random.default_rng(0))


def to_tensors(unrolls):
    return unrolls._make(map(torch.from_numpy, unrolls))
