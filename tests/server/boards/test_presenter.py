from dataclasses import dataclass

import numpy as np

from engine.games.game import Board, BoardPosition
from examples.tic_tac_toe.tic_tac_toe import TicTacToe
from server.boards.presenter import Presenter


@dataclass(frozen=True)
class RacePosition(BoardPosition):
    """A row of three squares, as the mover sees it. It does not say whose turn it is."""

    def observation(self):
        return np.array([1, 0, 0], np.uint8)

    def legal_actions(self):
        return [0]

    def spell(self, action):
        return "advance"


class Race(TicTacToe):
    board = Board(1, 3, 3, np.array([[0, 1]]), np.zeros(1, int), turn=np.array([2, 1, 0]))


def test_a_grid_is_drawn_from_the_first_players_side():
    grid = Presenter(Race()).describe_position(RacePosition(), is_first_player=False).grid
    assert (grid.rows, grid.moves) == ([["", "", "O"]], {"advance": [(0, 2), (0, 1)]})


def test_the_example_plugins_grid_shows_both_players():
    game = TicTacToe()
    grid = Presenter(game).describe_position(game.read({"moves": [5, 1, 3]}), False).grid
    assert grid.rows == [["O", "", "X"], ["", "X", ""], ["", "", ""]]
    assert grid.moves["9"] == [(2, 2)]


def test_players_alternate_unless_the_position_says_whose_turn_it_is():
    presenter = Presenter(TicTacToe())
    assert [presenter.is_first_player(RacePosition(), ply) for ply in (0, 1)] == [True, False]
    assert presenter.is_first_player(TicTacToe().read({}), 1)
