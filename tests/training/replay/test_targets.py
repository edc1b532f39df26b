import numpy as np
import pytest

from tests.helpers.trajectories import make_connect4_game, make_episode
from training.replay.targets import compute_value_targets
from training.replay.trajectory import TERMINATED, TRUNCATED, concatenate_steps


def get_value_targets(trajectory, discount, td_steps=None, td_lambda=1.0):
    return compute_value_targets(trajectory, discount, td_steps, td_lambda)["value"].tolist()


def test_outcome_targets_alternate_and_the_win_counts_once():
    game = make_connect4_game("1212121", value=0.3)
    assert get_value_targets(game, -1) == [1, -1, 1, -1, 1, -1, 1, -1]


def test_n_step_targets_bootstrap_after_td_steps():
    episode = make_episode([1, 2, 4], [0, 0, 10, 0], TERMINATED)
    assert get_value_targets(episode, 0.5, td_steps=2) == [4.5, 4, 4, 0]


def test_truncation_bootstraps_and_termination_does_not():
    truncated = make_episode([1, 1, 1], [0, 0, 0, 8], TRUNCATED)
    terminated = make_episode([1, 1, 1], [0, 0, 0, 0], TERMINATED)
    assert get_value_targets(truncated, 0.5, td_steps=10)[0] == 2.75
    assert get_value_targets(terminated, 0.5, td_steps=10)[0] == 1.75


def test_lambda_blends_the_intermediate_values():
    episode = make_episode([1, 1], [0, 2, 8], TRUNCATED)
    # The last step returns 1 + 8/2 = 5. The first returns 1 + (0.25 * 5 + 0.75 * 2)/2.
    assert get_value_targets(episode, 0.5, td_lambda=0.25) == [2.375, 5, 8]


def test_a_return_stops_at_a_random_move_and_at_the_end_of_its_trajectory():
    first = make_episode([1, 1], [0, 6, 0], TERMINATED)
    second = make_episode([100], [0, 100], TRUNCATED)
    first["stops_return"][1] = True
    assert get_value_targets(concatenate_steps([first, second]), 0.5) == [4, 6, 0, 150, 100]


def test_an_unknown_value_comes_from_the_next_known_one_if_there_is_any():
    steps = make_episode([0, 0, 0], [np.nan, 0.5, np.nan, np.nan], TRUNCATED)
    steps["stops_return"] = True
    assert get_value_targets(steps, -1) == pytest.approx([-0.5, 0.5, np.nan, np.nan], nan_ok=True)
