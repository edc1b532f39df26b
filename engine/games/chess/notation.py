"""Chess as text: FEN, and moves in UCI, in SAN and as people type them."""

import re
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

import chess

from engine.errors import quote
from engine.games.chess.encoding import EMPTY, OPPONENT, decode_board
from engine.games.formats import pgn
from engine.games.lazy_import import import_lazily

if TYPE_CHECKING:
    from engine.games.chess import rules
else:
    rules = import_lazily("engine.games.chess.rules")

MAX_MOVE_LENGTH = 39
FIGURINES = str.maketrans("♔♕♖♗♘♚♛♜♝♞×–−‑", "KQRBNKQRBNx---", "♙♟\ufe0e\ufe0f")
NOT_A_MOVE = re.compile(rf"\s*(?:{pgn.RESULT}|{pgn.MOVE_NUMBER}|{pgn.EN_PASSANT_MARK})?\s*")
DECORATION = re.compile(
    rf"^\d+\s?[.…]+\s*|(?:[{pgn.GLYPH_SYMBOLS}#.]|(?<=[!?+2-7])N|\s?{pgn.EN_PASSANT_MARK}){{1,6}}$"
)
NOVELTY_OR_KNIGHT = re.compile(pgn.NOVELTY_OR_KNIGHT)
PLAIN_MOVES = re.compile(r"\s*+(?:[a-hNBRQKO][a-hx1-8O-][\w=+#-]*+\s*+)*+")

PLAIN_MOVE = re.compile(r"([NBRQK])?([a-h])?([1-8])?[-x]?([a-h][1-8])(?:=?([NBRQnbrq]))?")
CASTLING_TARGETS = {"O-O": chess.G1, "O-O-O": chess.C1}
# No text of this length is a plain move, so longer text is truncated to it before it is cached.
PATTERN_KEY_LENGTH = 10

FEN_WRAPPER = re.compile(r"""(?i)^\W*fen\b[\s:=]*|["'`“”]|\]\s*$""")  # FEN: x, [FEN "x"]
PLAIN_FEN = re.compile(
    r"([1-8PNBRQKpnbrqk/]+) ([wb]) (-|(?=[KQkq])K?Q?k?q?) (-|[a-h][36]) ([0-9]+) ([0-9]+)"
)
CONSECUTIVE_DIGITS = re.compile(r"[1-8]{2}")
FEN_CODES = str.maketrans(
    {str(length): chr(EMPTY) * length for length in range(1, 9)}
    | {chess.piece_symbol(piece).upper(): chr(piece) for piece in chess.PIECE_TYPES}
    | {chess.piece_symbol(piece): chr(OPPONENT + piece) for piece in chess.PIECE_TYPES}
)
STATUS_MESSAGES = {
    "EMPTY_BOARD": "the board is empty",
    "MISSING_KING": "a king is missing",
    "TOO_MANY_KINGS": "a side has more than one king",
    "PAWNS_ON_BACKRANK": "a pawn stands on the first or last rank",
    "INVALID_EP_SQUARE": "no pawn has just passed the en passant square",
    "OPPOSITE_CHECK": "the side that is not to move is in check",
    "IMPOSSIBLE_CHECK": "no move could have given this check",
    "TOO_MUCH_MATERIAL": "there are more pieces than promotions could give",
}


def split_movetext(text: str) -> list[str]:
    """Return the main line of `text`: a PGN game without tags, in which `;` separates moves."""
    if PLAIN_MOVES.fullmatch(text):
        return text.split()
    line = " " + " ".join(text.replace(";", " ").split())  # no blank line or % escape remains
    games = list(islice(pgn.read_games([line]), 2)) or [pgn.PgnGame()]
    if len(games) > 1:
        raise ValueError("it holds more than one game")
    if games[0].tags or games[0].error:
        raise ValueError(games[0].error or "a game with tags belongs in pgn")
    return games[0].moves


def is_number_or_result(text: str) -> bool:
    """Return whether `text` is a move number, a game result, "e.p." or blank."""
    return len(text) <= MAX_MOVE_LENGTH and NOT_A_MOVE.fullmatch(text) is not None


@lru_cache(16_384)
def encode_pattern(text: str) -> bytes:
    """Return the move pattern (see rules.py) of plain UCI or SAN.

    Any other `text` gives a pattern that matches no move.
    """
    unspecified = rules.ANY
    text = text[:-1] if text.endswith(("+", "#")) else text
    if text in CASTLING_TARGETS:
        piece = rules.CASTLING
        return bytes([piece, unspecified, unspecified, CASTLING_TARGETS[text], EMPTY])
    if not (match := PLAIN_MOVE.fullmatch(text)):
        return bytes([rules.UNMATCHABLE, unspecified, unspecified, chess.A1, EMPTY])
    symbol, file, rank, target, promotion = match.groups()
    if symbol:
        piece = chess.PIECE_SYMBOLS.index(symbol.lower())
    elif file and rank:
        piece = unspecified
    else:
        piece = chess.PAWN
        file = file or target[0]
    return bytes(
        [
            piece,
            chess.FILE_NAMES.index(file) if file else unspecified,
            chess.RANK_NAMES.index(rank) if rank else unspecified,
            chess.parse_square(target),
            chess.PIECE_SYMBOLS.index(promotion.lower()) if promotion else EMPTY,
        ]
    )


