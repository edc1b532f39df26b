"""The rules of chess, as Numba kernels.

A board is its observation: uint8 [64], from the mover's side (see encoding.py). The codes
include castling and en passant rights, so two boards with the same side to move are a repetition
exactly if they are equal. Parameters that recur:

    squares   one board; `bytes` in the kernels that Python calls
    history   `bytes`: consecutive boards, oldest first, ending with the current one
    boards    uint8 [rows, 64]: a private copy of a history, with extra rows to play moves into
    clock     the halfmove clock: plies since the last capture or pawn move
    mirror    0 if White is to move, MIRROR if Black is
"""

from collections.abc import Callable
from typing import Any, cast

import chess
import numba
import numpy as np
from chess import A1, A8, BISHOP, C1, E1, G1, H1, KING, KNIGHT, PAWN, QUEEN, ROOK

from engine.games.chess.encoding import (
    CASTLING_ROOK,
    CODE_COUNT,
    EMPTY,
    EN_PASSANT,
    MIRROR,
    MOVES,
    OPPONENT,
    OPPONENT_CASTLING_ROOK,
    VERSION,
)
from engine.games.game import Array

# Numba freezes the imported constants into its cache, and invalidates it only if this file changes.
assert VERSION == 1, "update this file for the new chess encoding"

SQUARE_COUNT = 64
RANK_STEP = 8  # from a square to the one in front of it
ACTION_COUNT = len(MOVES)
NONE = -1  # no square or no action; pads the rows of tables

# Outcomes, for the side to move.
ONGOING = 0
DRAW = 1
CHECKMATED = 2

CLAIMED_DRAW_CLOCK = 100
CLAIMED_DRAW_REPETITIONS = 3
FORCED_DRAW_CLOCK = 150
FORCED_DRAW_REPETITIONS = 5

# A move pattern is what UCI or SAN says about a move, one byte per field. Squares are not mirrored.
PIECE_FIELD, ORIGIN_FILE_FIELD, ORIGIN_RANK_FIELD, TARGET_FIELD, PROMOTION_FIELD = range(5)
PATTERN_SIZE = 5
ANY = 8  # in the piece and origin fields
CASTLING = 9  # in the piece field; the target is then G1 or C1 for either side
UNMATCHABLE = 10  # in the piece field

# python-chess generates moves in these groups, in this order.
KING_EVASION, PIECE_MOVE, CASTLING_MOVE, PAWN_CAPTURE, PUSH, DOUBLE_PUSH, EN_PASSANT_MOVE = range(7)

# (files, ranks)
STRAIGHT_DIRECTIONS = ((0, 1), (1, 0), (-1, 0), (0, -1))
DIAGONAL_DIRECTIONS = ((1, 1), (-1, 1), (1, -1), (-1, -1))
KNIGHT_DIRECTIONS = ((1, 2), (-1, 2), (2, 1), (-2, 1), (2, -1), (-2, -1), (1, -2), (-1, -2))


def get_offset(move: chess.Move) -> tuple[int, int]:
    """Return the files and ranks from the origin of `move` to its target."""
    return move.to_square % 8 - move.from_square % 8, move.to_square // 8 - move.from_square // 8


def get_step(move: chess.Move) -> int:
    """Return the difference between consecutive squares on the path of `move`."""
    files, ranks = get_offset(move)
    step_count = 1 if (files, ranks) in KNIGHT_DIRECTIONS else max(abs(files), abs(ranks))
    return (move.to_square - move.from_square) // step_count


