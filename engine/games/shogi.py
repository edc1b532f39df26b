"""Shogi, on the rules of cshogi.

Encoding 1. The mover always plays up the board: for White, it is rotated 180°. An observation
holds one code per square, 9a = 0, 1a = 8, 1i = 80, and then 14 for the pieces in hand:

    0 empty    1..14 the mover's P L N S B R G K +P +L +N +S +B +R    15..28 the opponent's
    29..35     none to six or more of P L N S B R G in the mover's hand, then in the opponent's

It holds no repetitions; `endings` covers those. The actions are every step that some piece could
take from one square to another, then the drops, then the steps that promote.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Annotated, Any, Self

import cshogi
import numpy as np
from pydantic import Field

from engine.contract import MAX_MOVES, Schema, accept_move_text
from engine.errors import InvalidRequest, quote
from engine.games.cursor import Cursor
from engine.games.formats.move_text import split_moves
from engine.games.game import (
    Action,
    Array,
    Board,
    BoardGame,
    BoardPosition,
    InvalidMove,
    Script,
    Symmetry,
    unpad_lines,
)

HAND_PIECES = "PLNSBRG"
MAX_PIECE_COUNTS = {"P": 18, "L": 4, "N": 4, "S": 4, "B": 2, "R": 2, "G": 4, "K": 2}
# A draw can be claimed on this move, as in engine tournaments. A longer game has no such limit.
MAX_GAME_LENGTH = 512
REPETITION_LIMIT = 4  # occurrences of a position that end the game
FIRST_HAND_CODE = 29
MAX_ENCODED_HAND_COUNT = 6
MOVE16_MASK = 0x7FFF  # the bits of a cshogi move that hold its squares and promotion
SQUARES = np.arange(81)
# [side, square] cshogi's index of each square. Side 0 has Black to move, and side 1 White.
CSHOGI_SQUARES = np.stack([view // 9 + 9 * (8 - view % 9) for view in (SQUARES, 80 - SQUARES)])
# [side, cshogi's piece]
PIECE_CODES = np.array(
    [[*range(15), 0, 0, *range(15, 29)], [0, *range(15, 29), 0, 0, *range(1, 15)]]
)
HAND_ORDER = [cshogi.HAND_PIECE_SYMBOLS.index(piece) for piece in HAND_PIECES.lower()]


def generate_moves() -> Iterator[tuple[int, int, int]]:
    """Yield each action's origin, target, and 1 if it promotes. Drops have origins from 81."""
    steps = []
    for origin in range(81):
        for target in range(81):
            ranks = origin // 9 - target // 9
            files = abs(origin % 9 - target % 9)
            if origin != target and (
                0 in (ranks, files) or abs(ranks) == files or (ranks, files) == (2, 1)
            ):
                steps.append((origin, target))
    yield from ((origin, target, 0) for origin, target in steps)
    yield from ((81 + piece, target, 0) for piece in range(7) for target in range(81))
    yield from ((origin, target, 1) for origin, target in steps if min(origin, target) < 27)


def encode_move16(moves: Array) -> Array:
    """Return cshogi's 16-bit form [side, count] of `moves` [count, 3]."""
    indices = np.hstack([CSHOGI_SQUARES, np.tile(np.arange(81, 88), (2, 1))])
    return np.asarray(indices[:, moves[:, 1]] | indices[:, moves[:, 0]] << 7 | moves[:, 2] << 14)


MOVES = np.array(list(generate_moves()))
MOVE16S: list[list[int]] = encode_move16(MOVES).tolist()  # [side][action]
ACTIONS = np.zeros((2, MOVE16_MASK + 1), np.int16)  # [side, move16] the inverse of MOVE16S
np.put_along_axis(ACTIONS, np.array(MOVE16S), np.arange(len(MOVES)), axis=1)
NAMES: list[list[str]] = [list(map(cshogi.move_to_usi, moves)) for moves in MOVE16S]
ACTIONS_BY_NAME = [{name.lower(): action for action, name in enumerate(names)} for names in NAMES]


def build_file_symmetry() -> Symmetry:
    """Return the left-right reflection."""
    squares = np.array([*np.fliplr(SQUARES.reshape(9, 9)).flat, *range(81, 95)])
    images = encode_move16(np.column_stack([squares[MOVES[:, :2]], MOVES[:, 2]]))
    return Symmetry(squares, ACTIONS[0][images[0]])


# A linked list of a game's positions, newest first: the Zobrist hash, whether the side to move is
# in check, and the rest of the list.
type History = tuple[int, bool, History | None]


def extend_history(history: History | None, board: Any) -> History:
    return board.zobrist_hash(), board.is_check(), history