def parse_move(board: chess.Board, text: str) -> chess.Move:
    """Return the legal move that `text` names, in any notation, or raise ValueError."""
    stripped = ""
    if len(text) <= MAX_MOVE_LENGTH:
        stripped = DECORATION.sub("", text.translate(FIGURINES).strip())
    readings = [stripped]
    if prefix := NOVELTY_OR_KNIGHT.match(stripped):
        readings = [stripped[prefix.end() :], "N" + stripped[prefix.end() :]]
    matches = set()
    for reading in readings:
        try:
            matches.add(board.parse_san(reading))
        except ValueError:
            matches |= find_matching_moves(board, reading)
    if len(matches) > 1:
        options = " or ".join(sorted(board.san(match) for match in matches))
        raise ValueError(f"{quote(text)} is ambiguous: it could be {options}")
    if not any(matches):  # a null move is false too
        side = chess.COLOR_NAMES[board.turn]
        raise ValueError(f"{quote(text)} is not a legal move for {side} in {board.fen()}")
    return matches.pop()


def find_matching_moves(board: chess.Board, text: str) -> set[chess.Move]:
    """Return every legal move that `text` could name, ignoring letter case."""
    normalized = re.sub("[-x:=]", "", text.lower().replace("0", "o"))
    is_uci = re.fullmatch("([a-h][1-8]){2}[nbrq]?", normalized)
    matches = set()
    for move in board.generate_legal_moves():
        uci = move.uci()
        piece = str(board.piece_at(move.from_square)).lower()
        names = {uci}
        if board.is_castling(move):
            is_kingside = board.is_kingside_castling(move)
            rook_square = ("h" if is_kingside else "a") + uci[1]
            names |= {"oo" if is_kingside else "ooo", uci[:2] + rook_square}
        elif piece == "p":
            names.add(uci[2:] if uci[0] == uci[2] else uci[0] + uci[2:])
        elif not is_uci:
            names |= {piece + origin + uci[2:] for origin in ("", uci[0], uci[1], uci[:2])}
        if normalized in names:
            matches.add(move)
    return matches


def parse_plain_fen(fen: str) -> chess.Board | None:
    """Parse a six-field FEN in standard form faster than python-chess. Return None for others."""
    if not (match := PLAIN_FEN.fullmatch(fen)) or CONSECUTIVE_DIGITS.search(match[1]):
        return None
    placement, side, castling, en_passant, halfmove_clock, fullmove_number = match.groups()
    ranks = placement.translate(FEN_CODES).split("/")
    if list(map(len, ranks)) != [8] * 8:
        return None
    board = decode_board("".join(reversed(ranks)).encode(), chess.WHITE)
    board.turn = side == "w"
    board.set_castling_fen(castling)
    board.ep_square = None if en_passant == "-" else chess.parse_square(en_passant)
    board.halfmove_clock = int(halfmove_clock)
    board.fullmove_number = max(1, int(fullmove_number))
    return board


def drop_stale_castling_rights(board: chess.Board, castling_field: str) -> None:
    """Drop each right whose king or rook has moved. Raise ValueError for Chess960's rights."""
    rights = board.clean_castling_rights()
    if rights == board.castling_rights:
        return
    variant = board.copy(stack=False)
    variant.chess960 = True
    variant_rights = variant.clean_castling_rights()
    is_symmetric = all(mask == chess.flip_vertical(mask) for mask in (variant_rights, board.kings))
    if (is_symmetric and variant_rights.bit_count() == 4) or (
        variant_rights != rights and castling_field.strip("KQkq")
    ):
        raise ValueError("its castling rights are those of Chess960, which is not supported")
    board.castling_rights = rights


def parse_fen(fen: str) -> chess.Board:
    """Return the board of `fen`. Raise ValueError if it is malformed or cannot arise in a game."""
    fields = FEN_WRAPPER.sub("", fen).replace("–", "-").split()
    if len(fields) < 2:
        raise ValueError(f"{quote(fen)} needs at least the pieces and the side to move")
    fields[1::2] = [field.lower() for field in fields[1::2]]  # the side and en passant square
    normalized = " ".join(fields)
    try:
        board = parse_plain_fen(normalized) or chess.Board(normalized)
    except ValueError as error:
        raise ValueError(f"not a FEN: {str(error).split(':')[0]}") from None
    drop_stale_castling_rights(board, "".join(fields[2:3]))
    if status := board.status():
        messages = [STATUS_MESSAGES.get(str(flag.name), str(flag.name)) for flag in status]
        raise ValueError("impossible position: " + "; ".join(messages))
    return board
