"""Test suites with known correct moves: solved Connect Four, Lichess puzzles and EPD."""

import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from engine.errors import ActError, quote
from engine.games.chess import read_fen
from engine.games.connect4 import COLUMNS, Connect4
from engine.games.formats import epd
from training.evaluation.parallel import DEFAULT_THREAD_COUNT, map_parallel
from training.evaluation.players import Act, State
from training.external.readers import read_lines, read_table

MAX_REPORTED_LINES = 20


class Task(NamedTuple):
    state: State
    correct_moves: set[str]


type Problem = list[Task]
"""Solved only if every task is."""


def parse_records[Record, Parsed](
    path: Path, records: Iterable[tuple[int, Record]], parse: Callable[[Record], Parsed]
) -> Iterator[Parsed]:
    """Yield `parse` of each record. An invalid one is skipped, and reported by line number."""
    skipped_count = 0
    for line_number, record in records:
        try:
            yield parse(record)
        except (ValueError, ActError) as error:
            skipped_count += 1
            if skipped_count <= MAX_REPORTED_LINES:
                print(f"Skipped {path}, line {line_number}: {error}", file=sys.stderr)
    if skipped_count > MAX_REPORTED_LINES:
        print(f"Skipped {skipped_count:,} lines of {path} in all", file=sys.stderr)


def parse_score(text: str) -> float:
    try:
        score = float(text.replace("−", "-").replace(",", "."))
    except ValueError:
        score = math.nan
    if not math.isfinite(score):
        raise ValueError(f"the score {quote(text)} is not a finite number")
    return score


def restore_move_digits(text: str) -> str:
    """Undo a spreadsheet's `4453.0` or `4.453E+03`. Lost digits become 0, which is no column."""
    if re.fullmatch(r"\d+\.0+|\d\.\d+[Ee]\+?\d\d?", text):
        return re.sub(r"\.0+$", "", f"{Decimal(text):f}")
    return text


def parse_solved_position(row: dict[str, str]) -> Problem:
    """Return no task if every move has the same theoretical result."""
    state = {"moves": restore_move_digits(row["moves"])}
    position = Connect4().read(state)
    cells = {column: row[f"score_{column}"] for column in COLUMNS}
    if [*map(bool, cells.values())] != [position.is_legal(action) for action in range(7)]:
        raise ValueError("the columns with a score do not match the legal moves")
    scores = {column: parse_score(text) for column, text in cells.items() if text}
    results = {column: (score > 0) - (score < 0) for column, score in scores.items()}
    best = {column for column, result in results.items() if result == max(results.values())}
    return [Task(state, best)] if len(best) < len(results) else []


def read_solved_positions(path: Path) -> Iterator[Problem]:
    """Yield the positions in which some moves keep the theoretical result and others do not."""
    rows = read_table(path, ["moves", *(f"score_{name}" for name in COLUMNS)])
    return filter(None, parse_records(path, rows, parse_solved_position))


def parse_puzzle(row: dict[str, str]) -> Problem:
    """The opponent moves first. Each of the solver's moves must be the puzzle's, or a mate."""
    position = read_fen(row["fen"])
    moves = row["moves"].split()
    tasks = []
    for ply, move in enumerate(moves):
        action = position.parse(move)
        if ply % 2:
            mates = [other for other, outcome in position.endings().items() if outcome == 1]
            state = {"fen": row["fen"], "moves": moves[:ply]}
            tasks.append(Task(state, set(map(position.spell, [action, *mates]))))
        position = position.play(action)
    if not tasks:
        raise ValueError("a puzzle needs at least two moves")
    return tasks


def read_puzzles(path: Path) -> Iterator[Problem]:
    return parse_records(path, read_table(path, ["fen", "moves"]), parse_puzzle)


def read_epd_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is neither blank nor a comment, with its number."""
    for line_number, line in enumerate(read_lines(path), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield line_number, line


def parse_epd_position(line: str) -> epd.EpdRecord:
    record = epd.parse_line(line)
    return record._replace(fen=read_fen(record.fen).board.fen())


def read_epd(path: Path) -> Iterator[epd.EpdRecord]:
    """Yield each valid position, with its FEN normalized."""
    return parse_records(path, read_epd_lines(path), parse_epd_position)


def parse_epd_problem(line: str) -> Problem:
    """A move is correct if it is in `bm`, when that is given, and is not in `am`."""
    record = epd.parse_line(line)
    position = read_fen(record.fen)
    best, avoided = (
        set(map(position.parse, record.operands.get(opcode, []))) for opcode in ("bm", "am")
    )
    if not best and not avoided:
        raise ValueError("the position has neither bm nor am")
    correct = (best or set(position.legal_actions())) - avoided
    return [Task(position.state(), set(map(position.spell, correct)))]


def read_epd_suite(path: Path) -> Iterator[Problem]:
    return parse_records(path, read_epd_lines(path), parse_epd_problem)


def count_solved(act: Act, problems: Sequence[Problem], threads: int = DEFAULT_THREAD_COUNT) -> int:
    def is_solved(problem: Problem) -> bool:
        return all(act(task.state).move in task.correct_moves for task in problem)

    return sum(map_parallel(is_solved, problems, threads))
