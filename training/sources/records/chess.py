"""Recorded chess: games in PGN, and puzzles in Lichess's CSV."""

import re
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import numpy as np

from engine.games.chess import Chess, read_pgn_start
from engine.games.formats.pgn import PgnGame, read_games
from training.external.readers import read_lines, read_table
from training.external.scores import score_to_targets
from training.sources.records.record import UNKNOWN, Record, make_record

EVAL_PATTERN = re.compile(r"\[%eval\s+(?:#([-+]?\d{1,4})|([-+]?\d*\.?\d+))(?:,\s*(\d+))?\s*\]")
NULL_MOVES = {"--", "Z0", "0000", "@@@@"}
RESULTS = {"1-0": (1.0, 0.0), "0-1": (-1.0, 0.0), "1/2-1/2": (0.0, 1.0)}  # White's value, draw


def read_file(path: Path) -> Generator[PgnGame]:
    if ".csv" in path.name.lower():
        with closing(read_table(path, ["fen", "moves"])) as rows:
            for _, row in rows:
                yield PgnGame({"fen": row["fen"], "puzzle": "yes"}, row["moves"].split())
    else:
        with closing(read_lines(path)) as lines:
            yield from read_games(lines)


def parse_eval(comment: str, scale: float) -> tuple[float, float]:
    """Return White's value and the draw probability from an `[%eval]` comment."""
    match = EVAL_PATTERN.search(comment)
    if not match or match[3] == "1":  # at depth 1, the move came from a book or was forced
        return UNKNOWN
    if match[1]:
        return score_to_targets(None, int(match[1]), scale) if int(match[1]) else UNKNOWN
    return score_to_targets(100 * float(match[2]), None, scale)


def import_game(chess: Chess, game: PgnGame) -> Record:
    """Import `game` up to its first null move."""
    positions = [read_pgn_start(game)]
    actions = []
    result = game.result
    for move in game.moves:
        if move in NULL_MOVES or positions[-1].board.is_insufficient_material():
            result = None
            break
        actions.append(positions[-1].parse(move))
        positions.append(positions[-1].play(actions[-1]))
    scale = chess.centipawn_scale
    values = np.array(
        [parse_eval(game.comments.get(ply, ""), scale) for ply in range(len(positions))]
    )
    if np.isnan(values[-1, 0]):
        values[-1] = RESULTS.get(result or "*", UNKNOWN)
    record = make_record(chess, positions, actions, values)
    if "puzzle" in game.tags:  # its first move is the opponent's blunder, which is not a target
        return Record(record.trajectory[1:], positions[1:])
    return record
