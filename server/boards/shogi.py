"""Shogi, in a player's words."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import cshogi

from engine.games.formats.kif import decode_file
from engine.games.formats.move_text import split_moves
from engine.games.shogi import MAX_GAME_LENGTH, ShogiPosition
from server.boards.presenter import PositionDetails, Presenter
from server.records import kif
from server.records.record import ListedGame, MoveTree, RecordFormat

USI_MOVE = re.compile(r"(?:([plnsgbr])\*|([1-9][a-i]))([1-9][a-i])(\+?)")
CSA_START = re.compile(r"^P[I1+-]", re.MULTILINE)
KIF_MARK = re.compile(r"手合割|手数--|の持駒|\d[一二三四五六七八九]")
PIECE_NAMES = {"p": "pawn", "l": "lance", "n": "knight", "s": "silver", "g": "gold"}
PIECE_NAMES |= {"b": "bishop", "r": "rook", "k": "king"}
DEAD_RANK_COUNTS = {"p": 1, "l": 1, "n": 2}  # the farthest ranks, from which the piece has no move


def get_piece(board: Any, square: str) -> tuple[str, bool]:
    """Return the symbol of the piece on `square`, or "", and whether it is the mover's."""
    index = cshogi.SQUARE_NAMES.index(square)
    is_white = board.piece(index) >= cshogi.WPAWN
    symbol = cshogi.PIECE_SYMBOLS[board.piece_type(index)]
    return symbol, bool(symbol) and is_white == (board.turn == cshogi.WHITE)


def explain_drop(board: Any, symbol: str, target: str) -> str:
    name = PIECE_NAMES[symbol]
    if not board.pieces_in_hand[board.turn][cshogi.HAND_PIECE_SYMBOLS.index(symbol)]:
        return f"there is no {name} in hand"
    if get_piece(board, target)[0]:
        return "a piece can only be dropped on an empty square"
    ranks = "abcdefghi" if board.turn == cshogi.BLACK else "ihgfedcba"
    if target[1] in ranks[: DEAD_RANK_COUNTS.get(symbol, 0)]:
        return f"the {name} could never move again"
    if symbol == "p" and any(get_piece(board, target[0] + rank) == ("p", True) for rank in ranks):
        return "two unpromoted pawns cannot share a file (nifu)"
    if board.is_check():
        return "the king would still be in check"
    return "a dropped pawn cannot give checkmate (uchifuzume)"


def explain_step(board: Any, origin: str, target: str, promotes: bool) -> str:
    symbol, is_own = get_piece(board, origin)
    if not is_own:
        return f"the side to move has no piece on {origin}"
    name = ("promoted " if symbol[0] == "+" else "") + PIECE_NAMES[symbol[-1]]
    step = origin + target
    if any(cshogi.move_to_usi(move).startswith(step) for move in board.legal_moves):
        return f"the {name} {'cannot' if promotes else 'must'} promote there"
    if board.is_check():
        return "the king is in check, and this is not a legal way out"
    if any(cshogi.move_to_usi(move).startswith(step) for move in board.pseudo_legal_moves):
        return "the king would be in check"
    return f"the {name} on {origin} cannot move to {target}"


def find_ending_reason(position: ShogiPosition, is_check: bool) -> str | None:
    if position.outcome() is None:
        return None
    if not position.legal_actions():
        return "checkmate" if is_check else "leaving no legal move"
    if (outcome := position.outcome(claim_draw=False)) is None:
        return f"the limit of {MAX_GAME_LENGTH} moves"
    return "the rule against perpetual check" if outcome else "fourfold repetition"


class ShogiPresenter(Presenter):
    side_names = ("Sente", "Gote")
    formats = (
        RecordFormat("KIF", "kifu", "the game and its side lines", kif.write_kif),
        RecordFormat(
            "SFEN",
            "sfen",
            "this position",
            lambda _, positions, node: positions[node].state()["sfen"],
        ),
    )

    def get_move_number(self, position: ShogiPosition, ply: int) -> int:
        return position.move_number

    def explain_illegal_move(self, position: ShogiPosition, move: str) -> str:
        if not (match := USI_MOVE.fullmatch(re.sub(r"[-x=\s]", "", move.lower()))):
            return "it is not a move in USI notation, such as 7g7f or P*5e"
        symbol, origin, target, promotion = match.groups()
        if symbol and promotion:
            return "a dropped piece cannot promote"
        if symbol:
            return explain_drop(position.create_board(), symbol, target)
        return explain_step(position.create_board(), origin, target, bool(promotion))

    def describe_position(self, position: ShogiPosition, is_first_player: bool) -> PositionDetails:
        board = position.create_board()
        check = cshogi.SQUARE_NAMES[board.king_square(board.turn)] if board.is_check() else None
        return PositionDetails(reason=find_ending_reason(position, bool(check)), check=check)

    def decode_file(self, content: bytes) -> str:
        return decode_file(content)

    def list_games(self, text: str) -> Iterable[ListedGame]:
        if CSA_START.search(text):
            raise ValueError("it is in CSA format, which is not supported: save it as KIF")
        if KIF_MARK.search(text):
            return kif.list_games(text)
        command = re.sub(r"""(?i)^(?:position\s|sfen:)|["'`“”]""", "", text)
        start, *moves = re.split(r"(?i)\smoves\b", command, maxsplit=1)
        if "/" not in start and "startpos" not in start.lower():
            return [ListedGame(partial(MoveTree.from_line, split_moves(text)))]
        return [ListedGame(partial(MoveTree.from_line, split_moves("".join(moves)), sfen=start))]
