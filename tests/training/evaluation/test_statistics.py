import math

import pytest

from training.evaluation.matches import GameResult, MatchResult
from training.evaluation.statistics import (
    compute_mean_and_margin,
    compute_wilson_interval,
    score_to_elo,
)


def test_elo_and_intervals_match_reference_values():
    assert round(score_to_elo(0.76)) == 200
    assert list(map(score_to_elo, (0.5, 0, 1))) == [0, -math.inf, math.inf]
    assert compute_wilson_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)
    # Both games of each pair have the same result, so a pair is one Bernoulli trial.
    match = MatchResult([GameResult({}, 0, score) for score in [1, 1, 0, 0] * 25])
    assert match.compute_interval() == pytest.approx(compute_wilson_interval(0.5, 50))
    all_wins = MatchResult([GameResult({}, 0, 1)] * 20)
    assert all_wins.compute_interval() == pytest.approx((0.839, 1), abs=1e-3)


@pytest.mark.parametrize(("sample_count", "t_quantile"), [(10, 2.262), (20, 2.093), (100, 1.984)])
def test_the_margin_matches_students_t(sample_count, t_quantile):
    gain, margin = compute_mean_and_margin([0, 2] * (sample_count // 2))
    assert (gain, margin) == pytest.approx((1, t_quantile / (sample_count - 1) ** 0.5), rel=0.01)
