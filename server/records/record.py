"""A game record as the API carries it, whatever its file format."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Self

from pydantic import ConfigDict, Field, model_validator

from engine.contract import INTEGRAL_FLOAT, MAX_MOVES, Outcome, Schema
from engine.games.game import BoardPosition
from engine.time_sharing import yield_turn

MAX_TEXT_LENGTH = 1 << 20  # characters of a record's text, and bytes of its file
ROOT = 0  # the index of the node of the start position

Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Index = Annotated[int, Field(ge=0), INTEGRAL_FLOAT]


class RecordNode(Schema):
    model_config = ConfigDict(frozen=False)

    parent: Index | None = Field(None, description="An earlier node. Null in the first node only.")
    move: Text = Field("", description="From the parent's position to this one.")
    label: Text = Field("", description="`move` in display notation. Ignored in a request.")
    first_player: bool = Field(
        True, description="Whether the first player moves next. Ignored in a request."
    )
    comment: Text = Field("", exclude_if=lambda comment: not comment)
    glyphs: list[Annotated[Index, Field(le=255)]] = Field(
        [], exclude_if=lambda glyphs: not glyphs, description="PGN's numeric annotation glyphs."
    )
    ends_game: bool = Field(
        False, exclude_if=lambda flag: not flag, description="Whether `result` was reached here."
    )


class GameResult(Schema):
    outcome: Outcome = Field(description="For the first player.")
    text: Text = Field(description='In words, such as "Black won by resignation".')
    notation: Text = Field(description='As in the file, such as "B+R".')


class Record(Schema):
    start: dict[str, Any] = Field(description="The `state` of the first node, without moves.")
    nodes: list[RecordNode] = Field(
        min_length=1, max_length=MAX_MOVES, description="A node's first child is its main line."
    )
    players: list[Text] = Field(["", ""], min_length=2, max_length=2)
    result: GameResult | None = None
    headers: dict[Text, Text] = Field({}, description="All but the players and the result.")

    @model_validator(mode="after")
    def check_parents(self) -> Self:
        for index, node in enumerate(self.nodes):
            if node.parent not in (range(index) if index else [None]):
                raise ValueError(f"the parent of node {index} is not an earlier node")
        return self

    def list_children(self) -> list[list[int]]:
        """Return the indices of each node's children."""
        children: list[list[int]] = [[] for _ in self.nodes]
        for index, node in enumerate(self.nodes):
            if node.parent is not None:
                children[node.parent].append(index)
        return children

    def find_line_end(self, index: int = ROOT) -> int:
        """Return the last node of the main line from the node at `index`."""
        children = self.list_children()
        while children[index]:
            index = children[index][0]
        return index


@dataclass
class MoveTree:
    """A file's start position and moves while it is read. The rules have not been applied."""

    start: dict[str, Any] = field(default_factory=dict)
    nodes: list[RecordNode] = field(default_factory=lambda: [RecordNode()])
    warnings: list[str] = field(default_factory=list)  # about the parts that were left out
    added_comments: dict[int, list[str]] = field(default_factory=dict)  # by node

    @classmethod
    def from_line(cls, moves: Sequence[str], **start: Any) -> Self:
        tree = cls(start)
        for parent, move in enumerate(moves):
            tree.add_move(parent, move)
        return tree

    def add_move(self, parent: int, move: str) -> int:
        """Return the index of the new node."""
        yield_turn()
        if len(self.nodes) == MAX_MOVES:
            raise ValueError(f"the game and its side lines reach the limit of {MAX_MOVES} moves")
        self.nodes.append(RecordNode(parent=parent, move=move))
        return len(self.nodes) - 1

    def add_comment(self, index: int, comment: str) -> None:
        yield_turn()
        self.added_comments.setdefault(index, []).append(comment.strip())

    def get_comment(self, index: int) -> str:
        comments = [self.nodes[index].comment, *self.added_comments.get(index, [])]
        return "\n".join(filter(None, comments))


@dataclass
class ListedGame:
    """One of a file's games. Only the chosen game's moves are read."""

    read_moves: Callable[[], MoveTree]  # raises ValueError
    players: list[str] = field(default_factory=lambda: ["", ""])
    result: GameResult | None = None
    headers: dict[str, str] = field(default_factory=dict)
    event: str = ""  # with the date, to tell a file's games apart


class RecordFormat(NamedTuple):
    name: str
    extension: str
    description: str
    # From a legal record, the position of each of its nodes, and the index of the current node.
    write: Callable[[Record, Sequence[BoardPosition], int], str]


def join_lines(text: str) -> str:
    """Return `text` on one line, for a header."""
    return " ".join(text.split())
