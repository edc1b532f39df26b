"""The mate solver and the cursors, against exhaustive searches that do not use them."""

import random
from functools import cache

import chess
import numpy as np
import pytest

from engine.endings.mate_solver import MAX_MOVES, MateSolver, count_moves
from engine.games import make_game
from engine.games.chess import read_fen
from engine.games.connect4 import Connect4Position


def find_mate_length(position, max_moves, quiet_moves=MAX_MOVES):
    line = MateSolver(position.create_cursor()).find_mate(max_moves, quiet_moves)
    return line and count_moves(line)


def has_mate(board, move_count):
    """The reference: whether the side to move mates within `move_count`, by python-chess."""
    for move in list(board.legal_moves):
        board.push(move)
        is_mate = board.is_checkmate()
        if move_count > 1 and not board.is_game_over(claim_draw=True):
            is_mate = all(
                has_mate_after(board, reply, move_count - 1) for reply in board.legal_moves
            )
        board.pop()
        if is_mate:
            return True
    return False


def has_mate_after(board, move, move_count):
    board = board.copy()
    board.push(move)
    return not board.is_insufficient_material() and has_mate(board, move_count)


def test_chess_mates_agree_with_python_chess():
    rng = random.Random(0)
    lengths = []
    while len(lengths) < 40:
        board = chess.Board.empty()
        squares = [rng.choice([chess.A8, chess.C8, chess.H1]), *rng.sample(range(8, 56), 4)]
        for symbol, square in zip("kKQRp", squares, strict=True):
            board.set_piece_at(square, chess.Piece.from_symbol(symbol))
        board.halfmove_clock = rng.choice([0, 97, 98])
        if board.is_valid():
            expected = next((count for count in (1, 2) if has_mate(board, count)), None)
            assert find_mate_length(read_fen(board.fen()), 2) == expected, board.fen()
            lengths.append(expected)
    assert set(lengths) == {None, 1, 2}


@pytest.mark.parametrize(
    "fen",
    [
        "5k2/8/8/8/8/8/8/4K2R w K - 0 1",  # castling
        "r3k3/8/8/8/8/8/8/3K4 b q - 0 1",
        "8/8/8/k2pP2R/8/8/8/4K3 w - d6 0 1",  # en passant, discovered through both pawns
        "8/1k6/8/3pP3/8/8/6B1/4K3 w - d6 0 1",  # and through the captured pawn alone
        "3r4/2P1k3/8/8/8/8/8/4K3 w - - 0 1",  # promotions
        "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
    ],
)
def test_chess_checks_agree_with_python_chess(fen):
    rng = random.Random(0)
    board = chess.Board(fen)
    while len(board.move_stack) < 80 and not board.is_game_over():
        position = read_fen(board.fen())
        checks = position.spell_actions(position.create_cursor().list_checks())
        assert set(checks) == {move.uci() for move in board.legal_moves if board.gives_check(move)}
        board.push(rng.choice(list(board.legal_moves)))


@pytest.mark.parametrize(("clock", "expected"), [(97, 2), (98, None)])
def test_a_mate_must_come_before_the_fifty_move_claim(clock, expected):
    assert find_mate_length(read_fen(f"k7/8/2K5/8/8/8/8/7R w - - {clock} 90"), 4) == expected


def test_a_mate_cannot_pass_through_a_third_repetition():
    start = read_fen("k7/8/1K6/8/8/8/8/1R6 b - - 0 1")  # with Black to move: Kb8, then Rc1 or Rh1
    cycle = ["a8b8", "b1c1", "b8a8", "c1b1"]
    solver = MateSolver(start.play_moves([*cycle, "a8b8"]).create_cursor())
    action = start.after("a8b8").parse("b1c1")
    assert count_moves(solver.find_mate(2, 1, actions=[action])) == 2
    solver = MateSolver(start.play_moves([*cycle, *cycle, "a8b8"]).create_cursor())
    assert solver.find_mate(2, 1, actions=[action]) is None


@cache
def get_win_length(position):
    """The reference: the fewest moves in which the side to move forces a win, or infinity."""
    lengths = [np.inf]
    for successor in map(position.play, position.legal_actions()):
        if successor.outcome() == -1:
            return 1
        if successor.outcome() is None:
            replies = list(map(successor.play, successor.legal_actions()))
            if all(reply.outcome() is None for reply in replies):
                lengths.append(1 + max(map(get_win_length, replies)))
    return min(lengths)


def test_the_default_cursor_finds_the_shortest_win():
    rng = random.Random(0)
    lengths = set()
    for _ in range(60):
        position = Connect4Position()
        for _ in range(32):
            successors = map(position.play, position.legal_actions())
            safe = [one for one in successors if one.outcome() is None and not one.endings()]
            if not safe:
                break
            position = rng.choice(safe)
        else:
            assert (find_mate_length(position, 5) or np.inf) == get_win_length(position)
            lengths.add(get_win_length(position))
    assert len(lengths) > 2


def test_a_budget_or_a_stop_leaves_the_cursor_at_its_start():
    cursor = read_fen(chess.STARTING_FEN).create_cursor()
    key = cursor.get_key()
    solver = MateSolver(cursor)
    assert solver.find_mate(9, MAX_MOVES, node_budget=100) is None
    assert (solver.node_count, solver.is_exhausted, cursor.get_key()) == (101, False, key)
    assert MateSolver(cursor, should_stop=lambda: True).find_mate(9, MAX_MOVES) is None
    assert cursor.get_key() == key


@pytest.mark.parametrize(
    ("sfen", "expected"),
    [
        ("kn7/9/1G7/9/9/9/9/9/8K b L 1", 1),
        ("kn7/9/1G7/9/9/9/9/9/8K b P 1", None),  # a pawn drop may not mate
        ("7k1/9/6P1P/9/9/9/9/9/K8 b GS 510", 2),
        ("7k1/9/6P1P/9/9/9/9/9/K8 b GS 511", None),  # the draw after move 512 comes first
    ],
)
def test_shogi_mates_obey_the_special_rules(sfen, expected):
    assert find_mate_length(make_game("shogi").read({"sfen": sfen}), 2, 0) == expected


def test_a_shogi_line_ends_where_a_player_can_declare_a_win_or_a_position_repeats():
    game = make_game("shogi")
    position = game.read({"sfen": "GGGG1SSSS/+R+B2K2+B+R/9/9/9/9/9/9/4k4 w 4N 1"})
    assert position.create_cursor().push(position.parse("5i4i")) == 0
    assert position.after("5i4i").create_cursor().can_avoid_mate_by_claim()
    cycle = ["5i5h", "5a5b", "5h5i", "5b5a"]
    position = game.read({"moves": 2 * cycle})
    cursor = position.create_cursor()
    outcomes = []
    for move in cycle:
        outcomes.append(cursor.push(position.parse(move)))
        position = position.after(move)
    assert outcomes == [None, None, None, 0]
