import numpy as np
import pytest

from engine import InvalidRequest
from engine.games.connect4 import Connect4

read = Connect4().read
EMPTY = "......."


def has_line(grid, code):
    return any(
        all(
            0 <= row + k * down < 6
            and 0 <= column + k * across < 7
            and grid[row + k * down, column + k * across] == code
            for k in range(4)
        )
        for row in range(6)
        for column in range(7)
        for down, across in [(0, 1), (1, 0), (1, 1), (1, -1)]
    )


def test_outcomes_agree_with_a_scan_of_the_grid():
    rng = np.random.default_rng(0)
    for _ in range(100):
        position = read({})
        while position.outcome() is None:
            position = position.play(int(rng.choice(position.legal_actions())))
            grid = position.observation().reshape(6, 7)
            assert position.outcome() == (-1 if has_line(grid, 2) else 0 if grid.all() else None)


def test_the_observation_is_from_the_movers_side_top_row_first():
    grid = read({"moves": "443"}).observation().reshape(6, 7)
    assert grid[4:].tolist() == [[0, 0, 0, 1, 0, 0, 0], [0, 0, 2, 2, 0, 0, 0]]


@pytest.mark.parametrize(
    "state",
    [
        {"moves": [4, 4.0, 3]},
        {"moves": ["4", " 4", "3\r\n"]},
        {"moves": "4, 4, 3\n"},
        {"moves": "\ufeff1. 4 4 2. 3"},
        {"moves": "1.4 4 2.3"},
        {"moves": "4 4 3."},
        {"moves": "443.\n"},
        {"moves": "1. 4 2. 4 3. 3"},
        {"moves": "1. 4 1... 4 2. 3"},
        {"board": [EMPTY] * 4 + ["...O...", "..XX..."]},
        {"board": [EMPTY] * 4 + [". . . o . . .", "..xx...\r"]},
    ],
)
def test_every_spelling_gives_the_same_position(state):
    assert read(state) == read({"moves": "443"})


def test_two_columns_before_a_period_are_not_a_move_number():
    assert read({"moves": "44."}) == read({"moves": [4, 4]})


@pytest.mark.parametrize(
    ("state", "field", "cause"),
    [
        ({"moves": "4444444"}, "state.moves[6]", "column 4 is full"),
        ({"moves": "1. 4 4 2."}, "state.moves", "'2.' is ambiguous"),
        ({"moves": "4. 4. 3"}, "state.moves", "'4.' is ambiguous"),
        ({"moves": "1. 4 4 1. 3 3"}, "state.moves", "'1.' is ambiguous"),
        ({"moves": [4, 0]}, "state.moves[1]", "not a column"),
        ({"moves": [True]}, "state.moves[0]", "string"),
        ({"moves": "12121212"}, "state.moves[7]", "already over"),
        ({"moves": "4" * 5000}, "state.moves", "more than 4000"),
        ({"board": [EMPTY] * 4 + ["X......", EMPTY]}, "state.board[4]", "floats in column 1"),
        ({"board": [EMPTY] * 5 + ["XX....."]}, "state.board", "2 X and 0 O"),
        ({"board": [EMPTY] * 5 + ["XY....."]}, "state.board[5]", "not 7 of"),
        ({"board": [EMPTY] * 4 + ["OO.....", "XXXX.OO"]}, "state.board", "after four in a row"),
        ({"board": [EMPTY] * 6, "moves": [1]}, "state", "not both"),
        ({"fen": "x"}, "state.fen", "unknown field"),
    ],
)
def test_bad_states_are_refused_with_their_cause(state, field, cause):
    with pytest.raises(InvalidRequest, match=cause) as error:
        read(state)
    assert error.value.field == field
