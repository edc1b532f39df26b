"""The observation and the action ids of chess, and their conversion to and from python-chess.

Encoding 1. The mover always plays up the board: for Black, ranks are mirrored. An observation
holds one code per square, a1 = 0, h1 = 7, h8 = 63:

    0 empty    1..6 the mover's P N B R Q K    13 the mover's rook that may castle
               7..12 the opponent's            14 the opponent's
    15 the empty square on which a capture en passant is legal

It holds neither the halfmove clock nor repetitions; `endings` and `concessions` cover those.
Actions 0..1791 are the queen and knight moves from each square to each other, in that order;
a pawn that reaches the last rank by one becomes a queen. 1792..1857 are the under-promotions.
"""

from collections.abc import Iterator

import chess
import numpy as np

from engine.games.game import Action

VERSION = 1

EMPTY = 0
OPPONENT = 6  # added to a piece type of python-chess
CASTLING_ROOK = 13
OPPONENT_CASTLING_ROOK = 14
EN_PASSANT = 15
CODE_COUNT = 16

MIRROR = 56  # a square XOR this is the same square for the other side
UNDER_PROMOTIONS = (chess.KNIGHT, chess.BISHOP, chess.ROOK)


def generate_moves() -> Iterator[chess.Move]:
    """Yield the move of each action, from White's side."""
    for origin in chess.SQUARES:
        for target in chess.SQUARES:
            ranks = abs(origin // 8 - target // 8)
            files = abs(origin % 8 - target % 8)
            if origin != target and (ranks * files in (0, 2) or ranks == files):
                yield chess.Move(origin, target)
    for piece in UNDER_PROMOTIONS:
        for origin in range(chess.A7, chess.A8):
            for target in range(max(origin + 7, chess.A8), min(origin + 10, 64)):
                yield chess.Move(origin, target, piece)


MOVES = list(generate_moves())
ACTIONS = {
    (move.from_square, move.to_square, move.promotion): action for action, move in enumerate(MOVES)
}
ACTIONS |= {
    (origin, target, chess.QUEEN): ACTIONS[origin, target, None]
    for origin, target, promotion in ACTIONS
    if promotion
}

# A code is a weighted sum over the bitboards that `encode_board` lists.
BITBOARD_WEIGHTS = np.array(
    [
        *chess.PIECE_TYPES,
        OPPONENT,
        CASTLING_ROOK - chess.ROOK,
        OPPONENT_CASTLING_ROOK - OPPONENT - chess.ROOK,
        EN_PASSANT,
    ],
    np.uint8,
)


def make_bit_table(*codes: int) -> bytes:
    """Return a `bytes.translate` table that maps `codes` to "1" and other codes to "0"."""
    return bytes(ord("1" if code in codes else "0") for code in range(256))


PIECE_BITS = [make_bit_table(piece, OPPONENT + piece) for piece in chess.PIECE_TYPES]
CASTLING_BITS = make_bit_table(CASTLING_ROOK, OPPONENT_CASTLING_ROOK)
MOVER_BITS = make_bit_table(*chess.PIECE_TYPES, CASTLING_ROOK)
OPPONENT_BITS = make_bit_table(*range(OPPONENT + 1, CASTLING_ROOK), OPPONENT_CASTLING_ROOK)
# A `bytes.translate` table from codes to FEN's letters, by the side to move.
FEN_SYMBOLS = {
    chess.WHITE: b" PNBRQKpnbrqkRr".ljust(256),
    chess.BLACK: b" pnbrqkPNBRQKrR".ljust(256),
}
CASTLING_CORNERS = ("K", chess.H1), ("Q", chess.A1), ("k", chess.H8), ("q", chess.A8)


def encode_move(move: chess.Move, mirror: int) -> Action:
    """Return the action of `move`. `mirror` is 0 for White and MIRROR for Black."""
    return ACTIONS[move.from_square ^ mirror, move.to_square ^ mirror, move.promotion]


def encode_board(board: chess.Board) -> bytes:
    """Return the 64 codes of `board`, from the mover's side."""
    opponent = board.occupied_co[not board.turn]
    castling = board.clean_castling_rights()
    en_passant = 1 << board.ep_square if board.ep_square and board.has_legal_en_passant() else 0
    pieces = board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings
    bitboards = *pieces, opponent, castling & ~opponent, castling & opponent, en_passant
    ranks = np.array(bitboards, "<u8" if board.turn else ">u8").view(np.uint8)
    bits = np.unpackbits(ranks, bitorder="little").reshape(-1, 64)
    return bytes(BITBOARD_WEIGHTS.dot(bits).data)


def decode_board(squares: bytes, turn: chess.Color) -> chess.Board:
    """Invert `encode_board`. The move counters of the result have their initial values."""
    descending = squares[::-1]

    def select_squares(bit_table: bytes) -> chess.Bitboard:
        bitboard = int(descending.translate(bit_table), 2)
        return bitboard if turn else int.from_bytes(bitboard.to_bytes(8, "little"), "big")

    board = chess.Board.empty()
    board.turn = turn
    board.pawns, board.knights, board.bishops, board.rooks, board.queens, board.kings = map(
        select_squares, PIECE_BITS
    )
    board.castling_rights = select_squares(CASTLING_BITS)
    board.rooks |= board.castling_rights
    board.occupied_co[turn] = select_squares(MOVER_BITS)
    board.occupied_co[not turn] = select_squares(OPPONENT_BITS)
    board.occupied = board.occupied_co[chess.WHITE] | board.occupied_co[chess.BLACK]
    if EN_PASSANT in squares:
        board.ep_square = squares.index(EN_PASSANT) ^ (0 if turn else MIRROR)
    return board


def format_epd(squares: bytes, turn: chess.Color) -> str:
    """Return the first four fields of the FEN. A teacher needs it for every label."""
    symbols = squares.translate(FEN_SYMBOLS[turn]).decode()
    ranks = [symbols[start : start + 8] for start in range(0, 64, 8)]
    placement = "/".join(reversed(ranks) if turn else ranks)
    for count in range(8, 0, -1):
        placement = placement.replace(" " * count, str(count))
    mirror = 0 if turn else MIRROR
    castling = "".join(
        right for right, corner in CASTLING_CORNERS if squares[corner ^ mirror] >= CASTLING_ROOK
    )
    index = squares.find(EN_PASSANT)
    en_passant = "-" if index < 0 else chess.SQUARE_NAMES[index ^ mirror]
    return f"{placement} {'w' if turn else 'b'} {castling or '-'} {en_passant}"
