"""Measures the `mate` of replies to chess puzzles, and confirms each claim with python-chess."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import chess

from engine import Reply
from engine.endings.mate_solver import MAX_MOVES, MateSolver
from engine.games.chess import ChessPosition, read_fen
from training.evaluation.players import State
from training.evaluation.statistics import format_proportion
from training.external.readers import read_table

QUIET_MOVE_STAGES = (0, 1, 2, 3, MAX_MOVES)
MAX_STAGE_NODES = 1_000_000

type Answer = tuple[State, Reply]
"""The state is a FEN and a list of moves."""


def suggest_move(position: ChessPosition, max_moves: int) -> chess.Move | None:
    """Return the solver's first move of a mate. It is not trusted: it only saves a search."""
    solver = MateSolver(position.create_cursor())
    for quiet_moves in QUIET_MOVE_STAGES:
        if line := solver.find_mate(max_moves, quiet_moves, MAX_STAGE_NODES):
            return chess.Move.from_uci(position.spell(line[0]))
    return None


def confirm_attack(
    board: chess.Board, position: ChessPosition, max_moves: int, move: chess.Move | None = None
) -> bool:
    """Return whether `move`, or else a suggested one, mates in `max_moves` against any defence."""
    move = move or suggest_move(position, max_moves)
    if move is None or board.is_game_over() or not board.is_legal(move):
        return False
    board.push(move)
    is_mate = confirm_defeat(board, position.after(move.uci()), max_moves - 1)
    board.pop()
    return is_mate


def confirm_defeat(board: chess.Board, position: ChessPosition, max_moves: int) -> bool:
    """Return whether the side to move is mated within `max_moves` of its opponent's moves."""
    if board.is_checkmate():
        return True
    if max_moves == 0 or board.is_game_over(claim_draw=True):
        return False
    for move in list(board.legal_moves):
        board.push(move)
        is_mate = confirm_attack(board, position.after(move.uci()), max_moves)
        board.pop()
        if not is_mate:
            return False
    return True


def confirm_mate(state: State, move: str, mate: int) -> bool:
    """Return whether python-chess agrees with a reply's `move` and `mate`, in every variation."""
    start = read_fen(state["fen"])
    board = start.board.copy()
    position = start
    for played in state["moves"]:
        board.push_uci(position.spell(position.parse(played)))
        position = position.after(played)
    if mate < 0:
        return confirm_defeat(board, position, -mate)
    return confirm_attack(board, position, mate, chess.Move.from_uci(move))


def read_mate_themes(path: Path) -> dict[tuple[str, str], tuple[int, list[str]]]:
    """Return each mating puzzle's length in moves and its mate themes, by FEN and first move."""
    puzzles = {}
    for _, row in read_table(path, ["fen", "moves", "themes"]):
        moves = row["moves"].split()
        themes = [theme for theme in row["themes"].split() if "mate" in theme.lower()]
        if moves and themes:
            puzzles[row["fen"], moves[0]] = len(moves) // 2, themes
    return puzzles


def report_mates(
    puzzles: dict[tuple[str, str], tuple[int, list[str]]], answers: Sequence[Answer]
) -> Iterator[str]:
    """Yield a line for each theme, one for each unconfirmed claim, and the count of claims."""
    results = defaultdict(list)
    for state, reply in answers:
        if len(state["moves"]) == 1 and (puzzle := puzzles.get((state["fen"], *state["moves"]))):
            length, themes = puzzle
            for theme in themes:
                results[theme].append(reply.mate == length)
    for theme, flags in sorted(results.items()):
        yield f"{theme}: mate is right in {format_proportion(sum(flags), len(flags))}"
    claims = [(state, str(reply.move), reply.mate) for state, reply in answers if reply.mate]
    unconfirmed = [claim for claim in claims if not confirm_mate(*claim)]
    for state, move, mate in unconfirmed:
        yield f"not confirmed: {move}, mate {mate}, in {state}"
    yield f"python-chess confirms {len(claims) - len(unconfirmed)} of {len(claims)} claimed mates"
