from itertools import islice

import numpy as np
import pytest
import torch

from tests.helpers.trajectories import VECTOR, make_episode
from training.config import make_preset, read_preset
from training.learning.batches import generate_batches
from training.learning.learner import Learner
from training.learning.one_step_targets import compute_tree_backups, generate_reanalysed_batches
from training.networks import make_network
from training.replay.buffer import ReplayBuffer
from training.replay.targets import estimate_constant_value
from training.replay.trajectory import TERMINATED, TRUNCATED, concatenate_steps

PRESET = make_preset(read_preset("gymnasium"), ["env=x", "network.width=32", "network.latent=16"])


def make_replay(trajectories, legal_actions=(1, 1)):
    steps = concatenate_steps(trajectories)
    steps["legal"][steps["end"] != TERMINATED] = np.packbits(legal_actions)
    replay = ReplayBuffer(VECTOR, len(steps))
    replay.add(steps)
    return replay


@pytest.mark.parametrize(
    ("traces", "expected"),
    [
        ([1, 1, 1, 1, 1], [1 + 0.5 * (2 + 0.5 * 8), 2 + 0.5 * 8, 8, 7, 0]),  # the n-step return
        ([1, 0, 1, 1, 1], [1 + 0.5 * 4, 4, 8, 7, 0]),  # stops before the off-policy action
        ([0, 0, 0, 0, 0], [2, 4, 8, 16, 0]),
    ],
)
def test_a_return_follows_the_traces_and_ends_with_its_trajectory(traces, expected):
    episodes = make_episode([1, 2], [2, 4, 8], TRUNCATED), make_episode([7], [16, 0], TERMINATED)
    steps = concatenate_steps(episodes)
    values = steps["value"]
    returns = compute_tree_backups(steps, values, values, np.float32(traces), 0.5, 10)
    assert returns.tolist() == expected


def test_the_constant_value_accounts_for_discount_and_termination():
    assert estimate_constant_value(make_episode([-1] * 4, [0] * 5, TRUNCATED), 0.75) == -4
    assert estimate_constant_value(make_episode([3], [0, 0], TERMINATED), 0.75) == 3


def test_targets_exclude_masked_actions_and_values_that_no_rewards_could_sum_to():
    replay = make_replay([make_episode([1, 1], [0] * 3, TRUNCATED)] * 3, legal_actions=(1, 0))
    network = make_network(PRESET.network, VECTOR)
    network.initialize_value(1000)
    unrolls = next(
        generate_reanalysed_batches(network, replay, PRESET, 9, np.random.default_rng(0))
    )
    assert (unrolls.policy[0] == [1, 0]).all()
    assert (unrolls.policy_actions[0, :, 0] == 0).all()
    assert unrolls.value[0] == pytest.approx(1 / (1 - 0.99))


@pytest.mark.parametrize(("is_averaged", "expected"), [("true", 20), ("false", 50)])
def test_targets_come_from_the_averaged_or_the_current_weights(is_averaged, expected):
    changes = [f"replay.averaged_targets={is_averaged}", "replay.td_lambda=0"]
    preset = make_preset(PRESET.model_dump(), changes)
    replay = make_replay([make_episode([1, 1], [0] * 3, TRUNCATED)] * 3)
    learner = Learner(make_network(preset.network, VECTOR), preset.learner, "cpu")
    learner.average_network.initialize_value(20)
    learner.network.initialize_value(50)
    (unrolls,) = generate_batches(learner, replay, preset, 9, 1, np.random.default_rng(0))
    assert unrolls.value[0] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("unit", [1e-3, 1e5])
def test_a_random_reward_is_valued_at_its_mean_in_any_unit(unit):
    """Action 0 pays 1. Action 1 pays 10 with probability 1/5; its mean square root is lower."""
    episodes = []
    for action, reward in [(0, 1)] * 5 + [(1, 10)] + [(1, 0)] * 4:
        episodes.append(make_episode([unit * reward], [unit * reward, 0], TERMINATED))
        episodes[-1]["action"] = action
        episodes[-1]["observation"][-1] = 1
    replay = make_replay(episodes * 100)
    learner = Learner(make_network(PRESET.network, VECTOR), PRESET.learner, "cpu")
    network = learner.network
    network.calibrate_rewards(torch.from_numpy(replay.steps["reward"].copy()))
    network.calibrate_values(torch.from_numpy(replay.steps["value"].copy()))
    batches = generate_reanalysed_batches(network, replay, PRESET, 2000, np.random.default_rng(0))
    for unrolls in islice(batches, 100):
        learner.step(unrolls)
    prediction = network.prediction(network.representation(torch.zeros(1, 1)))
    assert prediction.policy.argmax() == 1
    assert prediction.value.item() / unit == pytest.approx(2, abs=0.5)