def list_capable_pieces(move: chess.Move) -> list[int]:
    """Return the piece types that can make `move` in some position."""
    files, ranks = get_offset(move)
    if move.promotion:
        return [PAWN]
    if (files, ranks) in KNIGHT_DIRECTIONS:
        return [KNIGHT]
    pieces = [QUEEN, BISHOP if files and ranks else ROOK]
    if max(abs(files), abs(ranks)) == 1 or (move.from_square == E1 and move.to_square in (C1, G1)):
        pieces.append(KING)
    if ranks == 1 or (files, ranks, move.from_square // 8) == (0, 2, 1):
        pieces.append(PAWN)
    return pieces


def build_action_tables() -> tuple[Array, Array]:
    """Return CAN_PLAY and CANDIDATES."""
    can_play = np.zeros((KING + 1, ACTION_COUNT), np.bool_)
    for action, move in enumerate(MOVES):
        for piece in list_capable_pieces(move):
            can_play[piece, action] = True
    max_queen_move_count = 27
    candidates = np.full((KING + 1, SQUARE_COUNT, max_queen_move_count + 1), NONE, np.int64)
    for piece in chess.PIECE_TYPES:
        for origin in chess.SQUARES:
            actions = np.flatnonzero(can_play[piece] & (origin == ORIGINS))
            candidates[piece, origin, : len(actions)] = actions
    return can_play, candidates


def build_rays(directions: tuple[tuple[int, int], ...]) -> Array:
    """Return [square, direction, 8]: the squares in each direction, nearest first, then NONE."""
    rays = np.full((SQUARE_COUNT, len(directions), 8), NONE, np.int8)
    for square in chess.SQUARES:
        for direction, (files, ranks) in enumerate(directions):
            for distance in range(1, 8):
                file = square % 8 + distance * files
                rank = square // 8 + distance * ranks
                if 0 <= file < 8 and 0 <= rank < 8:
                    rays[square, direction, distance - 1] = chess.square(file, rank)
    return rays


def build_attack_table() -> Array:
    """Return ATTACKS."""
    attacks = np.zeros((CODE_COUNT, len(RAY_DIRECTIONS), 8), np.bool_)
    for direction, (files, ranks) in enumerate(RAY_DIRECTIONS):
        is_diagonal = bool(files and ranks)
        attacks[OPPONENT + QUEEN, direction] = True
        attacks[OPPONENT + BISHOP, direction] = is_diagonal
        attacks[[OPPONENT + ROOK, OPPONENT_CASTLING_ROOK], direction] = not is_diagonal
        attacks[OPPONENT + KING, direction, 0] = True
        attacks[OPPONENT + PAWN, direction, 0] = is_diagonal and ranks > 0
    return attacks


def build_reach_table() -> Array:
    """Return REACHES."""
    reaches = np.zeros((KING + 1, SQUARE_COUNT, SQUARE_COUNT), np.bool_)
    for piece in chess.PIECE_TYPES:
        reaches[piece, ORIGINS[CAN_PLAY[piece]], TARGETS[CAN_PLAY[piece]]] = True
    return reaches


# [action]
ORIGINS = np.array([move.from_square for move in MOVES], np.int64)
TARGETS = np.array([move.to_square for move in MOVES], np.int64)
PROMOTIONS = np.array([move.promotion or QUEEN for move in MOVES], np.int8)  # if a pawn promotes
STEPS = np.array([get_step(move) for move in MOVES], np.int8)

# [piece type, action], and [piece type, origin, index]: the same actions as a list.
CAN_PLAY, CANDIDATES = build_action_tables()
REACHES = build_reach_table()  # [piece type, origin, target]: the piece has such an action

RAY_DIRECTIONS = STRAIGHT_DIRECTIONS + DIAGONAL_DIRECTIONS
RAYS = build_rays(RAY_DIRECTIONS)
KNIGHT_JUMPS = build_rays(KNIGHT_DIRECTIONS)[:, :, 0].copy()  # [square, direction]
ATTACKS = build_attack_table()  # [code, direction, index on the ray]: attacks the ray's source

# [code]: the piece type if the piece is the mover's, the piece type of either side, and the code
# that the opponent sees. An en passant right lasts one ply.
OWN_CODES = list(chess.PIECE_TYPES)
OPPONENT_CODES = [OPPONENT + piece for piece in chess.PIECE_TYPES]
OWN_PIECES = np.array([EMPTY, *OWN_CODES, *[EMPTY] * OPPONENT, ROOK, EMPTY, EMPTY], np.int8)
PIECES = np.array([EMPTY, *OWN_CODES, *OWN_CODES, ROOK, ROOK, EMPTY], np.int8)
FLIPPED_CODES = np.array(
    [EMPTY, *OPPONENT_CODES, *OWN_CODES, OPPONENT_CASTLING_ROOK, CASTLING_ROOK, EMPTY], np.uint8
)


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls.

    It keeps the GIL: a call takes microseconds, and reacquiring the GIL can take milliseconds.
    """
    return cast(Callable[P, R], numba.njit(function, cache=True))


def helper[R](function: Callable[..., R]) -> Callable[..., R]:
    """Compile a function that only kernels call, without wrappers, which shortens compilation.

    Callers wrap literal arguments in NumPy scalars, or each would compile a specialization.
    """
    options: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Callable[..., R], numba.njit(function, error_model="numpy", **options))


@helper
def is_attacked(squares: Array, square: int) -> bool:
    """Return whether a piece of the opponent attacks `square`."""
    for direction in range(RAYS.shape[1]):
        for index in range(RAYS.shape[2]):
            source = RAYS[square, direction, index]
            if source == NONE:
                break
            if ATTACKS[squares[source], direction, index]:
                return True
            if PIECES[squares[source]] != EMPTY:
                break
    for direction in range(KNIGHT_JUMPS.shape[1]):
        source = KNIGHT_JUMPS[square, direction]
        if source != NONE and squares[source] == OPPONENT + KNIGHT:
            return True
    return False


@helper
def is_in_check(squares: Array) -> bool:
    for square in range(SQUARE_COUNT):
        if squares[square] == KING:
            return is_attacked(squares, square)
    return False


@helper
def is_castling(squares: Array, origin: int, target: int) -> bool:
    return bool(squares[origin] == KING and origin == E1 and target in (G1, C1))


@helper
def can_castle(squares: Array, target: int) -> bool:
    """Check every condition of castling except that `target` is not attacked."""
    corner = H1 if target == G1 else A1
    step = 1 if target == G1 else -1
    if squares[corner] != CASTLING_ROOK:
        return False
    for square in range(E1 + step, corner, step):
        if squares[square] != EMPTY:
            return False
    return not is_attacked(squares, (E1 + target) // 2) and not is_in_check(squares)


@helper
def exposes_king(squares: Array, origin: int, target: int) -> bool:
    """Return whether the move leaves the mover in check. Edits `squares`, then restores it."""
    moved = squares[origin]
    captured = squares[target]
    is_en_passant = moved == PAWN and captured == EN_PASSANT
    squares[origin] = EMPTY
    squares[target] = moved
    if is_en_passant:
        squares[target - RANK_STEP] = EMPTY
    in_check = is_in_check(squares)
    squares[origin] = moved
    squares[target] = captured
    if is_en_passant:
        squares[target - RANK_STEP] = OPPONENT + PAWN
    return in_check


@helper
def is_legal(squares: Array, action: int) -> bool:
    """The one definition of a legal move. `action` may be any integer."""
    if not 0 <= action < ACTION_COUNT:
        return False
    origin = ORIGINS[action]
    target = TARGETS[action]
    step = STEPS[action]
    piece = OWN_PIECES[squares[origin]]
    if not CAN_PLAY[piece, action] or OWN_PIECES[squares[target]] != EMPTY:
        return False
    for square in range(origin + step, target, step):
        if PIECES[squares[square]] != EMPTY:
            return False
    # A pawn advances to an empty square, and captures on any other, EN_PASSANT included.
    if piece == PAWN and (step == RANK_STEP) != (squares[target] == EMPTY):
        return False
    if is_castling(squares, origin, target) and not can_castle(squares, target):
        return False
    return not exposes_king(squares, origin, target)


@helper
def generate_actions(squares: Array, actions: Array) -> int:
    """Write legal actions to `actions` until it is full, in no set order. Return their count."""
    count = 0
    for origin in range(SQUARE_COUNT):
        piece = OWN_PIECES[squares[origin]]
        for index in range(CANDIDATES.shape[2]):
            action = CANDIDATES[piece, origin, index]
            if action == NONE:
                break
            if is_legal(squares, action):
                actions[count] = action
                count += 1
                if count == len(actions):
                    return count
    return count


@helper
def get_move_group(squares: Array, origin: int, target: int, in_check: bool) -> int:
    if squares[origin] == KING and in_check:
        return KING_EVASION
    if squares[origin] != PAWN:
        return CASTLING_MOVE if is_castling(squares, origin, target) else PIECE_MOVE
    if squares[target] == EMPTY:
        return PUSH if target - origin == RANK_STEP else DOUBLE_PUSH
    return EN_PASSANT_MOVE if squares[target] == EN_PASSANT else PAWN_CAPTURE


@helper
def sort_actions(squares: Array, mirror: int, actions: Array, count: int) -> None:
    """Sort `actions[:count]` as python-chess does.

    That is by group, and then by descending origin, target and promotion, without mirroring.
    """
    in_check = is_in_check(squares)
    for end in range(count):
        action = actions[end]
        origin = ORIGINS[action]
        target = TARGETS[action]
        key = get_move_group(squares, origin, target, in_check)
        key = key * SQUARE_COUNT - (origin ^ mirror)
        key = key * SQUARE_COUNT - (target ^ mirror)
        key = key * QUEEN - PROMOTIONS[action]
        entry = key * ACTION_COUNT + action
        index = end
        while index > 0 and actions[index - 1] > entry:
            actions[index] = actions[index - 1]
            index -= 1
        actions[index] = entry
    for index in range(count):
        actions[index] %= ACTION_COUNT


@helper
def can_capture_en_passant(squares: Array, target: int) -> bool:
    """`squares[target]` must be EN_PASSANT."""
    for origin in range(target - RANK_STEP - 1, target - RANK_STEP + 2, 2):
        is_adjacent = origin // 8 == target // 8 - 1
        if is_adjacent and squares[origin] == PAWN and not exposes_king(squares, origin, target):
            return True
    return False


@helper
def is_promotion(squares: Array, action: int) -> bool:
    return bool(squares[ORIGINS[action]] == PAWN and TARGETS[action] >= A8)


@helper
def make_move(squares: Array, action: int, clock: int, successor: Array) -> int:
    """Write the board after a legal `action` to `successor`, and return its halfmove clock."""
    origin = ORIGINS[action]
    target = TARGETS[action]
    piece = OWN_PIECES[squares[origin]]
    for square in range(SQUARE_COUNT):
        successor[square ^ MIRROR] = FLIPPED_CODES[squares[square]]
    successor[origin ^ MIRROR] = EMPTY
    placed = PROMOTIONS[action] if is_promotion(squares, action) else piece
    successor[target ^ MIRROR] = OPPONENT + placed

    if piece == KING:
        for corner in (A1, H1):
            if successor[corner ^ MIRROR] == OPPONENT_CASTLING_ROOK:
                successor[corner ^ MIRROR] = OPPONENT + ROOK
        if is_castling(squares, origin, target):
            successor[(H1 if target == G1 else A1) ^ MIRROR] = EMPTY
            successor[(origin + target) // 2 ^ MIRROR] = OPPONENT + ROOK
    elif piece == PAWN:
        behind = (target - RANK_STEP) ^ MIRROR
        if squares[target] == EN_PASSANT:
            successor[behind] = EMPTY
        elif target - origin == 2 * RANK_STEP:
            successor[behind] = EN_PASSANT
            if not can_capture_en_passant(successor, behind):
                successor[behind] = EMPTY
    return 0 if piece == PAWN or PIECES[squares[target]] != EMPTY else clock + 1


@helper
def has_insufficient_material(squares: Array) -> bool:
    """Return whether the kings have only one knight, or only bishops on one square colour."""
    knight_count = 0
    bishop_colours = 0  # one bit per colour
    for square in range(SQUARE_COUNT):
        piece = PIECES[squares[square]]
        if piece == KNIGHT:
            knight_count += 1
        elif piece == BISHOP:
            bishop_colours |= 1 << (square // 8 + square) % 2
        elif piece != EMPTY and piece != KING:
            return False
    return knight_count + (bishop_colours & 1) + (bishop_colours >> 1) <= 1


@helper
def are_equal(boards: Array, row: int, other_row: int) -> bool:
    differences = 0
    for square in range(SQUARE_COUNT):
        differences |= boards[row, square] ^ boards[other_row, square]
    return differences == 0


@helper
def count_occurrences(boards: Array, row: int) -> int:
    """Count the boards up to `row` that equal it and have the same side to move."""
    count = 1
    for earlier in range(row - 2, -1, -2):
        count += are_equal(boards, row, earlier)
    return count


@helper
def compute_outcome(boards: Array, row: int, clock: int, claim_draw: bool) -> int:
    """Return ONGOING, DRAW or CHECKMATED for `boards[row]`."""
    squares = boards[row]
    if generate_actions(squares, np.empty(1, np.int64)) == 0:
        return CHECKMATED if is_in_check(squares) else DRAW
    max_clock = CLAIMED_DRAW_CLOCK if claim_draw else FORCED_DRAW_CLOCK
    max_repetitions = CLAIMED_DRAW_REPETITIONS if claim_draw else FORCED_DRAW_REPETITIONS
    if clock >= max_clock or has_insufficient_material(squares):
        return DRAW
    return DRAW if count_occurrences(boards, row) >= max_repetitions else ONGOING


@helper
def match_pattern(squares: Array, mirror: int, patterns: bytes, index: int) -> int:
    """Return the only legal action that fits pattern `index` of `patterns`, or else NONE."""
    offset = index * PATTERN_SIZE
    expected_piece = patterns[offset + PIECE_FIELD]
    file = patterns[offset + ORIGIN_FILE_FIELD]
    rank = patterns[offset + ORIGIN_RANK_FIELD]
    target = patterns[offset + TARGET_FIELD] ^ (0 if expected_piece == CASTLING else mirror)
    match = NONE
    for origin in range(SQUARE_COUNT):
        piece = OWN_PIECES[squares[origin]]
        if piece == EMPTY or (file != ANY and file != origin % 8):
            continue
        if rank != ANY and rank != (origin ^ mirror) // 8:
            continue
        actual_piece = CASTLING if is_castling(squares, origin, target) else piece
        if expected_piece != ANY and expected_piece != actual_piece:
            continue
        for candidate in range(CANDIDATES.shape[2]):
            action = CANDIDATES[piece, origin, candidate]
            if action == NONE:
                break
            if TARGETS[action] != target:
                continue
            promotion = PROMOTIONS[action] if is_promotion(squares, action) else EMPTY
            if promotion == patterns[offset + PROMOTION_FIELD] and is_legal(squares, action):
                if match != NONE:
                    return NONE
                match = action
    return match


@helper
def load_boards(history: bytes, row_count: int) -> Array:
    """Return [row_count, 64], with the boards of `history` in the first rows."""
    boards = np.empty((row_count, SQUARE_COUNT), np.uint8)
    for row in range(len(history) // SQUARE_COUNT):
        for square in range(SQUARE_COUNT):
            boards[row, square] = history[row * SQUARE_COUNT + square]
    return boards


@helper
def list_sorted_actions(squares: Array, mirror: int) -> Array:
    actions = np.empty(ACTION_COUNT, np.int64)
    count = generate_actions(squares, actions)
    sort_actions(squares, mirror, actions, count)
    return actions[:count]


@kernel
def list_legal_actions(squares: bytes, mirror: int) -> Array:
    """Return the legal actions, in the order of python-chess."""
    return list_sorted_actions(load_boards(squares, np.int64(1))[0], mirror)


@kernel
def is_legal_action(squares: bytes, action: int) -> bool:
    return is_legal(load_boards(squares, np.int64(1))[0], action)


@kernel
def play_action(squares: bytes, action: int) -> tuple[Array, bool]:
    """Return the board [64] after a legal `action`, and whether it resets the halfmove clock."""
    boards = load_boards(squares, np.int64(2))
    return boards[1], make_move(boards[0], action, np.int64(0), boards[1]) == 0


@kernel
def find_action(squares: bytes, mirror: int, pattern: bytes) -> int:
    """Return the only legal action that fits `pattern`, or else NONE."""
    return match_pattern(load_boards(squares, np.int64(1))[0], mirror, pattern, np.int64(0))


@kernel
def play_patterns(squares: bytes, mirror: int, patterns: bytes, start: int) -> tuple[Array, int]:
    """Play the patterns from index `start`, up to the first that fits no move or several.

    Returns the boards [played + 1, 64], starting with `squares`, and the number of plies since
    the last capture or pawn move among them, which is `played` if there was none.
    """
    pattern_count = len(patterns) // PATTERN_SIZE - start
    boards = load_boards(squares, pattern_count + 1)
    clock = 0
    for row in range(pattern_count):
        action = match_pattern(boards[row], mirror, patterns, start + row)
        if action == NONE:
            return boards[: row + 1], clock
        clock = make_move(boards[row], action, clock, boards[row + 1])
        mirror ^= MIRROR
    return boards, clock


@kernel
def get_outcome(history: bytes, clock: int, claim_draw: bool) -> int:
    """Return ONGOING, DRAW or CHECKMATED."""
    row_count = len(history) // SQUARE_COUNT
    return compute_outcome(load_boards(history, row_count), row_count - 1, clock, claim_draw)


@kernel
def find_endings(history: bytes, clock: int, mirror: int) -> tuple[Array, Array]:
    """Return the actions [count] that end the game, and the opponent's outcome [count] of each."""
    root = len(history) // SQUARE_COUNT - 1
    boards = load_boards(history, root + 2)
    actions = list_sorted_actions(boards[root], mirror)
    outcomes = np.empty(len(actions), np.int64)
    count = 0
    for index in range(len(actions)):
        next_clock = make_move(boards[root], actions[index], clock, boards[root + 1])
        outcomes[count] = compute_outcome(boards, root + 1, next_clock, np.bool_(True))
        actions[count] = actions[index]
        count += outcomes[count] != ONGOING
    return actions[:count], outcomes[:count]


@helper
def can_claim_draw(boards: Array, row: int, clock: int) -> bool:
    """Return whether a legal move from `boards[row]` allows a draw claim. Uses the next row."""
    actions = np.empty(ACTION_COUNT, np.int64)
    for index in range(generate_actions(boards[row], actions)):
        next_clock = make_move(boards[row], actions[index], clock, boards[row + 1])
        is_repeated = count_occurrences(boards, row + 1) >= CLAIMED_DRAW_REPETITIONS
        if is_repeated or next_clock >= CLAIMED_DRAW_CLOCK:
            return True
    return False


@kernel
def find_concessions(history: bytes, clock: int, mirror: int) -> Array:
    """Return the actions after which the opponent can draw by repetition or by the clock."""
    root = len(history) // SQUARE_COUNT - 1
    boards = load_boards(history, root + 3)
    repeated_rows = np.empty(root + 1, np.int64)
    repeated_count = 0
    for row in range(root, -1, -2):
        repeated_rows[repeated_count] = row
        repeated_count += count_occurrences(boards, row) >= CLAIMED_DRAW_REPETITIONS - 1
    actions = list_sorted_actions(boards[root], mirror)
    count = 0
    for index in range(len(actions)):
        action = actions[index]
        next_clock = make_move(boards[root], action, clock, boards[root + 1])
        may_draw = next_clock >= CLAIMED_DRAW_CLOCK - 1
        for goal in repeated_rows[:repeated_count]:
            # The reply captures nothing, so the moved piece must already be where `goal` has it.
            may_draw |= OWN_PIECES[boards[goal, TARGETS[action]]] != EMPTY
        if may_draw and can_claim_draw(boards, root + 1, next_clock):
            actions[count] = action
            count += 1
    return actions[:count]


@helper
def may_give_check(squares: Array, piece: int, action: int, king: int) -> bool:
    """A fast necessary condition for `action` to attack the opponent's king on square `king`."""
    origin = ORIGINS[action]
    target = TARGETS[action]
    if REACHES[piece, target, king] or REACHES[QUEEN, origin, king]:  # direct or discovered
        return True
    if piece == PAWN:
        return bool(target >= A8 or squares[target] == EN_PASSANT)
    return is_castling(squares, origin, target)


@helper
def generate_checks(boards: Array, row: int, actions: Array) -> int:
    """Write the legal checks from `boards[row]` to `actions`, and return their count.

    Uses the next row.
    """
    squares = boards[row]
    king = 0
    while squares[king] != OPPONENT + KING:
        king += 1
    count = 0
    for origin in range(SQUARE_COUNT):
        piece = OWN_PIECES[squares[origin]]
        for index in range(CANDIDATES.shape[2]):
            action = CANDIDATES[piece, origin, index]
            if action == NONE:
                break
            if may_give_check(squares, piece, action, king) and is_legal(squares, action):
                make_move(squares, action, np.int64(0), boards[row + 1])
                actions[count] = action
                count += is_attacked(boards[row + 1], king ^ MIRROR)
    return count


@kernel
def write_actions(boards: Array, row: int, only_checks: bool, actions: Array) -> int:
    """Write the legal actions from `boards[row]` to `actions`, and return their count."""
    if only_checks:
        return generate_checks(boards, row, actions)
    return generate_actions(boards[row], actions)


@kernel
def push_action(boards: Array, clocks: Array, row: int, action: int) -> int:
    """Fill `boards[row]` and `clocks[row]` by playing `action` from the row before.

    Returns ONGOING, DRAW or CHECKMATED.
    """
    clocks[row] = make_move(boards[row - 1], action, clocks[row - 1], boards[row])
    return compute_outcome(boards, row, clocks[row], np.bool_(True))


@kernel
def find_mating_action(boards: Array, row: int, scratch: Array) -> int:
    """Return an action from `boards[row]` that mates, or NONE. `scratch` is int64 [actions]."""
    for index in range(generate_checks(boards, row, scratch)):
        make_move(boards[row], scratch[index], np.int64(0), boards[row + 1])
        if generate_actions(boards[row + 1], scratch[-1:]) == 0:
            return int(scratch[index])
    return NONE


@kernel
def trace_lines(history: bytes, clock: int, mirror: int, lines: Array) -> tuple[Array, Array]:
    """Follow each line up to its first illegal move, or the end of the game.

    `lines` is int32 [line_count, max_length], padded with NONE. Returns `moves` and `offsets`
    [line_count + 1]: line i is `moves[offsets[i] : offsets[i + 1]]`. A move is a flat index
    into [side (White, Black), promotes (no, yes), action].
    """
    line_count, max_length = lines.shape
    root = len(history) // SQUARE_COUNT - 1
    boards = load_boards(history, root + max_length + 1)
    moves = np.empty(lines.size, np.int64)
    offsets = np.empty(line_count + 1, np.int64)
    offsets[0] = 0
    count = 0
    for line in range(line_count):
        line_clock = clock
        for ply in range(max_length):
            row = root + ply
            action = np.int64(lines[line, ply])
            if not 0 <= action < ACTION_COUNT:
                break
            if ply > 0:
                previous = np.int64(lines[line, ply - 1])
                line_clock = make_move(boards[row - 1], previous, line_clock, boards[row])
                if not is_legal(boards[row], action):
                    break
                if compute_outcome(boards, row, line_clock, np.bool_(True)) != ONGOING:
                    break
            side = (mirror // MIRROR + ply) % 2
            moves[count] = (2 * side + is_promotion(boards[row], action)) * ACTION_COUNT + action
            count += 1
        offsets[line + 1] = count
    return moves[:count], offsets
