"""A chess match's games as PGN."""

import os
from collections.abc import Sequence
from pathlib import Path

import chess
import chess.pgn

from engine.files import append_content, check_replaceable
from training.evaluation.matches import GameResult

PGN_SIGNATURE = rb'(?m)^(\xef\xbb\xbf)?(\[\w{3,} +"|1\. ?[a-hN])'  # a tag or a first move


def prepare_pgn_file(path: Path) -> None:
    """Raise before a match, and not after it, if games cannot be appended to `path`."""
    check_replaceable(path, PGN_SIGNATURE, "uncompressed PGN")
    append_content(path, b"")


def append_pgn(path: Path, text: str) -> None:
    # The file's last line may be unterminated, and a comment there would absorb the first tag.
    separator = "\n\n" if path.stat().st_size else ""
    append_content(path, (separator + text).replace("\n", os.linesep).encode())


def format_pgn(games: Sequence[GameResult], player_names: Sequence[str]) -> str:
    names = [" ".join(name.split()) for name in player_names]
    texts = []
    for number, result in enumerate(games, 1):
        board = chess.Board(result.state.get("fen", chess.STARTING_FEN))
        for move in result.state["moves"]:
            board.push_uci(move)
        white_index = result.final_player if board.turn == chess.WHITE else 1 - result.final_player
        white_score = result.score if white_index == 0 else 1 - result.score
        game = chess.pgn.Game.from_board(board)
        game.headers.update(
            Event="muzero-server match",
            Round=str(number),
            White=names[white_index],
            Black=names[1 - white_index],
            Result={1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}[white_score],
        )
        texts.append(f"{game}\n\n")
    return "".join(texts)
