from collections import Counter

import numpy as np
import pytest

from engine import InvalidRequest
from engine.search import kernels
from engine.search.levels import LevelSettings, MoveSampler, compute_level_settings

SETTINGS = LevelSettings(8, prior_exponent=0.5, loss_scale=0.5, max_loss=0.6, min_prior=0.01)


def count_choices(priors, visits, qs):
    moves = np.zeros(len(priors), kernels.MOVE)
    moves["action"] = range(len(priors))
    moves["visits"] = visits
    moves["q"] = qs
    samplers = (MoveSampler(SETTINGS, (seed, 0)) for seed in range(1500))
    return Counter(sampler.select_move(moves, 0, np.log(priors)) for sampler in samplers)


def test_only_likely_and_evaluated_moves_within_the_loss_bound_are_sampled():
    counts = count_choices(
        priors=[0.1, 0.4, 0.3, 0.003, 0.197], visits=[3, 2, 1, 1, 0], qs=[0, -0.3, -0.6, 0, 0]
    )
    assert set(counts) == {0, 1}
    odds = 4**0.5 * np.exp(-np.arctanh(0.95 * 0.3) / 0.5)
    assert counts[1] / 1500 == pytest.approx(odds / (1 + odds), abs=0.04)


def test_without_simulations_the_policy_is_sampled():
    counts = count_choices(priors=[0.8, 0.199, 0.001], visits=0, qs=0.2)
    assert set(counts) == {0, 1}
    assert counts[1] / 1500 == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize("max_legal_actions", [7, 218])
def test_every_setting_gets_stricter_with_the_level(max_legal_actions):
    rows = [compute_level_settings(level, max_legal_actions) for level in np.arange(1, 10.1, 0.5)]
    assert (np.diff(rows, axis=0) * [1, 1, -1, -1, 1] > -1e-9).all()
    assert len(set(rows)) == len(rows)


@pytest.mark.parametrize("model", ["connect4", "chess", "go9", "shogi"])
def test_a_seed_repeats_a_level_and_the_reply_describes_its_move(engine, model):
    replies = [engine.act(model, level=1, seed=seed, explain=True) for seed in range(12)]
    assert len({reply.move for reply in replies}) > 1
    for seed, reply in enumerate(replies):
        assert engine.act(model, level=1, seed=seed).move == reply.move
        assert reply.candidates[0].move == reply.move
        assert reply.explanation.line[0].move == reply.explanation.labels[0][0]


def test_budgets_only_lower_a_level_and_the_top_level_is_the_default(engine):
    expected = round(compute_level_settings(9, 7).max_simulations)
    assert engine.act("connect4", level=9).simulations == expected
    assert engine.act("connect4", level=9, simulations=5000, time_ms=60_000).simulations == expected
    assert engine.act("connect4", level=9, simulations=4).simulations == 4
    top_reply = engine.act("connect4", level=10, time_ms=60_000)
    assert top_reply.candidates == engine.act("connect4").candidates


def test_the_lowest_level_takes_an_immediate_win_and_respects_allow_moves(engine):
    for seed in range(10):
        assert engine.act("connect4", {"moves": "121212"}, level=1, seed=seed).move == "1"
        assert engine.act("connect4", level=1, seed=seed, allow_moves=[1, 7]).move in "17"


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"model": "connect4", "level": 0}, "level"),
        ({"model": "connect4", "level": 11}, "level"),
        ({"model": "connect4", "level": 3, "temperature": 1}, "temperature"),
        ({"model": "cartpole", "level": 3}, "level"),
    ],
)
def test_an_invalid_level_request_names_its_field(engine, fields, field):
    with pytest.raises(InvalidRequest) as error:
        engine.act(**fields)
    assert error.value.field == field
