"""The parsed form of a shogi record, which the CSA and KIF parsers share."""

from dataclasses import dataclass, field

import cshogi

PIECES = ["p", "l", "n", "s", "b", "r", "g", "k", "+p", "+l", "+n", "+s", "+b", "+r"]


@dataclass
class ParsedGame:
    """A game's fields, piece_type its moves are checked against the rules."""

    start: str = cshogi.STARTING_SFEN
    ranks: list[list[str]] = field(default_factory=list)  # replace `start`, if there are any
    hands: str = ""
    side: str = "b"
    moves: list[tuple[str, str]] = field(default_factory=list)  # USI, and for CSA the piece after
    ending: str = ""

    def get_start_sfen(self) -> str:
        if not self.ranks:
            return self.start
        board = "/".join("".join(piece or "1" for piece in rank) for rank in self.ranks)
        return f"{board} {self.side} {self.hands or '-'}"


def format_square(file: str, rank: str) -> str:
    return file + chr(ord("a") + int(rank) - 1)