def judge_repetition(history: History) -> float | None:
    """Return the mover's outcome if the newest position has occurred REPETITION_LIMIT times.

    It is a draw, unless one side has given check throughout, and so loses.
    """
    occurrence_count = 0
    checks: list[bool] = []
    entry: History | None = history
    while entry:
        key, in_check, entry = entry
        occurrence_count += key == history[0]
        if occurrence_count == REPETITION_LIMIT:
            return 1.0 if all(checks[::2]) else -1.0 if all(checks[1::2]) else 0.0
        checks.append(in_check)
    return None


def list_keys(history: History | None) -> list[int]:
    """Return the Zobrist hashes in `history`."""
    keys = []
    while history:
        key, _, history = history
        keys.append(key)
    return keys


def push_if_legal(board: Any, move16: int) -> bool:
    """Play `move16` on a cshogi board if it is legal."""
    move = board.move_from_move16(move16)
    is_legal = move in board.legal_moves
    if is_legal:
        board.push(move)
    return is_legal


class ShogiPosition(BoardPosition):
    def __init__(self, board: Any, move_number: int, history: History) -> None:
        """Record the position on a cshogi `board`, which takes kilobytes and so is not kept."""
        self.sfen = f"{board.sfen().rpartition(' ')[0]} {move_number}"
        self.move_number = move_number
        self.history = history  # starts with this position
        self.side: int = board.turn
        self.first_player = self.side == cshogi.BLACK

    def create_board(self) -> Any:
        return cshogi.Board(self.sfen)

    def observation(self) -> Array:
        board = self.create_board()
        hands = board.pieces_in_hand
        codes = np.empty(len(SQUARES) + 2 * len(HAND_PIECES), np.uint8)
        pieces = np.frombuffer(bytes(board.pieces), np.uint8)
        codes[: len(SQUARES)] = PIECE_CODES[self.side].take(pieces.take(CSHOGI_SQUARES[self.side]))
        codes[len(SQUARES) :] = [
            FIRST_HAND_CODE + min(hand[piece], MAX_ENCODED_HAND_COUNT)
            for hand in (hands[self.side], hands[1 - self.side])
            for piece in HAND_ORDER
        ]
        return codes

    @cached_property
    def legal_action_array(self) -> Array:
        moves = np.fromiter(self.create_board().legal_moves, int)
        return np.asarray(ACTIONS[self.side].take(moves & MOVE16_MASK))

    def legal_actions(self) -> list[Action]:
        return list(self.legal_action_array.tolist())

    def is_legal(self, action: Action) -> bool:
        return action in self.legal_action_array

    def captures(self) -> list[Action]:
        legal = self.legal_action_array
        return list(legal[self.observation()[MOVES[legal, 1]] > 0].tolist())

    def play(self, action: Action) -> Self:
        board = self.create_board()
        board.push_move16(MOVE16S[self.side][action])
        return type(self)(board, self.move_number + 1, extend_history(self.history, board))

    def play_moves(self, moves: Sequence[str]) -> Self:
        """Play all `moves` on one cshogi board."""
        if not moves:
            return self
        board = self.create_board()
        history = self.history
        for index, move in enumerate(moves):
            side = (self.side + index) % 2
            action = find_action(move, side)
            if action is None or not push_if_legal(board, MOVE16S[side][action]):
                position = type(self)(board, self.move_number + index, history)
                raise InvalidMove(index, position.describe_illegal_move(move))
            history = extend_history(history, board)
        return type(self)(board, self.move_number + len(moves), history)

    def outcome(self, claim_draw: bool = True) -> float | None:
        if not len(self.legal_action_array):
            return -1.0
        if (outcome := judge_repetition(self.history)) is not None:
            return outcome
        return 0.0 if claim_draw and self.move_number == MAX_GAME_LENGTH + 1 else None

    def endings(self) -> dict[Action, float]:
        """Only a move that leaves no reply, or repeats a position, needs its outcome computed.

        The draw at MAX_GAME_LENGTH is left out: it holds for every move, so none would be searched.
        """
        earlier_keys = set(list_keys(self.history))
        board = self.create_board()
        endings = {}
        for move in list(board.legal_moves):
            board.push(move)
            if board.is_game_over():
                endings[move] = 1.0
            elif board.zobrist_hash() in earlier_keys:
                outcome = judge_repetition(extend_history(self.history, board))
                if outcome is not None:
                    endings[move] = 0.0 - outcome
            board.pop()
        actions = ACTIONS[self.side]
        return {int(actions[move & MOVE16_MASK]): value for move, value in endings.items()}

    def concessions(self) -> list[Action]:
        counts = Counter(list_keys(self.history))
        goals = {key for key, count in counts.items() if count >= REPETITION_LIMIT - 1}
        if not goals:
            return []
        board = self.create_board()
        concessions = []
        for action in self.legal_actions():
            board.push_move16(MOVE16S[self.side][action])
            history = extend_history(self.history, board)
            for reply in list(board.legal_moves):
                board.push(reply)
                is_repeated = board.zobrist_hash() in goals
                if is_repeated and judge_repetition(extend_history(history, board)) != 1:
                    concessions.append(action)
                board.pop()
            board.pop()
        return concessions

    def create_cursor(self) -> Cursor:
        return ShogiCursor(self)

    def spell(self, action: Action) -> str:
        return NAMES[self.side][action]

    def spell_actions(self, actions: Sequence[Action]) -> list[str]:
        names = NAMES[self.side]
        return [names[action] for action in actions]

    def spell_lines(self, lines: Array) -> list[list[str]]:
        board = self.create_board()
        earlier_keys = set(list_keys(self.history))
        names = NAMES[self.side]
        return [
            self._trace_line(board, earlier_keys, line) if len(line) > 1 else [names[line[0]]]
            for line in unpad_lines(lines)
        ]

    def _trace_line(self, board: Any, earlier_keys: set[int], line: list[Action]) -> list[str]:
        """Return `spell_line(line)`. Plays the line on `board`, and then restores `board`.

        `earlier_keys` holds at least the hashes in `history`, and gains those of the line.
        """
        history = self.history
        moves = []
        for ply, action in enumerate(line):
            side = (self.side + ply) % 2
            if not push_if_legal(board, MOVE16S[side][action]):
                break
            moves.append(NAMES[side][action])
            history = extend_history(history, board)
            if self.move_number + ply == MAX_GAME_LENGTH:
                break
            if history[0] in earlier_keys and judge_repetition(history) is not None:
                break
            earlier_keys.add(history[0])
        for _ in moves:
            board.pop()
        return moves

    def parse(self, move: str) -> Action:
        action = find_action(move, self.side)
        if action is None or not self.is_legal(action):
            raise ValueError(self.describe_illegal_move(move))
        return action

    def describe_illegal_move(self, move: str) -> str:
        return f"{quote(move)} is not a legal move in {self.sfen}"

    def state(self) -> dict[str, Any]:
        return {"sfen": self.sfen}


