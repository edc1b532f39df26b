"""A list of moves as one string, for games whose moves never look like move numbers."""

import re

SEPARATOR = re.compile(r"(?<![^\s,;])\d*+[.…]+|[,;]")  # besides whitespace
FIRST_MOVE_NUMBER = re.compile(r"(?<![^\s,;])1\.(?!\s*[.…])")


def split_moves(text: str) -> list[str]:
    """Return the moves in `text`, without separators, move numbers and a final period."""
    if len(FIRST_MOVE_NUMBER.findall(text)) > 1:
        raise ValueError("it holds more than one game: move number 1 occurs twice")
    return SEPARATOR.sub(" ", text).rstrip().removesuffix(".").split()
