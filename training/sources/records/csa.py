"""Parses shogi records in CSA format."""

import re

import cshogi

from engine.errors import quote
from engine.games.formats.shogi_notation import PIECES, ParsedGame, format_square

CSA_PIECES = dict(
    zip(
        ["FU", "KY", "KE", "GI", "KA", "HI", "KI", "OU", "TO", "NY", "NK", "NG", "UM", "RY"],
        PIECES,
        strict=True,
    )
)
GAME_SEPARATOR = re.compile(rb"(?m)^[ \t]*/[ \t]*$")


def split_csa(content: bytes) -> list[bytes]:
    return GAME_SEPARATOR.split(b"\n".join(content.splitlines()))


def parse_csa_piece(sign: str, name: str) -> str:
    if name not in CSA_PIECES:
        raise ValueError(f"{quote(name)} is not a piece")
    return CSA_PIECES[name].upper() if sign == "+" else CSA_PIECES[name]


def parse_csa(text: str) -> ParsedGame:
    if "\0" in text.strip().rstrip("\0"):
        raise ValueError("it is UTF-16 or binary, and must be UTF-8 or Shift_JIS text")
    game = ParsedGame()
    lines = [line.strip() for line in text.upper().splitlines()]
    statements = ",".join(line for line in lines if line[:1] not in "'N$").split(",")
    for line in map(str.strip, statements):
        if game.moves and line.startswith(("PI", "P1")):
            raise ValueError("it holds more than one game, without a line of / between them")
        if game.ending:
            continue
        if line.startswith("PI"):
            board = re.sub(r"\d", lambda gap: "." * int(gap[0]), cshogi.STARTING_SFEN.split()[0])
            game.ranks = [[piece.strip(".") for piece in rank] for rank in board.split("/")]
            for file, rank in re.findall(r"([1-9])([1-9])", line):
                game.ranks[int(rank) - 1][9 - int(file)] = ""
        elif re.match(r"P[1-9]", line):
            cells = re.findall(r"([-+])(\w\w)|\*", line)
            game.ranks.append([name and parse_csa_piece(sign, name) for sign, name in cells])
        elif line.startswith(("P+", "P-")):
            if not re.fullmatch(r"P.(00(?!AL)\w\w)*", line):
                raise ValueError(
                    "piece-by-piece position setup, as in mating problems, is unsupported"
                )
            game.hands += "".join(
                parse_csa_piece(line[1], name) for name in line[2:].split("00")[1:]
            )
        elif line in ("+", "-"):
            game.side = "b" if line == "+" else "w"
        elif move := re.fullmatch(r"[-+](\d)(\d)(\d)(\d)(\w\w)", line):
            piece = parse_csa_piece("+", move[5])
            origin = f"{piece}*" if move[1] == "0" else format_square(move[1], move[2])
            game.moves.append((origin + format_square(move[3], move[4]), piece))
        elif line.startswith(("+", "-")):
            raise ValueError(f"{quote(line)} is not a move")
        elif line.startswith("%"):
            game.ending = line
    return game
