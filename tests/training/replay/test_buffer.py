import numpy as np
import pytest

from tests.helpers.trajectories import (
    CONNECT4,
    VECTOR,
    make_connect4_game,
    make_episode,
    make_unrolls,
)
from training.config import LearnerSettings
from training.replay.buffer import ReplayBuffer
from training.replay.targets import compute_value_targets
from training.replay.trajectory import TERMINATED, TRUNCATED


def sample_batch(replay, size, *arguments):
    settings = LearnerSettings(batch=size, unroll=1)
    return next(replay.sample_batches(np.random.default_rng(0), 1, settings, *arguments))


@pytest.mark.parametrize(
    ("end", "last", "targets"), [(TERMINATED, 0, [1] * 5), (TRUNCATED, 9, [1, 1, 1, 0, 0])]
)
def test_termination_leads_to_absorbing_states_and_truncation_to_no_targets(end, last, targets):
    games = [
        make_episode([1, 2], [7, 8, last], end),
        make_episode([5, 5, 5], [5, 5, 5, 5], TERMINATED),
    ]
    unrolls = make_unrolls(VECTOR, games, [0], 4)
    assert unrolls.has_observation[:, 0].tolist() == [1, 1, 1, 0, 0]
    assert unrolls.has_targets[:, 0].tolist() == targets
    assert unrolls.reward[:, 0].tolist() == [1, 2, 0, 0]
    assert unrolls.value[:, 0].tolist() == [7, 8, last, 0, 0]
    assert unrolls.policy[:, 0].sum(-1).tolist() == [1, 1, 0, 0, 0]


def test_a_board_game_stops_at_its_end_and_reads_nothing_from_the_next():
    game = compute_value_targets(make_connect4_game("1212121"), -1, None, 1.0)
    unrolls = make_unrolls(CONNECT4, [game, game], [6], 3)
    assert unrolls.value[:, 0].tolist() == [1, -1, 0, 0]
    assert unrolls.has_targets[:, 0].tolist() == [1, 1, 0, 0]
    assert unrolls.game_over[:, 0].tolist() == [0, 1, 0, 0]


def test_unroll_steps_are_sampled_uniformly_with_their_own_targets():
    steps = make_episode([0] * 5, range(6), TRUNCATED)
    steps["observation"][:, 0] = range(6)
    unrolls = make_unrolls(VECTOR, [steps], [0] * 4000, 5, predictions=2, comparisons=1)
    assert (unrolls.value == unrolls.prediction_steps).all()
    assert (unrolls.observation[..., 0] == unrolls.representation_steps).all()
    assert (np.diff(unrolls.prediction_steps, axis=0) > 0).all()
    assert np.bincount(unrolls.prediction_steps.ravel()) / 4000 == pytest.approx(
        [1] + [0.4] * 5, abs=0.03
    )
    assert np.bincount(unrolls.representation_steps.ravel()) / 4000 == pytest.approx(
        [1] + [0.2] * 5, abs=0.03
    )


def test_the_buffer_keeps_its_newest_steps_and_samples_from_its_window():
    replay = ReplayBuffer(VECTOR, 20)
    size = replay.steps.nbytes
    for first in range(0, 210, 3):
        replay.add(make_episode([0, 0], [first, first + 1, first + 2], TRUNCATED))
    assert (len(replay), replay.steps.nbytes) == (20, size)
    assert replay.steps["value"][replay.get_newest_rows(99)].tolist() == list(range(190, 210))
    unrolls = sample_batch(replay, 200, 6)
    assert set(unrolls.value[0]) == set(range(204, 210))
    assert (unrolls.value[1] == unrolls.value[0] + 1)[unrolls.has_observation[1]].all()


def test_large_errors_are_sampled_more_often_and_weights_correct_the_bias():
    replay = ReplayBuffer(VECTOR, 10)
    replay.add(make_episode([0, 0], [0, 1, 2], TRUNCATED))
    replay.errors[:3] = 1, 4, 16
    unrolls = sample_batch(replay, 20_000, 10, 0.5, 1.0)
    assert np.bincount(unrolls.start_row) / 20_000 == pytest.approx(
        [1 / 7, 2 / 7, 4 / 7], abs=0.015
    )
    assert np.bincount(unrolls.start_row, unrolls.weight) / 20_000 == pytest.approx(
        [1 / 3] * 3, abs=0.015
    )
    replay.add(make_episode([], [3], TRUNCATED))
    unrolls = sample_batch(replay, 2000, 10, 1.0, 0.0)
    assert np.bincount(unrolls.start_row)[3] > np.bincount(unrolls.start_row)[1]
    assert (unrolls.weight == 1).all()


@pytest.mark.parametrize("capacity", [4, 7, 30])
def test_a_buffer_is_restored_in_order_at_any_capacity(capacity):
    old = ReplayBuffer(VECTOR, 7)
    new = ReplayBuffer(VECTOR, capacity)
    old.add(make_episode([0] * 9, range(10), TRUNCATED))
    old.errors[:] = old.steps["value"]
    new.restore_state(old.get_state())
    rows = new.get_newest_rows(99)
    assert new.steps["value"][rows].tolist() == list(range(3, 10))[-capacity:]
    assert new.errors[rows].tolist() == new.steps["value"][rows].tolist()
