"""The chess cursor: one array of boards, into which the kernels play moves."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

import numpy as np

from engine.games.cursor import MAX_CURSOR_PLIES, Cursor
from engine.games.game import Action
from engine.games.lazy_import import import_lazily

if TYPE_CHECKING:
    from engine.games.chess import rules
else:
    rules = import_lazily("engine.games.chess.rules")


class ChessCursor(Cursor):
    nodes_per_simulation = 55

    def __init__(self, history: bytes, clock: int) -> None:
        """`history` and `clock` are as in rules.py."""
        self.is_draw_claimable = rules.get_outcome(history, clock, True) == rules.DRAW
        scratch = bytes((MAX_CURSOR_PLIES + 1) * rules.SQUARE_COUNT)
        codes = np.frombuffer(bytearray(history + scratch), np.uint8)
        self.boards = codes.reshape(-1, rules.SQUARE_COUNT)
        self.row = len(history) // rules.SQUARE_COUNT - 1
        self.clocks = np.full(len(self.boards), clock, np.int64)
        self.actions = np.empty(rules.ACTION_COUNT, np.int64)
        self.outcomes = {rules.ONGOING: None, rules.DRAW: 0.0, rules.CHECKMATED: -1.0}

    def push(self, action: Action) -> float | None:
        self.row += 1
        return self.outcomes[rules.push_action(self.boards, self.clocks, self.row, action)]

    def pop(self) -> None:
        self.row -= 1

    def can_avoid_mate_by_claim(self) -> bool:
        return self.is_draw_claimable

    def list_actions(self) -> list[Action]:
        return self._generate_actions(only_checks=False)

    def list_checks(self) -> list[Action]:
        return self._generate_actions(only_checks=True)

    def _generate_actions(self, only_checks: bool) -> list[Action]:
        count = rules.write_actions(self.boards, self.row, only_checks, self.actions)
        actions: list[Action] = self.actions[:count].tolist()
        return actions

    def find_mating_action(self) -> Action | None:
        action = rules.find_mating_action(self.boards, self.row, self.actions)
        return None if action == rules.NONE else action

    def get_key(self) -> Hashable:
        return hash(self.boards[self.row].tobytes())
