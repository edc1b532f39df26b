"""Splits PGN into games and their main lines. The rules of chess are left to the caller.

`chess.pgn` skips text that it does not recognise, so it would read `2. nf3` as the pawn
move `f3`. Here every such token of the main line is a move, which the caller validates.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_COMMENT_LENGTH = 2000  # characters kept of the comments on one move
FIRST_TAG = '[Event "'  # starts a game even inside a comment, which then was never closed
NULL_MOVES = frozenset({"--", "Z0", "0000", "@@@@"})
RESULT = r"(?:1[-–]0|0[-–]1|1/2[-–]1/2|½[-–]½|\*)"
MOVE_NUMBER = r"(?:\d++\s?[.…]+(?:\s[.…]+)?|[.…]+|[1-9]\d*+(?!\S))"
GLYPH_SYMBOLS = "-–−+=/!?±∓⩲⩱∞□⨀→↑⇆⟳Δ∆"
EN_PASSANT_MARK = r"e\.?\s?p\.?"
# Files that were concatenated keep their byte order marks, and DOS's end-of-file marks.
MOVE_CHARACTER = r"[^\s{}();$,\ufeff\x1a]"
# A tag's value may hold bare quotes and end in a backslash, as many programs write it.
TAG_VALUE = r"""(?:[^"\\]++|\\(?!"\s*\]\s*$).|\\|"(?!\s*(?:\]|$)))*+"""
# The standard has no escapes, so `\}` closes a comment unless the next brace on its line is a `}`.
COMMENT = r"[^}]*+(?:(?<=\\)\}(?=[^{}]*\})[^}]*+)*+"
# `N` marks a novelty. Before a square it could be a knight, so it stays in that move's token.
NOVELTY_OR_KNIGHT = r"N\s+(?=x?[a-h])"
TOKEN_PATTERN = re.compile(
    rf"""(?=[^\s,])(?:
      \[\s*(?P<name>\w[\w+\#=:-]*+)\s*+
        (?: "(?P<value>{TAG_VALUE})(?P<quote>"\s*\]?)? | (?P<bare_value>[^][]*+)\] )(?P<tag>)
    | \{{(?P<text>{COMMENT})(?P<closed>\}})?(?P<comment>)
    | (?P<result>{RESULT})
    | (?P<number>{MOVE_NUMBER})
    | (?P<bracket>[()])
    | (?P<remark>;.*) | ^\ufeff?%.*
    | (?P<en_passant>{EN_PASSANT_MARK}[+\#!?]*+(?!{MOVE_CHARACTER}))
    | (?P<glyph>\$\d+
        | (?:[{GLYPH_SYMBOLS}]++(?<!--) | (?!{NOVELTY_OR_KNIGHT})T?N)(?!{MOVE_CHARACTER}))
    | (?P<move>(?:{NOVELTY_OR_KNIGHT})?{MOVE_CHARACTER}+))""",
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str  # a group's name in TOKEN_PATTERN
    start: int  # character offsets in the concatenation of all lines
    end: int
    depth: int  # of nested variations; a bracket counts as inside its variation


@dataclass
class PgnGame:
    tags: dict[str, str] = field(default_factory=dict)  # names in lower case
    moves: list[str] = field(default_factory=list)
    comments: dict[int, str] = field(default_factory=dict)  # by the number of preceding moves
    result: str | None = None
    error: str | None = None
    tokens: list[Token] = field(default_factory=list)  # if `keep_tokens`, to edit the game's text


def read_games(lines: Iterable[str], keep_tokens: bool = False) -> Iterator[PgnGame]:
    """Yield each game. A malformed one has an `error`, and does not affect the games after it."""
    game = PgnGame()
    depth = 0
    in_comment = False
    is_numbered = False  # whether the main line has had a move number
    after_blank_line = False  # whether there has been one since the last move
    line_end = 0
    for line in lines:
        line_end += len(line)
        is_blank = not line or line.isspace()
        if in_comment and line.startswith(FIRST_TAG):
            yield finish_game(game, depth, True)
            game = PgnGame()
            depth = 0
            in_comment = False
        after_blank_line |= is_blank and not in_comment
        for match in TOKEN_PATTERN.finditer("{" + line if in_comment else line):
            kind = match.lastgroup
            if kind == "move":
                is_new_game = bool(game.result) or (
                    after_blank_line and not is_numbered and not depth and bool(game.moves)
                )
            elif kind == "number" and not depth:
                is_new_game = bool(game.result) or (
                    match[0] == "1." and len(game.moves) > (0 if after_blank_line else 1)
                )
                is_numbered = True
            elif kind == "tag":
                is_new_game = bool(game.result or game.moves) or match["name"].lower() in game.tags
                is_numbered = False
            else:
                is_new_game = False
            if is_new_game:
                yield finish_game(game, depth, False)
                game = PgnGame()
                depth = 0
            if keep_tokens:
                add_token(game.tokens, match, line_end - len(match.string), depth, in_comment)
            if kind == "move":
                after_blank_line = False
                if not depth:
                    game.moves.append(match[0])
            elif kind == "comment":
                in_comment = not match["closed"]
                if not depth:
                    ply = len(game.moves)
                    text = f"{game.comments.get(ply, '')} {match['text']}"
                    game.comments[ply] = text[:MAX_COMMENT_LENGTH]
            elif kind == "tag":
                add_tag(game, match)
            elif kind == "bracket":
                depth += 1 if match[0] == "(" else -1
                if depth < 0:
                    game.error = "a ) closes no variation"
                    depth = 0
            elif kind == "result" and not depth:
                game.result = match[0]
    if game != PgnGame() or depth or in_comment:
        yield finish_game(game, depth, in_comment)


def add_tag(game: PgnGame, match: re.Match[str]) -> None:
    if match["value"] is None:
        game.tags[match["name"].lower()] = match["bare_value"].strip(" '“”„")
    else:
        game.tags[match["name"].lower()] = match["value"].strip()
        if not match["quote"]:
            game.error = "a tag is never closed"


def add_token(
    tokens: list[Token], match: re.Match[str], offset: int, depth: int, in_comment: bool
) -> None:
    """`offset` is that of the string that `match` is in."""
    end = offset + match.end()
    if in_comment:
        tokens[-1] = tokens[-1]._replace(end=end)
    elif kind := match.lastgroup:
        tokens.append(Token(kind, offset + match.start(), end, depth + (match[0] == "(")))


def finish_game(game: PgnGame, depth: int, in_comment: bool) -> PgnGame:
    if depth or in_comment:
        game.error = "a { is never closed" if in_comment else "a ( is never closed"
    result = game.result or game.tags.get("result", "*")
    game.result = result.replace("–", "-").replace("½", "1/2")
    return game
