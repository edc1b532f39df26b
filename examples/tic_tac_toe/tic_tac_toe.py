"""Tic-tac-toe, as a plugin game. Moves are the squares 1 to 9."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from engine.contract import Move, Schema
from engine.errors import quote
from engine.games.game import Action, Array, Board, BoardGame, BoardPosition, Script

ACTION_NAMES = tuple("123456789")
WINNING_LINES = [
    (0, 1, 2),
    (3, 4, 5),
    (6, 7, 8),
    (0, 3, 6),
    (1, 4, 7),
    (2, 5, 8),
    (0, 4, 8),
    (2, 4, 6),
]


@dataclass(frozen=True)
class TicTacToePosition(BoardPosition):
    mover: frozenset[int] = frozenset()
    opponent: frozenset[int] = frozenset()
    first_player: bool = True

    def observation(self) -> Array:
        codes = [(square in self.mover) + 2 * (square in self.opponent) for square in range(9)]
        return np.array(codes, np.uint8)

    def legal_actions(self) -> list[Action]:
        return sorted({*range(9)} - self.mover - self.opponent)

    def play(self, action: Action) -> Self:
        return type(self)(self.opponent, self.mover | {action}, not self.first_player)

    def outcome(self, claim_draw: bool = True) -> float | None:
        if any(map(self.opponent.issuperset, WINNING_LINES)):
            return -1.0
        return None if self.legal_actions() else 0.0

    def spell(self, action: Action) -> str:
        return ACTION_NAMES[action]

    def parse(self, move: str) -> Action:
        if self.outcome() is not None or move not in map(self.spell, self.legal_actions()):
            raise ValueError(f"{quote(move)} is not an empty square of an unfinished game")
        return ACTION_NAMES.index(move)


class TicTacToeState(Schema):
    moves: list[Move] = []


class TicTacToe(BoardGame):
    name = "tic-tac-toe"
    encoding = 1
    action_names = ACTION_NAMES
    max_legal_actions = 9
    state_schema = TicTacToeState
    board = Board(
        3,
        3,
        codes=3,
        action_squares=np.arange(9)[:, None],
        action_kinds=np.zeros(9, np.int64),
        turn=np.arange(9),
    )

    def script(self, state: dict[str, Any]) -> Script[TicTacToePosition]:
        return Script(TicTacToePosition(), TicTacToeState.read(state, "state").moves)
