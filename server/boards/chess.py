"""Chess, in a player's words."""

import re
from collections.abc import Iterable
from functools import partial

import chess

from engine.games.chess import ChessPosition, notation
from server.boards.presenter import PositionDetails, Presenter
from server.records import pgn
from server.records.record import ListedGame, MoveTree, RecordFormat

# A FEN, perhaps quoted or labelled, or a UCI `position` command.
POSITION_LINE = re.compile(
    r"""(?:position\s++)?(?:startpos|(?P<fen>(?:fen\W*+|["'`“]*+)\w++(?:/\w++){2}.*?))"""
    r"(?:\smoves\s(?P<moves>.*))?",
    re.IGNORECASE,
)
CASTLING_FILES = {"O-O": 7, "0-0": 7, "O-O-O": 0, "0-0-0": 0}  # of the rook


def find_ending_reason(position: ChessPosition) -> str | None:
    board = position.board
    if position.outcome() is None:
        return None
    if not position.legal_actions():
        return "checkmate" if board.is_check() else "stalemate"
    if board.is_insufficient_material():
        return "insufficient material"
    if position.outcome(claim_draw=False) is None:
        return "the fifty-move rule" if board.halfmove_clock >= 100 else "threefold repetition"
    return "the seventy-five-move rule" if board.halfmove_clock >= 150 else "fivefold repetition"


def explain_castling(board: chess.Board, rook_file: int) -> str:
    rank = 0 if board.turn else 7
    rook = chess.square(rook_file, rank)
    if not board.castling_rights & chess.BB_SQUARES[rook]:
        return "castling needs a king and a rook that have not moved"
    if board.occupied & chess.between(chess.square(4, rank), rook):
        return "a piece stands between the king and the rook"
    return "the king cannot castle out of, through or into check"


def explain_check(board: chess.Board, move: chess.Move) -> str:
    """`move` is legal but for the safety of the king."""
    piece_type = board.piece_type_at(move.from_square) or chess.PAWN
    if piece_type == chess.KING:
        return "the king would be in check"
    if board.is_check():
        return "the king would still be in check"
    return f"the {chess.piece_name(piece_type)} is pinned to its king"


def explain_move(board: chess.Board, match: re.Match[str]) -> str | None:
    """`match` is of `notation.PLAIN_MOVE`."""
    symbol, file, rank, target, promotion = match.groups()
    piece_type = chess.PIECE_SYMBOLS.index((symbol or "p").lower())
    subject = f"no {chess.piece_name(piece_type)} can"
    if file and rank and not symbol:
        piece = board.piece_at(chess.parse_square(file + rank))
        if not piece or piece.color != board.turn:
            return f"{chess.COLOR_NAMES[board.turn].title()} has no piece on {file}{rank}"
        piece_type = piece.piece_type
        subject = f"the {chess.piece_name(piece_type)} on {file}{rank} cannot"
        is_on_home_rank = rank == target[1] == ("1" if board.turn else "8")
        if piece_type == chess.KING and file == "e" and is_on_home_rank and target[0] in "acgh":
            return explain_castling(board, 7 if target[0] in "gh" else 0)
    origin = re.compile(f"{file or ('.' if symbol else target[0])}{rank or '.'}")
    moves = [
        move
        for move in board.generate_pseudo_legal_moves(to_mask=1 << chess.parse_square(target))
        if board.piece_type_at(move.from_square) == piece_type and origin.match(move.uci())
    ]
    if not moves:
        return f"{subject} move to {target}"
    if not any(map(board.is_legal, moves)):
        return explain_check(board, moves[0])
    if bool(promotion) != bool(moves[0].promotion):
        return "a pawn promotes on the last rank, to a piece that the move names, as in e8=Q"
    return None  # it is ambiguous


class ChessPresenter(Presenter):
    side_names = ("White", "Black")
    formats = (
        RecordFormat("PGN", "pgn", "the game and its side lines", pgn.write_pgn),
        RecordFormat(
            "FEN", "fen", "this position", lambda _, positions, node: positions[node].state()["fen"]
        ),
    )

    def get_move_number(self, position: ChessPosition, ply: int) -> int:
        return position.board.fullmove_number

    def explain_illegal_move(self, position: ChessPosition, move: str) -> str | None:
        text = move[: notation.MAX_MOVE_LENGTH].translate(notation.FIGURINES).strip()
        text = notation.DECORATION.sub("", text)
        if text.upper() in CASTLING_FILES:
            return explain_castling(position.board, CASTLING_FILES[text.upper()])
        readings = map(notation.PLAIN_MOVE.fullmatch, [text, text.lower(), text.capitalize()])
        if match := next(filter(None, readings), None):
            return explain_move(position.board, match)
        return "it is not a move in English notation, such as Nf3 or g1f3"

    def describe_position(self, position: ChessPosition, is_first_player: bool) -> PositionDetails:
        board = position.board
        king = board.king(board.turn)
        check = chess.square_name(king) if king is not None and board.is_check() else None
        return PositionDetails(reason=find_ending_reason(position), check=check)

    def list_games(self, text: str) -> Iterable[ListedGame]:
        matches = [
            POSITION_LINE.fullmatch(line.strip()) for line in text.splitlines() if line.strip()
        ]
        if not all(matches):
            return pgn.list_games(text)
        return [
            ListedGame(partial(read_position_line, match), event=match[0][:100])
            for match in filter(None, matches)
        ]


def read_position_line(match: re.Match[str]) -> MoveTree:
    return MoveTree.from_line(notation.split_movetext(match["moves"] or ""), fen=match["fen"])
