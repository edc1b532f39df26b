"""The chess kernels against python-chess."""

import random
import subprocess
import sys
from collections import Counter

import chess
import numpy as np
import pytest

from engine.games.chess import Chess, ChessPosition, read_fen
from engine.games.chess.encoding import MOVES, format_epd
from engine.games.chess.notation import parse_move, parse_plain_fen

START_FENS = [
    chess.STARTING_FEN,
    "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1",
    "r3k2r/1P4P1/8/8/8/8/1p4p1/R3K2R b KQkq - 0 1",  # promotions that capture castling rooks
    "4k3/p1p1p1p1/8/1P1P1P1P/p1p1p1p1/8/1P1P1P1P/4K3 w - - 0 1",  # en passant
    "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1",  # en passant by a pinned pawn
    "8/8/8/2k5/3Pp3/8/8/4K3 b - d3 0 1",  # en passant out of check
    "7k/8/5K2/8/8/8/8/6Q1 w - - 92 80",  # mate and stalemate near the fifty-move limit
    "7k/8/5K2/8/8/8/8/6R1 b - - 140 99",
    "8/2b5/3k4/4n3/3B4/3K1N2/8/8 w - - 0 1",  # insufficient material
]


def encode_squares(board):
    """Return the observation of `board`, square by square."""
    codes = []
    for index in range(64):
        square = index if board.turn else chess.square_mirror(index)
        piece = board.piece_at(square)
        if piece is None:
            codes.append(15 * (square == board.ep_square and board.has_legal_en_passant()))
        elif board.clean_castling_rights() >> square & 1:
            codes.append(13 if piece.color == board.turn else 14)
        else:
            codes.append(piece.piece_type + (0 if piece.color == board.turn else 6))
    return codes


def get_outcome(board, claim_draw=True):
    if board.is_checkmate():
        return -1
    can_claim = claim_draw and (board.halfmove_clock >= 100 or board.is_repetition(3))
    return 0 if can_claim or board.is_game_over() else None


def evaluate_moves(board, evaluate):
    """Return `evaluate(board)` after each legal move, by the move's UCI."""
    values = {}
    for move in list(board.legal_moves):
        board.push(move)
        values[move.uci()] = evaluate(board)
        board.pop()
    return values


def can_claim_draw(board):
    if board.halfmove_clock < 7:
        return False
    claims = evaluate_moves(
        board, lambda reply: reply.is_repetition(3) or reply.halfmove_clock > 99
    )
    return any(claims.values())


def choose_move(board, rng):
    """Return a random legal move, biased towards special moves and repetitions."""
    moves = list(board.legal_moves)
    preferred = [move for move in moves if board.is_castling(move) or board.is_en_passant(move)]
    if len(board.move_stack) >= 2:
        last = board.move_stack[-2]
        preferred += [
            move for move in moves if move == chess.Move(last.to_square, last.from_square)
        ]
    return rng.choice(preferred if preferred and rng.random() < 0.55 else moves)


def play_random_game(fen, seed, max_plies=50):
    """Yield each board of a random game, and the same position as reached through `play`."""
    rng = random.Random(seed)
    board = chess.Board(fen)
    position = read_fen(fen)
    yield board, position
    while len(board.move_stack) < max_plies and not board.is_game_over():
        move = choose_move(board, rng)
        board.push(move)
        position = position.play(position.parse(move.uci()))
        yield board, position


def assert_same_rules(board, position):
    """Compare everything that the kernels compute. Return the rules that `board` exercises."""
    spell = position.spell_actions
    assert spell(position.legal_actions()) == [move.uci() for move in board.legal_moves]
    assert spell(position.captures()) == [move.uci() for move in board.generate_legal_captures()]
    assert position.observation().tolist() == encode_squares(board)
    assert position.state() == {"fen": board.fen()}
    assert position.outcome() == get_outcome(board)
    assert position.outcome(claim_draw=False) == get_outcome(board, claim_draw=False)
    outcomes = evaluate_moves(board, get_outcome)
    endings = [(position.spell(action), value) for action, value in position.endings().items()]
    assert endings == [(move, -value) for move, value in outcomes.items() if value is not None]
    concessions = [move for move, value in evaluate_moves(board, can_claim_draw).items() if value]
    assert spell(position.concessions()) == concessions
    rules = {
        "castling": any(board.generate_castling_moves()),
        "en passant": board.has_legal_en_passant(),
        "illegal en passant": board.has_pseudo_legal_en_passant() > board.has_legal_en_passant(),
        "promotion": any(move.promotion for move in board.legal_moves),
        "mate in one": -1 in outcomes.values(),
        "stalemate in one": any(evaluate_moves(board, chess.Board.is_stalemate).values()),
        "insufficient material": board.is_insufficient_material(),
        "threefold repetition": board.is_repetition(3),
        "concession": concessions,
        "fifty moves": board.halfmove_clock == 100,
        "seventy-five moves": board.halfmove_clock == 150,
    }
    return {rule: bool(applies) for rule, applies in rules.items()}