class ShogiCursor(Cursor):
    """A repetition, the move limit and a declared win (nyugyoku) all end a line without mate."""

    nodes_per_simulation = 100

    def __init__(self, position: ShogiPosition) -> None:
        self.board = position.create_board()
        self.move_number = position.move_number
        self.key_counts = Counter(list_keys(position.history))
        self.can_claim = position.outcome() is not None or self.board.is_nyugyoku()

    def push(self, action: Action) -> float | None:
        board = self.board
        board.push_move16(MOVE16S[board.turn][action])
        key = board.zobrist_hash()
        count = self.key_counts.get(key, 0) + 1
        self.key_counts[key] = count
        self.move_number += 1
        if board.is_game_over():
            return -1.0
        is_drawn = count >= REPETITION_LIMIT or self.move_number == MAX_GAME_LENGTH + 1
        return 0.0 if is_drawn or board.is_nyugyoku() else None

    def pop(self) -> None:
        key = self.board.zobrist_hash()
        if count := self.key_counts.pop(key) - 1:
            self.key_counts[key] = count
        self.move_number -= 1
        self.board.pop()

    def can_avoid_mate_by_claim(self) -> bool:
        return self.can_claim

    def list_actions(self) -> list[Action]:
        actions = ACTIONS[self.board.turn].data
        return [actions[move & MOVE16_MASK] for move in self.board.legal_moves]

    def list_checks(self) -> list[Action]:
        actions = ACTIONS[self.board.turn].data
        return [actions[move & MOVE16_MASK] for move in self.board.check_moves]

    def find_mating_action(self) -> Action | None:
        board = self.board
        for move in board.check_moves:
            board.push(move)
            is_mate = board.is_game_over()
            board.pop()
            if is_mate:
                return int(ACTIONS[board.turn, move & MOVE16_MASK])
        return None

    def get_key(self) -> int:
        return int(self.board.zobrist_hash())


def find_action(move: str, side: int) -> Action | None:
    """Return the action, legal or not, that `move` names for `side`."""
    text = move[:40].strip().lower()
    action = ACTIONS_BY_NAME[side].get(text)
    if action is None:
        return ACTIONS_BY_NAME[side].get(re.sub(r"^\d+\.+\s*|[-x=]", "", text))
    return action


