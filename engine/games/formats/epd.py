"""Splits a line of EPD into its FEN and operations. The rules of chess are left to the caller.

`chess.Board.set_epd` refuses what many published suites have: move counters after the fourth
field, commas between moves, and missing semicolons.
"""

import re
from typing import NamedTuple

FEN_PATTERN = re.compile(r"((?:\S+ ){3}[^\s;,]+)(?: (\d+)\b)?(?: (\d+)\b)?(.*)")
# With its opcode if that is a comment's, since `c1` would otherwise be read as a move.
STRING_OPERAND = re.compile(r'(?:\b[cv]\d\s*)?"(?:\\"(?!;|$)|[^"])*+"')
# These start an operation even without a semicolon before them.
OPCODES = {"acd", "acn", "acs", "am", "bm", "ce", "dm", "eco", "fmvn", "hmvc", "id", "pm", "pv"}


class EpdRecord(NamedTuple):
    fen: str
    operands: dict[str, list[str]]  # by opcode in lower case, without quoted strings
    operations: str  # as written


def parse_operations(text: str) -> dict[str, list[str]]:
    operands: dict[str, list[str]] = {}
    for operation in STRING_OPERAND.sub(" ", text).replace(",", " ").split(";"):
        for index, token in enumerate(operation.split()):
            if not index or token.lower() in OPCODES:
                tokens = operands.setdefault(token.lower(), [])
            else:
                tokens.append(token)
    return operands


def parse_line(line: str) -> EpdRecord:
    """The move counters come from `hmvc` and `fmvn`, or else follow the fourth field."""
    if not (match := FEN_PATTERN.fullmatch(" ".join(line.split()))):
        return EpdRecord(line, {}, "")
    position, halfmove_clock, fullmove_number, operations = match.groups()
    operands = parse_operations(operations)
    counters = [
        *operands.get("hmvc", [halfmove_clock or "0"]),
        *operands.get("fmvn", [fullmove_number or "1"]),
    ]
    if len(counters) != 2:
        raise ValueError("hmvc and fmvn take one number each")
    return EpdRecord(" ".join([position, *counters]), operands, operations)
