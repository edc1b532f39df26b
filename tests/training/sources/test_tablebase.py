import chess
import numpy as np
import pytest

from training.sources.chess_teacher import sample_endgame
from training.sources.tablebase import DRAW, probe_moves, solve_endgame


@pytest.mark.parametrize(("symbols", "published_moves"), [("Q", 10), ("R", 16), ("N", 0)])
def test_the_longest_mate_is_the_published_one(symbols, published_moves):
    assert (solve_endgame(symbols)[::2].max() + 1) // 2 == published_moves


@pytest.mark.parametrize("color", chess.COLORS)
def test_entries_are_the_minimax_of_their_successors(color):
    rng = np.random.default_rng(0)
    for _ in range(40):
        board = sample_endgame("R", rng).board
        board = board.copy() if color else board.mirror()
        for move, plies in probe_moves(board, "R", color).items():
            board.push(move)
            replies = list(probe_moves(board, "R", color).values())
            if board.is_checkmate():
                assert plies == 0
            else:
                assert plies == (max(replies) + 1 if replies and DRAW not in replies else DRAW)
            board.pop()
