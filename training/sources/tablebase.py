"""Exact distances to mate in pawnless chess endgames of up to four pieces, by retrograde analysis.

A teacher's shallow search cannot see the mate in the hardest of them, so its scores are flat.

A position is `squares` [pieces] and `turn`. Pieces 0 and 1 are the kings of sides 0 and 1, and a
captured piece is on ABSENT. The table holds the reflection in which king 0 is in a1's quadrant.
"""

from functools import cache
from typing import NamedTuple

import chess
import numpy as np
from numba import njit

from engine.games.game import Array

ABSENT = 64
RADIX = 65  # of a table index, whose digits are the squares
DRAW = -1  # other entries are plies to mate: odd if the side to move wins, even if it loses
MAX_MOVE_COUNT = 128


class Material(NamedTuple):
    sides: Array  # [pieces] 0 or 1
    attacks: Array  # [pieces, origin, target] on an empty board
    between: Array  # [origin, target] the bitboard of the squares between them


def make_material(pieces: list[chess.Piece]) -> Material:
    attacks = np.zeros((len(pieces), 64, 64), np.bool_)
    for index, origin in np.ndindex(attacks.shape[:2]):
        board = chess.BaseBoard.empty()
        board.set_piece_at(origin, pieces[index])
        attacks[index, origin, list(board.attacks(origin))] = True
    between = [[chess.between(origin, target) for target in range(64)] for origin in range(64)]
    sides = np.array([piece.color == chess.BLACK for piece in pieces], np.int64)
    return Material(sides, attacks, np.array(between, np.uint64).view(np.int64))


@njit(cache=True, inline="always")
def encode_index(squares: Array, turn: int) -> int:
    reflection = 7 * (squares[0] % 8 > 3) + 56 * (squares[0] > 31)
    index = 0
    for square in squares:
        index = index * RADIX + (square if square == ABSENT else square ^ reflection)
    return 2 * index + turn


@njit(cache=True, inline="always")
def decode_index(index: int, squares: Array) -> int:
    """Write the position to `squares`, and return its `turn`."""
    digits = index // 2
    for piece in range(len(squares) - 1, -1, -1):
        digits, squares[piece] = divmod(digits, RADIX)
    return index % 2


@njit(cache=True, inline="always")
def get_occupancy(squares: Array) -> int:
    occupancy = 0
    for square in squares:
        occupancy |= 0 if square == ABSENT else 1 << square
    return occupancy


@njit(cache=True, inline="always")
def can_reach(material: Material, piece: int, origin: int, target: int, occupancy: int) -> bool:
    return bool(
        origin != ABSENT
        and material.attacks[piece, origin, target]
        and not material.between[origin, target] & occupancy
    )


@njit(cache=True)
def is_valid(material: Material, squares: Array, turn: int) -> bool:
    """Return whether no square holds two pieces, and side `turn` cannot capture the king."""
    occupancy = get_occupancy(squares)
    for piece, square in enumerate(squares):
        for other in range(piece):
            if squares[other] == square != ABSENT:
                return False
        is_mover = material.sides[piece] == turn
        if is_mover and can_reach(material, piece, square, squares[1 - turn], occupancy):
            return False
    return True


@njit(cache=True)
def list_predecessors(material: Material, squares: Array, turn: int, indices: Array) -> int:
    """Write the indices of the valid positions one ply earlier to `indices`. Return their count."""
    count = 0
    occupancy = get_occupancy(squares)
    for piece, target in enumerate(squares):
        if material.sides[piece] == turn:
            continue
        for origin in range(64):
            if not can_reach(material, piece, target, origin, occupancy) or occupancy >> origin & 1:
                continue
            squares[piece] = origin
            for captured in range(len(squares)):  # `piece` itself stands for no capture
                if captured != piece:
                    if squares[captured] != ABSENT or material.sides[captured] != turn:
                        continue
                    squares[captured] = target
                if is_valid(material, squares, 1 - turn):
                    indices[count] = encode_index(squares, 1 - turn)
                    count += 1
                if captured != piece:
                    squares[captured] = ABSENT
        squares[piece] = target
    return count


@njit(cache=True)
def solve_positions(material: Material) -> Array:
    """Return [indices] each position's plies to mate, or DRAW."""
    squares = np.zeros(len(material.sides), np.int64)
    size = 2 * (chess.D4 + 1) * RADIX ** (len(squares) - 1)
    predecessors = np.empty(MAX_MOVE_COUNT, np.int64)
    move_counts = np.zeros(size, np.int8)  # moves that are not yet known to lose
    in_check = np.zeros(size, np.bool_)
    for index in range(size):
        turn = decode_index(index, squares)
        if squares[0] % 8 < 4 and squares[1] != ABSENT and is_valid(material, squares, turn):
            in_check[index] = not is_valid(material, squares, 1 - turn)
            for row in range(list_predecessors(material, squares, turn, predecessors)):
                move_counts[predecessors[row]] += 1

    plies = np.full(size, DRAW, np.int8)
    queue = list(np.flatnonzero(in_check & (move_counts == 0)))
    plies[np.array(queue)] = 0
    head = 0
    while head < len(queue):
        index = int(queue[head])
        head += 1
        turn = decode_index(index, squares)
        for row in range(list_predecessors(material, squares, turn, predecessors)):
            predecessor = predecessors[row]
            move_counts[predecessor] -= 1
            is_decided = plies[index] % 2 == 0 or move_counts[predecessor] == 0
            if is_decided and plies[predecessor] == DRAW:
                plies[predecessor] = plies[index] + 1
                queue.append(predecessor)
    return plies


@cache
def solve_endgame(symbols: str) -> Array:
    """Return the table of the kings and `symbols`, such as "Qr". Side 0's are in upper case."""
    return solve_positions(make_material(list(map(chess.Piece.from_symbol, "Kk" + symbols))))


def probe_moves(board: chess.Board, symbols: str, side_0: chess.Color) -> dict[chess.Move, int]:
    """Return the table entry after each legal move. `board` has the material of `symbols`."""
    plies = solve_endgame(symbols)
    squares = [
        chess.lsb(board.pieces_mask(piece.piece_type, piece.color == side_0))
        for piece in map(chess.Piece.from_symbol, "Kk" + symbols)
    ]
    entries = {}
    for move in board.generate_legal_moves():
        changes = {move.from_square: move.to_square, move.to_square: ABSENT}
        successor = np.array([changes.get(square, square) for square in squares])
        entries[move] = plies.item(encode_index(successor, int(board.turn == side_0)))
    return entries