def test_random_games_agree_with_python_chess():
    coverage = Counter()
    for fen in START_FENS:
        for seed in range(4):
            for board, position in play_random_game(fen, seed):
                coverage.update(assert_same_rules(board, position))
    assert all(coverage.values()), coverage


@pytest.mark.parametrize("fen", START_FENS)
def test_a_move_list_gives_the_position_and_history_of_single_moves(fen):
    for board, position in play_random_game(fen, seed=7):
        uci = [move.uci() for move in board.move_stack]
        numbered_san = chess.Board(fen).variation_san(board.move_stack)
        mixed = [move + "!" * (index % 5 == 2) for index, move in enumerate(uci)]
        for moves in (uci, numbered_san, numbered_san.split(), mixed):
            replayed = Chess().read({"fen": fen, "moves": moves})
            assert replayed.history == position.history
            assert replayed.state() == position.state()


def try_call(function, *arguments):
    try:
        return function(*arguments)
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("fen", START_FENS)
def test_move_patterns_agree_with_the_general_parser(fen):
    for board, position in list(map(copy_board, play_random_game(fen, seed=3)))[::12]:
        texts = {"O-O", "O-O-O", "O-O+", "e1h1", "e8a8", "e2e4++"}
        for move in board.pseudo_legal_moves:
            uci = move.uci()
            piece = board.piece_at(move.from_square).symbol().upper()
            for prefix in ("", piece):
                texts |= {prefix + origin + uci[2:] for origin in ("", uci[0], uci[1], uci[:2])}
            texts |= {uci[:4], uci[:4] + "q", board.lan(move)}
        for text in texts:
            expected = str(try_call(parse_move, board, text))
            actual = try_call(position.parse, text)
            assert (actual if isinstance(actual, str) else position.spell(actual)) == expected


def copy_board(board_and_position):
    board, position = board_and_position
    return board.copy(), position


@pytest.mark.parametrize("fen", START_FENS)
def test_the_fast_fen_parser_agrees_with_python_chess(fen):
    for board, position in play_random_game(fen, seed=5):
        text = board.fen(en_passant="fen")
        assert parse_plain_fen(text).fen(en_passant="fen") == text
        assert read_fen(text).squares == ChessPosition(board).squares == position.squares


@pytest.mark.parametrize(
    "placement", ["k7/8/8/8/8/8/44/K7", "k7/8/8/8/8/8/K7", "k8/7/8/8/8/8/8/K7"]
)
def test_a_malformed_placement_is_rejected(placement):
    with pytest.raises(ValueError, match="not a FEN"):
        read_fen(f"{placement} w - - 0 1")


def test_move_counters_may_exceed_64_bits():
    position = read_fen(f"k7/8/8/8/8/8/8/1R2K3 w - - {10**30} {10**30}").after("Rb2")
    assert position.outcome(claim_draw=False) == 0
    assert position.state()["fen"].endswith(f"b - - {10**30 + 1} {10**30}")


@pytest.mark.parametrize("action", [-1, len(MOVES)])
def test_an_action_out_of_range_is_rejected(action):
    position = Chess().read({})
    assert not position.is_legal(action)
    with pytest.raises(IndexError):
        position.play(action)


def run_python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


def test_reading_a_position_without_moves_does_not_import_numba():
    script = (
        "import sys; from engine.games import make_game; "
        f"make_game('chess').read({{'fen': '{START_FENS[1]}', 'moves': ''}}).state(); "
        "print('numba' in sys.modules)"
    )
    assert run_python(script) == "False"


def test_warm_up_loads_every_kernel_with_its_only_signature():
    script = (
        "from engine.games import chess; chess.Chess().warm_up(); "
        "print({len(value.signatures) for value in vars(chess.rules).values() "
        "if hasattr(value, 'stats') and value.stats.cache_path})"
    )
    assert run_python(script) == "{1}"
    position = Chess().read({})
    lines = np.array([position.legal_actions()[:1]], np.int32)
    position.spell_lines(lines)
    lines.flags.writeable = False
    position.spell_lines(lines)
    assert len(sys.modules["engine.games.chess.rules"].trace_lines.signatures) == 1


@pytest.mark.parametrize("fen", START_FENS)
def test_format_epd_agrees_with_python_chess(fen):
    board = chess.Board(fen)
    for move in list(board.legal_moves):
        board.push(move)
        assert format_epd(ChessPosition(board).squares, board.turn) == board.epd()
        board.pop()
