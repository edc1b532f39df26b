import random

import numpy as np
import pytest

from engine.games.chess import read_fen
from engine.search import fading, kernels
from engine.search.interface import create_batch


def fade_line(clock, line, game_over=0.0):
    """Return the value, draw and game_over of a leaf after `line`, whose value was 0.8."""
    nodes = np.zeros(len(line) + 1, kernels.NODE)
    nodes["parent"] = np.arange(-1, len(line))
    nodes["action"][1:] = line
    batch = create_batch(2, 0, 1)
    batch.slot[1] = 1  # another search's
    batch.node[:] = len(line)
    batch.value[:] = 0.8
    batch.game_over[:] = game_over
    fading.fade_leaves(nodes, batch, 2, 0, clock)
    assert batch.value[1] == np.float32(0.8)
    return batch.value[0], batch.draw[0], batch.game_over[0]


@pytest.mark.parametrize(
    "fen", ["8/2k5/5r2/8/8/3Q4/8/4K3 b - - 70 90", "r3k2r/6p1/2n5/8/8/2B5/1P6/R3K2R w - - 70 90"]
)
def test_a_line_fades_exactly_if_the_real_clock_is_not_reset(fen):
    rng = random.Random(0)
    root = read_fen(fen)
    reset_count = 0
    for _ in range(100):
        position = root
        line = []
        while len(line) < 12 and position.halfmove_clock and position.outcome() is None:
            line.append(rng.choice(position.legal_actions()))
            position = position.play(line[-1])
        is_reset = position.halfmove_clock == 0
        reset_count += is_reset
        expected = (0.8, 0, 0) if is_reset else (0.4, 0.5, 0)
        assert fade_line(root.get_draw_clock(), line) == pytest.approx(expected)
    assert 0 < reset_count < 100


@pytest.mark.parametrize(
    ("moves", "game_over", "expected"),
    [
        ("Kf2 Kd4", 0, (0, 1, 1)),
        ("Kf2 Kd4", 1, (0.8, 0, 1)),  # a mate on the last ply counts
        ("Kf2 Kd4 h4", 1, (0, 1, 1)),
        ("h4 Kd4 Kf2", 0, (0.8, 0, 0)),
    ],
)
def test_a_line_is_drawn_where_the_clock_runs_out(moves, game_over, expected):
    root = read_fen("8/8/8/4k3/8/8/7P/R3K3 w - - 98 100")
    position = root
    line = []
    for move in moves.split():
        line.append(position.parse(move))
        position = position.after(move)
    assert fade_line(root.get_draw_clock(), line, game_over) == pytest.approx(expected)
