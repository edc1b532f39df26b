"""Chess: positions and request states.

The rules are in rules.py, the observation and the action ids in encoding.py, and
text parsing in notation.py. Numba is imported when a rule is first needed: reading a
position without moves needs none.
"""

from collections.abc import Sequence
from functools import cached_property
from io import StringIO
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Annotated, Any, Self

import chess
import numpy as np
from pydantic import Field

from engine.contract import MAX_MOVE_TEXT, MAX_MOVES, Schema, accept_move_text
from engine.errors import InvalidRequest, quote
from engine.games.chess import encoding, notation
from engine.games.chess.cursor import ChessCursor
from engine.games.chess.encoding import (
    CODE_COUNT,
    MIRROR,
    MOVES,
    OPPONENT,
    UNDER_PROMOTIONS,
    VERSION,
)
from engine.games.cursor import Cursor
from engine.games.formats import pgn
from engine.games.game import (
    Action,
    Array,
    Board,
    BoardGame,
    BoardPosition,
    InvalidMove,
    Script,
    Symmetry,
)
from engine.games.lazy_import import import_lazily
from engine.search.draw_clock import FADE_PLIES, DrawClock

if TYPE_CHECKING:
    from engine.games.chess import rules
else:
    rules = import_lazily("engine.games.chess.rules")

STANDARD_VARIANTS = {"", "standard", "chess", "normal", "classical", "from position"}
# The seventy-five-move rule ends the game here, so a higher clock or a longer history is moot.
MAX_CLOCK = 150
MIN_CONCESSION_CLOCK = 6  # a third occurrence takes 8 plies, of which 2 are still to be played
PAWN_CODES = (chess.PAWN, OPPONENT + chess.PAWN)

SUFFICIENT_PIECES = (chess.PAWN, chess.ROOK, chess.QUEEN)  # with any one, a side can still mate


def build_clock_tables() -> tuple[Array, Array]:
    """Return a DrawClock's `moves`, and its `resets` by code instead of by square."""
    squares = np.array([(move.from_square, move.to_square) for move in MOVES], np.uint8)
    resets = np.zeros((CODE_COUNT, 2, 2), np.bool_)
    rook_codes = encoding.CASTLING_ROOK, encoding.OPPONENT_CASTLING_ROOK
    for side, offset in enumerate((0, OPPONENT)):
        resets[offset + chess.PAWN, side, 0] = True
        capturable = [*range(offset + chess.PAWN, offset + chess.KING), rook_codes[side]]
        resets[capturable, 1 - side, 1] = True
    return np.stack([squares, squares ^ MIRROR]), resets


MOVE_SQUARES, CLOCK_RESETS = build_clock_tables()


def list_move_names(mirror: int, default_suffix: str) -> list[str]:
    """Return each action in UCI. `default_suffix` ends all but the under-promotions."""
    return [
        chess.SQUARE_NAMES[move.from_square ^ mirror]
        + chess.SQUARE_NAMES[move.to_square ^ mirror]
        + (chess.piece_symbol(move.promotion) if move.promotion else default_suffix)
        for move in MOVES
    ]


# [side (White, Black), promotes (no, yes), action]
MOVE_NAMES = np.array(
    [[list_move_names(mirror, suffix) for suffix in ("", "q")] for mirror in (0, MIRROR)], object
)
# By mirror, then action. Empty where the name depends on whether the piece is a pawn.
FIXED_NAMES: dict[int, list[str]] = {
    mirror: [
        name if move.promotion or move.to_square < chess.A8 else ""
        for move, name in zip(MOVES, MOVE_NAMES[side, 0], strict=True)
    ]
    for side, mirror in enumerate((0, MIRROR))
}


