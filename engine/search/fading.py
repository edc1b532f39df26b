"""Applies a draw clock to the model's outputs, before they are backed up.

All leaves of one search fade by the same factor. A factor that fell with depth would penalize
the lines that the search prefers, because they are the deepest.
"""

import numba
import numpy as np
from numba.extending import register_jitable

from engine.search.draw_clock import DrawClock
from engine.search.kernels import Array, Batch

NO_PIECE = -1


def fade_leaves(nodes: Array, batch: Batch, row_count: int, slot: int, clock: DrawClock) -> None:
    """Edit those of the first `row_count` rows of `batch` that belong to the search in `slot`."""
    fade_rows(
        nodes["parent"],
        nodes["action"],
        batch.slot[:row_count],
        batch.node,
        batch.value,
        batch.draw,
        batch.game_over,
        slot,
        clock.scale,
        *clock,
    )


def warm_up(nodes: Array, batch: Batch) -> None:
    """Load or compile the kernel, so that no request waits for the compiler."""
    clock = DrawClock(1, np.zeros((2, 0, 2), np.uint8), np.zeros((0, 2, 2), np.bool_))
    fade_leaves(nodes, batch, 0, 0, clock)


@register_jitable
def resets_clock(line: Array, moves: Array, resets: Array) -> bool:
    """Return whether an action of `line`, which starts at the root, resets the clock."""
    pieces = np.empty(len(resets), np.int64)  # by square: the root's square of the piece on it
    for square in range(len(pieces)):
        pieces[square] = square
    for ply in range(len(line)):
        side = ply % 2
        squares = moves[side, line[ply]]
        for end in range(2):
            if pieces[squares[end]] != NO_PIECE and resets[pieces[squares[end]], side, end]:
                return True
        pieces[squares[1]] = pieces[squares[0]]
        pieces[squares[0]] = NO_PIECE
    return False


@numba.njit(cache=True)
def fade_rows(
    parents: Array,
    actions: Array,
    slots: Array,
    leaves: Array,
    values: Array,
    draws: Array,
    game_overs: Array,
    slot: int,
    scale: float,
    plies_left: int,
    moves: Array,
    resets: Array,
) -> None:
    """`parents` and `actions` are by node, and the next five arrays by row."""
    for row in range(len(slots)):
        if slots[row] != slot:
            continue
        depth = 0
        node = leaves[row]
        while node != slot:
            depth += 1
            node = parents[node]
        line = np.empty(depth, np.int64)
        node = leaves[row]
        for ply in range(depth - 1, -1, -1):
            line[ply] = actions[node]
            node = parents[node]
        is_finished = game_overs[row] > 0.5 and depth <= plies_left
        if is_finished or resets_clock(line[:plies_left], moves, resets):
            continue
        factor = scale
        if depth >= plies_left:
            factor = 0.0
            game_overs[row] = 1.0
        values[row] *= factor
        draws[row] = 1 - (1 - draws[row]) * factor
