import math

import pytest

from clients.protocols.go_params import GoParams
from engine.contract import MAX_SIMULATIONS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", GoParams()),
        ("Ponder WTIME 900 btime +800 winc 5", GoParams(900, 800, winc=5, ponder=True)),
        ("wtime -50 winc x nodes", GoParams(wtime=0)),
        (
            "searchmoves a2a3 h2h4 mate 2 depth 3",
            GoParams(depth=3, mate=2, searchmoves=("a2a3", "h2h4")),
        ),
    ],
)
def test_arguments_are_parsed(text, expected):
    assert GoParams.parse(text) == expected


def test_the_smallest_simulation_limit_applies():
    assert GoParams().compute_simulation_limit(MAX_SIMULATIONS) is None
    assert GoParams(depth=10**17).compute_simulation_limit(MAX_SIMULATIONS) is None
    assert GoParams(nodes=40, depth=5).compute_simulation_limit(100) == 32
    assert GoParams(nodes=0).compute_simulation_limit(100) == 0


@pytest.mark.parametrize(
    ("params", "move_count", "expected"),
    [
        (GoParams(btime=1000), 20, (math.inf, math.inf, 30_000)),
        (GoParams(movetime=1000), 20, (970, 1220, 30_000)),
        (GoParams(wtime=25_030, winc=100), 20, (1080, 2080, 24_249.1)),
        (GoParams(wtime=25_030), 1, (0, 1000, 24_249.1)),
        (GoParams(wtime=0), 20, (0, 0, 50)),
    ],
)
def test_time_limits_for_white(params, move_count, expected):
    clock = params.get_clock(is_white=True, overhead_ms=30)
    assert params.compute_time_limits(clock, move_count, 30) == pytest.approx(expected)
