"""Annotate the games of a PGN file with evaluations, mistakes and better lines."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import batched, takewhile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from clients.connection import MODEL_HELP, URL_HELP, check_game, connect_to_model
from clients.pgn_annotation import (
    SIGNATURE,
    Edit,
    annotate_move,
    apply_edits,
    group_tokens_by_move,
    iterate_insertions,
    iterate_removals,
)
from engine import ActError, Reply, SetupError
from engine.cli import create_parser, exit_on_error, parse_count
from engine.files import check_replaceable, write_atomically
from engine.games.chess import Chess, ChessPosition, read_pgn_start
from engine.games.formats import pgn

BATCH_SIZE = 16
ENCODING_ERRORS = "surrogateescape"  # preserves bytes that are not UTF-8, such as Latin-1 names


def read_games(text: str) -> Iterator[pgn.PgnGame]:
    return pgn.read_games(io.StringIO(text, newline=""), keep_tokens=True)


def list_moves(game: pgn.PgnGame) -> list[str]:
    """Return the main line, up to any null move."""
    return list(takewhile(lambda move: move not in pgn.NULL_MOVES, game.moves))


def replay_game(game: pgn.PgnGame) -> list[ChessPosition]:
    """Return the start position and the position after each move, or raise ValueError."""
    positions = [read_pgn_start(game)]
    for move in list_moves(game):
        positions.append(positions[-1].play(positions[-1].parse(move)))
    return positions


def remove_earlier_annotations(text: str) -> str:
    """Return `text` without this command's annotations of the moves that it annotates again."""
    edits: list[Edit] = []
    for game in read_games(text):
        groups = group_tokens_by_move(game)[: len(list_moves(game))]
        if removals := [edit for tokens in groups for edit in iterate_removals(text, tokens)]:
            with suppress(ValueError):
                replay_game(game)
                edits += removals
    return apply_edits(text, edits)


def build_state(positions: list[ChessPosition], moves: list[str], ply: int) -> dict[str, Any]:
    """Return a `state` with the moves that matter to repetition: since a capture or pawn move."""
    start_ply = max(0, ply - positions[ply].board.halfmove_clock)
    return positions[start_ply].state() | {"moves": moves[start_ply:ply]}


def analyse_file(arguments: argparse.Namespace, stack: ExitStack) -> None:
    content = arguments.file.read_bytes()
    is_in_place = arguments.out.exists() and arguments.out.samefile(arguments.file)
    if not is_in_place:
        check_replaceable(arguments.out, SIGNATURE, "an output of this command")
    text = remove_earlier_annotations(content.decode(errors=ENCODING_ERRORS))
    newline = "\r\n" if "\r\n" in text else "\n"
    position_count = sum(len(list_moves(game)) + 1 for game in read_games(text))
    source, model = connect_to_model(arguments.model, arguments.url)
    stack.enter_context(source)
    check_game(model, Chess.name)
    progress = stack.enter_context(tqdm(total=position_count, unit=" positions", disable=None))
    options = {"model": model.name, "simulations": arguments.simulations}

    def search_positions(positions: list[ChessPosition], moves: list[str]) -> Iterator[Reply]:
        for plies in batched(range(len(positions)), BATCH_SIZE, strict=False):
            requests = [options | {"state": build_state(positions, moves, ply)} for ply in plies]
            for answer in source.batch(requests):
                if isinstance(answer, ActError):
                    raise answer
                progress.update()
                yield answer

    edits: list[Edit] = []
    with write_atomically(arguments.out) as output_file:
        for game_number, game in enumerate(read_games(text), 1):
            moves = list_moves(game)
            try:
                positions = replay_game(game)
            except ValueError as error:
                progress.write(f"Game {game_number} is copied unchanged: {error}", sys.stderr)
                progress.update(len(moves) + 1)
                continue
            replies = list(search_positions(positions, moves))
            annotations = map(annotate_move, positions, moves, replies, replies[1:], strict=False)
            for tokens, annotation in zip(group_tokens_by_move(game), annotations, strict=False):
                edits += iterate_insertions(text, tokens, annotation, newline)
        if not edits:
            raise SetupError(f"{arguments.file} contains no game of standard chess with a move")
        if is_in_place and arguments.file.read_bytes() != content:
            raise SetupError(f"{arguments.file} changed during the analysis, and is not replaced")
        output_file.write(apply_edits(text, edits).encode(errors=ENCODING_ERRORS))


def main() -> None:
    parser = create_parser("python -m clients.analyse", __doc__)
    parser.add_argument("file", type=Path, metavar="IN.pgn")
    parser.add_argument("--out", type=Path, metavar="OUT.pgn", required=True)
    parser.add_argument("--model", default="chess", help=MODEL_HELP)
    parser.add_argument("--url", help=URL_HELP)
    parser.add_argument(
        "--simulations", type=parse_count, help="per position; default: the model's"
    )
    with exit_on_error() as stack:
        analyse_file(parser.parse_args(), stack)


if __name__ == "__main__":
    main()