class ChessPosition(BoardPosition):
    squares: bytes  # [64] the observation
    history: tuple[bytes, ...]  # each `squares` since the last capture or pawn move, this one last
    mirror: int  # 0 if White is to move, MIRROR if Black is
    halfmove_clock: int
    ply: int  # 0 before White's first move

    def __init__(self, board: chess.Board) -> None:
        """Copy the current position of `board`. Its move stack is ignored."""
        ply = 2 * (board.fullmove_number - 1) + (not board.turn)
        self._set_fields((encoding.encode_board(board),), board.halfmove_clock, ply)

    def _set_fields(self, history: tuple[bytes, ...], halfmove_clock: int, ply: int) -> None:
        self.squares = history[-1]
        self.history = history
        self.halfmove_clock = halfmove_clock
        self.ply = ply
        self.first_player = ply % 2 == 0
        self.mirror = 0 if self.first_player else MIRROR

    def _create_successor(self, boards: tuple[bytes, ...], ply_count: int, reset: bool) -> Self:
        """Return the position `ply_count` plies later.

        `boards` are those of the new plies or, if one `reset` the clock, from the last such ply.
        """
        history = boards if reset else self.history + boards
        clock = len(boards) - 1 if reset else self.halfmove_clock + ply_count
        successor = object.__new__(type(self))
        successor._set_fields(history[-MAX_CLOCK - 1 :], clock, self.ply + ply_count)
        return successor

    def _pack_history(self) -> tuple[bytes, int]:
        """Return the `history` and `clock` of a kernel call. A FEN's clock can exceed int64."""
        return b"".join(self.history), min(self.halfmove_clock, MAX_CLOCK)

    @cached_property
    def board(self) -> chess.Board:
        """This position in python-chess, without a move stack. Callers must not modify it."""
        board = encoding.decode_board(self.squares, self.first_player)
        board.halfmove_clock = self.halfmove_clock
        board.fullmove_number = self.ply // 2 + 1
        return board

    def observation(self) -> Array:
        return np.frombuffer(bytearray(self.squares), np.uint8)

    def legal_actions(self) -> list[Action]:
        actions: list[Action] = rules.list_legal_actions(self.squares, self.mirror).tolist()
        return actions

    def is_legal(self, action: Action) -> bool:
        return rules.is_legal_action(self.squares, int(action))

    def play(self, action: Action) -> Self:
        if not 0 <= action < len(MOVES):  # kernels do not check bounds
            raise IndexError(f"action must be from 0 to {len(MOVES) - 1}, got {action}")
        squares, reset = rules.play_action(self.squares, int(action))
        return self._create_successor((squares.tobytes(),), 1, reset)

    def play_moves(self, moves: Sequence[str]) -> Self:
        """Play each run of plain UCI or SAN in one kernel call, and other text through `after`."""
        key_length = notation.PATTERN_KEY_LENGTH
        patterns = b"".join([notation.encode_pattern(move[:key_length]) for move in moves])
        position = self
        index = 0
        while index < len(moves):
            boards, clock = rules.play_patterns(position.squares, position.mirror, patterns, index)
            if ply_count := len(boards) - 1:
                reset = clock < ply_count
                reversible = boards[-clock - 1 :] if reset else boards[1:]
                history = tuple(map(np.ndarray.tobytes, reversible))
                position = position._create_successor(history, ply_count, reset)
                index += ply_count
            if index < len(moves):
                try:
                    position = position.after(moves[index])
                except ValueError as error:
                    raise InvalidMove(index, str(error)) from None
                index += 1
        return position

    def outcome(self, claim_draw: bool = True) -> float | None:
        outcome = rules.get_outcome(*self._pack_history(), claim_draw)
        if outcome == rules.ONGOING:
            return None
        return -1.0 if outcome == rules.CHECKMATED else 0.0

    def endings(self) -> dict[Action, float]:
        actions, outcomes = rules.find_endings(*self._pack_history(), self.mirror)
        return {
            action: float(outcome == rules.CHECKMATED)
            for action, outcome in zip(actions.tolist(), outcomes.tolist(), strict=True)
        }

    def concessions(self) -> list[Action]:
        if self.halfmove_clock < MIN_CONCESSION_CLOCK:
            return []
        return list(rules.find_concessions(*self._pack_history(), self.mirror).tolist())

    def get_value_bounds(self) -> tuple[float, float]:
        return -1.0 if self._can_mate(OPPONENT) else 0.0, 1.0 if self._can_mate(0) else 0.0

    def _can_mate(self, code_offset: int) -> bool:
        """`code_offset` is 0 for the side to move, and OPPONENT for the other."""
        if any(code_offset + piece in self.squares for piece in SUFFICIENT_PIECES):
            return True
        return not self.board.has_insufficient_material(self.first_player == (code_offset == 0))

    def get_draw_clock(self) -> DrawClock | None:
        plies_left = max(1, rules.CLAIMED_DRAW_CLOCK - self.halfmove_clock)
        if plies_left >= FADE_PLIES:
            return None
        return DrawClock(plies_left, MOVE_SQUARES, CLOCK_RESETS[self.observation()])

    def create_cursor(self) -> Cursor:
        return ChessCursor(*self._pack_history())

    def captures(self) -> list[Action]:
        return [action for action in self.legal_actions() if self._is_capture(MOVES[action])]

    def _is_capture(self, move: chess.Move) -> bool:
        if self.squares[move.to_square] == encoding.EN_PASSANT:
            return self.squares[move.from_square] == chess.PAWN
        return self.squares[move.to_square] != encoding.EMPTY

    def spell(self, action: Action) -> str:
        if name := FIXED_NAMES[self.mirror][action]:
            return name
        promotes = self.squares[MOVES[action].from_square] in PAWN_CODES
        return str(MOVE_NAMES[self.ply % 2, int(promotes), action])

    def spell_actions(self, actions: Sequence[Action]) -> list[str]:
        names = FIXED_NAMES[self.mirror]
        return [names[action] or self.spell(action) for action in actions]

    def spell_lines(self, lines: Array) -> list[list[str]]:
        # A read-only array has another Numba type, for which the kernel would be compiled again.
        lines = lines if lines.flags.writeable else lines.copy()
        moves, offsets = rules.trace_lines(*self._pack_history(), self.mirror, lines)
        names = MOVE_NAMES.take(moves).tolist()
        return [names[start:end] for start, end in pairwise(offsets.tolist())]

    def label(self, action: Action) -> str:
        # `san` pushes and pops the move, which other threads must not see.
        return self.board.copy(stack=False).san(chess.Move.from_uci(self.spell(action)))

    def state(self) -> dict[str, Any]:
        return {"fen": self.board.fen()}

    def after(self, move: str) -> Self:
        """A list of moves may hold null moves. Move numbers and the result are skipped."""
        if move in pgn.NULL_MOVES and not self.board.is_check():
            board = self.board.copy(stack=False)
            board.push(chess.Move.null())
            return type(self)(board)
        return self if notation.is_number_or_result(move) else self.play(self.parse(move))

    def parse(self, move: str) -> Action:
        pattern = notation.encode_pattern(move[: notation.PATTERN_KEY_LENGTH])
        action = rules.find_action(self.squares, self.mirror, pattern)
        if action != rules.NONE:
            return action
        parsed = notation.parse_move(self.board.copy(stack=False), move)
        return encoding.encode_move(parsed, self.mirror)


