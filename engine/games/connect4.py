"""Connect Four.

Encoding 1. Action c drops a disc in column c + 1. An observation holds one code per square,
0 empty, 1 the mover's, 2 the opponent's:

     0  1  2  3  4  5  6    top row
     7  8  9 10 11 12 13
          ...
    35 36 37 38 39 40 41    bottom row
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from engine.contract import MAX_MOVES, Move, Schema, accept_move_text
from engine.errors import InvalidRequest, quote
from engine.games.game import Action, Array, Board, BoardGame, BoardPosition, Script, Symmetry

HEIGHT = 6
WIDTH = 7
COLUMNS = tuple("1234567")
SQUARES = np.arange(HEIGHT * WIDTH).reshape(HEIGHT, WIDTH)

# Bitboards run up each column and leave a padding bit on top, so that no line wraps.
STRIDE = HEIGHT + 1
SQUARE_BITS = np.array(
    [1 << (column * STRIDE + HEIGHT - 1 - row) for row in range(HEIGHT) for column in range(WIDTH)]
)
TOP_BITS = [int(bit) for bit in SQUARE_BITS[:WIDTH]]
BOTTOM_BITS = [int(bit) for bit in SQUARE_BITS[-WIDTH:]]
FULL_BOARD = int(SQUARE_BITS.sum())
ACTIONS = {name: action for action, name in enumerate(COLUMNS)}
LINE_STEPS = (1, STRIDE - 1, STRIDE, STRIDE + 1)  # vertical, diagonal, horizontal, diagonal
TOKEN_PATTERN = re.compile(r"(?<![\w.])(?P<number>[0-9]{1,2})\.+|(?!\.$)[^\s,;]")


def has_four(discs: int) -> bool:
    for step in LINE_STEPS:
        pairs = discs & (discs >> step)
        if pairs & (pairs >> 2 * step):
            return True
    return False


def find_landing_bit(discs: int, action: Action) -> int:
    """Return the bit of the lowest empty square in column `action`, or 0 if it is full."""
    return (discs + BOTTOM_BITS[action]) & ~discs & FULL_BOARD


@dataclass(frozen=True)
class Connect4Position(BoardPosition):
    mover: int = 0
    opponent: int = 0
    first_player: bool = True

    def observation(self) -> Array:
        codes = (SQUARE_BITS & self.mover != 0) + 2 * (SQUARE_BITS & self.opponent != 0)
        return np.asarray(codes, np.uint8)

    def is_legal(self, action: Action) -> bool:
        return not (self.mover | self.opponent) & TOP_BITS[action]

    def legal_actions(self) -> list[Action]:
        discs = self.mover | self.opponent
        return [action for action, top_bit in enumerate(TOP_BITS) if not discs & top_bit]

    def play(self, action: Action) -> Self:
        disc = find_landing_bit(self.mover | self.opponent, action)
        return type(self)(self.opponent, self.mover | disc, not self.first_player)

    def play_moves(self, moves: Sequence[str]) -> Self:
        """Drop all discs but the last, and only then check that the game had not ended."""
        mover = self.mover
        opponent = self.opponent
        for move in moves[:-1]:
            action = ACTIONS.get(move)
            if action is None or not (disc := find_landing_bit(mover | opponent, action)):
                return super().play_moves(moves)
            mover, opponent = opponent, mover | disc
        if len(moves) > 1 and not has_four(mover):
            first_player = self.first_player == (len(moves) % 2 == 1)
            with suppress(ValueError):
                return type(self)(mover, opponent, first_player).after(moves[-1])
        return super().play_moves(moves)  # finds the index of an invalid move

    def outcome(self, claim_draw: bool = True) -> float | None:
        if has_four(self.opponent):
            return -1.0
        return 0.0 if self.mover | self.opponent == FULL_BOARD else None

    def endings(self) -> dict[Action, float]:
        discs = self.mover | self.opponent
        endings = {}
        for action in range(WIDTH):
            if disc := find_landing_bit(discs, action):
                if has_four(self.mover | disc):
                    endings[action] = 1.0
                elif discs | disc == FULL_BOARD:
                    endings[action] = 0.0
        return endings

    def concessions(self) -> list[Action]:
        """Only the last disc draws."""
        empty_count = (FULL_BOARD ^ self.mover ^ self.opponent).bit_count()
        return super().concessions() if empty_count == 2 else []

    def spell(self, action: Action) -> str:
        return COLUMNS[action]

    def spell_line(self, line: Sequence[Action]) -> list[str]:
        mover = self.mover
        opponent = self.opponent
        moves = []
        for action in line:
            if not (disc := find_landing_bit(mover | opponent, action)):
                break
            moves.append(COLUMNS[action])
            mover, opponent = opponent, mover | disc
            if has_four(opponent):
                break
        return moves

    def state(self) -> dict[str, Any]:
        cells = np.array(list(".XO" if self.first_player else ".OX"))[self.observation()]
        return {"board": ["".join(row) for row in cells.reshape(HEIGHT, WIDTH)]}

    def parse(self, move: str) -> Action:
        if move.strip() not in COLUMNS:
            raise ValueError(f"{quote(move)} is not a column from 1 to 7")
        if self.outcome() is not None:
            raise ValueError("the game is already over")
        action = COLUMNS.index(move.strip())
        if not self.is_legal(action):
            raise ValueError(f"column {action + 1} is full")
        return action


def split_columns(text: str) -> list[str]:
    """Return the moves in `text`, one character each.

    Columns are digits too, so digits before a period are a move number only if they count the
    moves before them, singly or in pairs. At the end of `text`, they are otherwise columns.
    """
    text = text.rstrip()
    moves: list[str] = []
    is_numbered = False
    for match in TOKEN_PATTERN.finditer(text):
        if not match["number"]:
            moves.append(match[0])
            continue
        is_expected = int(match["number"]) in (len(moves) + 1, len(moves) // 2 + 1)
        is_number = is_expected and (is_numbered or not moves)
        is_last = match.end() == len(text)
        if is_number == is_last:
            raise ValueError(f"{quote(match[0])} is ambiguous: it could be a move number or a move")
        if is_last:
            moves.extend(match["number"])
        is_numbered = True
    return moves


class Connect4State(Schema):
    moves: Annotated[list[Move] | None, accept_move_text(split_columns, list[Move])] = Field(
        None, max_length=MAX_MOVES, description='Columns 1 to 7, as a list or as "4453".'
    )
    board: list[str] | None = Field(
        None,
        min_length=HEIGHT,
        max_length=HEIGHT,
        description="Six rows of `X`, `O` and `.`, top row first. X moves first.",
    )


def read_board(rows: list[str]) -> Connect4Position:
    rows = ["".join(row.split()).upper() for row in rows]
    for index, row in enumerate(rows):
        if not re.fullmatch(r"[XO.]{7}", row):
            raise InvalidRequest(f"state.board[{index}]", f"{quote(row)} is not 7 of X, O and .")
    cells = np.array([list(row) for row in rows])
    floating = np.argwhere((cells[:-1] != ".") & (cells[1:] == "."))
    if len(floating):
        row_index, column = floating[0]
        raise InvalidRequest(f"state.board[{row_index}]", f"a disc floats in column {column + 1}")
    x_discs, o_discs = (int(SQUARE_BITS[cells.ravel() == disc].sum()) for disc in "XO")
    x_surplus = x_discs.bit_count() - o_discs.bit_count()
    if x_surplus not in (0, 1):
        counts = f"{x_discs.bit_count()} X and {o_discs.bit_count()} O"
        raise InvalidRequest("state.board", f"{counts} cannot arise: X moves first, then in turn")
    position = (
        Connect4Position(o_discs, x_discs, False)
        if x_surplus
        else Connect4Position(x_discs, o_discs)
    )
    if has_four(position.mover):
        raise InvalidRequest("state.board", "play went on after four in a row")
    return position


class Connect4(BoardGame):
    name = "connect4"
    encoding = 1
    action_names = COLUMNS
    max_legal_actions = WIDTH
    state_schema = Connect4State
    board = Board(
        HEIGHT,
        WIDTH,
        codes=3,
        action_squares=SQUARES.T,
        action_kinds=np.zeros(WIDTH, np.int64),
        turn=SQUARES.ravel(),
        symmetries=(Symmetry(SQUARES[:, ::-1].ravel(), np.arange(WIDTH)[::-1]),),
    )

    def script(self, state: dict[str, Any]) -> Script[Connect4Position]:
        fields = Connect4State.read(state, "state")
        if fields.board is None:
            return Script(Connect4Position(), fields.moves or [])
        if fields.moves:
            raise InvalidRequest("state", "give moves or board, not both")
        return Script(read_board(fields.board), [])