def read_sfen(sfen: str, is_tsume: bool = False) -> ShogiPosition:
    """Raise ValueError if `sfen` is malformed or cannot arise in a game. cshogi checks neither.

    In a tsume (a mating problem), the side to move may have no king.
    """
    tokens = sfen.split()
    tokens = tokens[1:] if tokens and tokens[0].lower() == "sfen" else tokens
    if [token.lower() for token in tokens] == ["startpos"]:
        tokens = cshogi.STARTING_SFEN.split()
    rank_pattern = r"(?:\+?[PLNSBRplnsbr]|[GKgk1-9])+"
    hand_pattern = r"-|(?:(?:[1-9]\d?)?[PLNSBRGplnsbrg])+"
    parts = re.fullmatch(
        rf"((?:{rank_pattern}/){{8}}{rank_pattern}) ([bwBW]) ({hand_pattern})(?: (\d{{1,4}}))?",
        " ".join(tokens),
        re.ASCII,
    )
    if not parts:
        raise ValueError(f"{quote(sfen)} is not an SFEN: nine ranks, b or w, and the hands")
    ranks = [
        re.findall(r"\+?.", re.sub(r"\d", lambda gap: "." * int(gap[0]), rank))
        for rank in parts[1].split("/")
    ]
    if set(map(len, ranks)) != {9}:
        raise ValueError("a rank does not have nine squares")
    in_hand: Counter[str] = Counter()
    for count, name in re.findall(r"(\d*)([A-Za-z])", parts[3]):
        in_hand[name] += int(count or 1)
    side, other = ("b", "w") if parts[2].lower() == "b" else ("w", "b")
    optional_king = {"b": "K", "w": "k"}[side] if is_tsume else None
    if violation := find_violation(ranks, in_hand, optional_king):
        raise ValueError(f"impossible position: {violation}")
    hands = "".join(f"{count}{name}" for name, count in in_hand.items()) or "-"
    if cshogi.Board(f"{parts[1]} {other} {hands} 1").is_check():
        raise ValueError("impossible position: the side that is not to move is in check")
    board = cshogi.Board(f"{parts[1]} {side} {hands} 1")
    return ShogiPosition(board, max(1, int(parts[4] or 1)), extend_history(None, board))


def find_violation(
    ranks: list[list[str]], in_hand: Counter[str], optional_king: str | None
) -> str | None:
    """Return why a board of `ranks` and the pieces `in_hand` cannot arise, or None if they can."""
    on_board = Counter(piece for rank in ranks for piece in rank)
    if any(on_board[king] > 1 or (not on_board[king] and king != optional_king) for king in "Kk"):
        return "each side needs one king"
    kinds = Counter(piece[-1].upper() for piece in (on_board + in_hand).elements())
    if any(kinds[kind] > limit for kind, limit in MAX_PIECE_COUNTS.items()):
        return "there are more pieces of a kind than a set has"
    if {*ranks[0]} & {*"PLN"} or {*ranks[8]} & {*"pln"} or "N" in ranks[1] or "n" in ranks[7]:
        return "a piece stands where it could never move again"
    if any(file.count(pawn) > 1 for file in zip(*ranks, strict=True) for pawn in "Pp"):
        return "a side has two pawns on one file"
    return None


START_POSITION = read_sfen("startpos")


class ShogiState(Schema):
    sfen: str | None = Field(None, max_length=300, description="Where `moves` start from.")
    moves: Annotated[list[str] | None, accept_move_text(split_moves)] = Field(
        None, max_length=MAX_MOVES, description='USI, as a list or as "7g7f 3c3d 8h2b+ 3a2b B*4e".'
    )


class Shogi(BoardGame):
    name = "shogi"
    encoding = 1
    action_names = NAMES[0]
    max_legal_actions = 600  # the known maximum is 593
    centipawn_scale = 900
    state_schema = ShogiState
    board = Board(
        9,
        9,
        codes=36,
        action_squares=MOVES[:, :2],
        action_kinds=MOVES[:, 2],
        turn=np.array([*range(80, -1, -1), *range(88, 95), *range(81, 88)]),
        symmetries=(build_file_symmetry(),),
        kind_square=0,
    )

    def script(self, state: dict[str, Any]) -> Script[ShogiPosition]:
        fields = ShogiState.read(state, "state")
        try:
            start = START_POSITION if fields.sfen is None else read_sfen(fields.sfen)
        except ValueError as error:
            raise InvalidRequest("state.sfen", str(error)) from None
        return Script(start, fields.moves or [])