START_POSITION = ChessPosition(chess.Board())


def read_fen(fen: str) -> ChessPosition:
    """Raise ValueError if `fen` is malformed or cannot arise in a game."""
    return START_POSITION if fen == chess.STARTING_FEN else ChessPosition(notation.parse_fen(fen))


def read_pgn_start(game: pgn.PgnGame) -> ChessPosition:
    """Return the start position of `game`. Raise ValueError unless it is valid standard chess."""
    if game.error:
        raise ValueError(game.error)
    if game.tags.get("variant", "").lower() not in STANDARD_VARIANTS:
        raise ValueError(f"the variant {quote(game.tags['variant'])} is not standard chess")
    return read_fen(game.tags.get("fen", chess.STARTING_FEN))


def build_file_symmetry() -> Symmetry:
    """Return the left-right reflection, which holds once neither side can castle."""
    actions = [
        encoding.ACTIONS[move.from_square ^ 7, move.to_square ^ 7, move.promotion] for move in MOVES
    ]
    castling_codes = encoding.CASTLING_ROOK, encoding.OPPONENT_CASTLING_ROOK
    return Symmetry(np.arange(64) ^ 7, np.array(actions), unless=castling_codes)


class ChessState(Schema):
    fen: str | None = Field(None, max_length=200, description="Where `moves` start from.")
    moves: Annotated[list[str] | None, accept_move_text(notation.split_movetext)] = Field(
        None, max_length=MAX_MOVES, description='UCI or SAN, as a list or as "1. e4 e5".'
    )
    pgn: str | None = Field(
        None, max_length=MAX_MOVE_TEXT, description="One game; its end is searched."
    )


class Chess(BoardGame):
    name = "chess"
    encoding = VERSION
    action_names = tuple(MOVE_NAMES[0, 0])
    max_legal_actions = 256
    state_schema = ChessState
    board = Board(
        8,
        8,
        codes=CODE_COUNT,
        action_squares=np.array([(move.from_square, move.to_square) for move in MOVES]),
        action_kinds=np.array([(None, *UNDER_PROMOTIONS).index(move.promotion) for move in MOVES]),
        turn=np.arange(64) ^ MIRROR,
        symmetries=(build_file_symmetry(),),
    )

    def script(self, state: dict[str, Any]) -> Script[ChessPosition]:
        fields = ChessState.read(state, "state")
        if fields.pgn is None:
            try:
                start = START_POSITION if fields.fen is None else read_fen(fields.fen)
            except ValueError as error:
                raise InvalidRequest("state.fen", str(error)) from None
            return Script(start, fields.moves or [])
        if fields.fen or fields.moves:
            raise InvalidRequest("state", "give pgn alone, or fen and moves")
        games = list(islice(pgn.read_games(StringIO(fields.pgn, newline=None)), 2))
        try:
            if len(games) != 1:
                raise ValueError("it holds more than one game" if games else "it holds no game")
            start = read_pgn_start(games[0])
        except ValueError as error:
            raise InvalidRequest("state.pgn", str(error)) from None
        return Script(start, games[0].moves, "state.pgn")

    def warm_up(self) -> None:
        # The history must be long enough for `concessions` to call its kernel.
        position = START_POSITION.play_moves(["Nf3", "Nf6", "Ng1", "Ng8"] * 2).after("Nf3")
        action = position.legal_actions()[0]
        position.is_legal(action)
        position.outcome()
        position.endings()
        position.concessions()
        cursor = position.create_cursor()
        cursor.find_mating_action()
        cursor.push(cursor.list_actions()[0])
        position.spell_lines(np.array([[action]], np.int32))
