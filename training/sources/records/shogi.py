"""Recorded shogi: CSA and KIF files, and tar archives of them. Only main lines are read."""

import re
from collections.abc import Generator
from pathlib import Path

import cshogi

from engine.games.formats.kif import decode_file, parse_kif
from engine.games.formats.shogi_notation import ParsedGame
from engine.games.shogi import Shogi, ShogiPosition, read_sfen
from training.external.readers import read_members
from training.sources.records.csa import parse_csa, split_csa
from training.sources.records.record import Record, make_record, make_result_values

# The result for the side to move. Any other ending, such as a loss on time, gives no result.
ENDINGS = {
    "%TORYO": -1.0,
    "%TSUMI": -1.0,
    "%KACHI": 1.0,
    "投了": -1.0,
    "詰み": -1.0,
    "入玉勝ち": 1.0,
}
ENDINGS |= dict.fromkeys(["%SENNICHITE", "%JISHOGI", "%HIKIWAKE", "千日手", "持将棋"], 0.0)
FOUL = re.compile("反則|ILLEGAL")  # in an ending; the last move may then be illegal


def read_file(path: Path) -> Generator[tuple[str, bytes]]:
    for name, content in read_members(path, (".csa", ".kif", ".kifu", ".ki2", ".ki2u")):
        games = split_csa(content) if name.endswith(".csa") else [content]
        yield from ((name, game) for game in games if game.strip())


def parse_game(name: str, content: bytes) -> ParsedGame:
    if name.endswith(".csa"):
        return parse_csa(content.decode("utf-8-sig", "replace"))  # its syntax is ASCII
    return parse_kif(decode_file(content))


def mark_promotion(position: ShogiPosition, move: str, piece_after: str) -> str:
    """Append "+" if `move` promotes. CSA gives only the piece's type after the move."""
    if not piece_after.startswith("+") or move[:2] not in cshogi.SQUARE_NAMES:
        return move
    piece_type = position.create_board().piece_type(cshogi.SQUARE_NAMES.index(move[:2]))
    return move if cshogi.PIECE_SYMBOLS[piece_type].startswith("+") else move + "+"


def import_game(shogi: Shogi, member: tuple[str, bytes]) -> Record:
    game = parse_game(*member)
    actions = []
    positions = [read_sfen(game.get_start_sfen())]
    for move_number, (move, piece_after) in enumerate(game.moves, 1):
        try:
            actions.append(positions[-1].parse(mark_promotion(positions[-1], move, piece_after)))
        except ValueError:
            if move_number == len(game.moves) and FOUL.search(game.ending):
                break
            raise
        positions.append(positions[-1].play(actions[-1]))
    result = ENDINGS.get(game.ending)
    if result and not positions[-1].first_player:
        result = -result
    return make_record(shogi, positions, actions, make_result_values(len(positions), result))
