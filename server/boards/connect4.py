"""Connect Four, in a player's words."""

from functools import partial

import numpy as np

from engine.games.connect4 import LINE_STEPS, SQUARE_BITS, WIDTH, Connect4Position, split_columns
from server.boards.presenter import Cell, PositionDetails, Presenter
from server.records.record import ListedGame, MoveTree


def find_winning_cells(discs: int) -> list[Cell]:
    """Return every disc of the bitboard `discs` that is part of four in a row."""
    winning = 0
    for step in LINE_STEPS:
        pairs = discs & (discs >> step)
        starts = pairs & (pairs >> 2 * step)
        for offset in range(4):
            winning |= starts << offset * step
    return [divmod(square, WIDTH) for square in np.flatnonzero(SQUARE_BITS & winning).tolist()]


class Connect4Presenter(Presenter):
    side_names = ("Red", "Yellow")

    def describe_position(
        self, position: Connect4Position, is_first_player: bool
    ) -> PositionDetails:
        outcome = position.outcome()
        if outcome is None:
            return PositionDetails()
        reason = "four in a row" if outcome else "a full board"
        return PositionDetails(reason=reason, winning_line=find_winning_cells(position.opponent))

    def list_games(self, text: str) -> list[ListedGame]:
        return [ListedGame(partial(MoveTree.from_line, split_columns(text)))]
