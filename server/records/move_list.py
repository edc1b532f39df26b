"""One line of any game, as a list of moves."""

from collections.abc import Sequence

from engine.games.formats import move_text
from engine.games.game import BoardPosition
from server.records.record import Record, RecordFormat


def split_moves(text: str) -> list[str]:
    """A text of several lines has one move on each, which may hold spaces."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    return lines if len(lines) > 1 else move_text.split_moves(text)


def write_moves(record: Record, positions: Sequence[BoardPosition], current: int) -> str:
    moves = []
    node = record.nodes[record.find_line_end(current)]
    while node.parent is not None:
        moves.append(node.move)
        node = record.nodes[node.parent]
    separator = " " if move_text.split_moves(" ".join(moves)) == moves else "\n"
    return separator.join(reversed(moves)) + "\n"


MOVE_LIST = RecordFormat("Moves", "txt", "the current line", write_moves)
