"""Turns search replies into PGN annotations, and inserts them into a file's own text.

Each inserted comment ends in `[%muzero]`, which also identifies any glyph and variation that were
inserted with it. A later run removes those, and never anything else.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

import chess

from engine import Reply
from engine.games.chess import Chess, ChessPosition
from engine.games.formats import pgn
from engine.games.scores import value_to_centipawns

# The minimum loss of value (on the scale from -1 to 1), the glyph and the name of each class.
ERROR_CLASSES = [(0.3, "$4", "Blunder"), (0.2, "$2", "Mistake"), (0.1, "$6", "Inaccuracy")]
MAX_VARIATION_PLIES = 6
SIGNATURE = rb"\[%muzero[ \]]"
OWN_COMMENT = re.compile(
    r"""\{(?:\ \[%eval\ \S+\] | \ Evaluation\ \S+\.)?
    (?:\ (?:Blunder|Mistake|Inaccuracy)\.\ \S+\ was\ best\.)?
    \ \[%muzero(?:\ (?P<glyph>\$\d))?(?:\ (?P<checksum>[0-9a-f]{8}))?\]\ \}""",
    re.VERBOSE,
)


class Annotation(NamedTuple):
    score: str  # for White, as in `[%eval]`; empty after checkmate
    verdict: str = ""
    glyph: str = ""
    best_move: str = ""  # in SAN
    variation: str = ""  # the line that starts with `best_move`, in parentheses


class Edit(NamedTuple):
    """Replaces the characters from `start` to `end` by `text`."""

    start: int
    end: int
    text: str = ""


def get_best_value(reply: Reply) -> float:
    """Return the value of the best move, for the side to move."""
    return reply.candidates[0].q if reply.candidates else reply.value


def annotate_move(position: ChessPosition, move: str, before: Reply, after: Reply) -> Annotation:
    """`before` is the reply for `position`, and `after` for the position after `move`."""
    board = position.board
    action = position.parse(move)
    value = -get_best_value(after)  # for the side that plays `move`
    centipawns = value_to_centipawns(value if board.turn else -value, Chess.centipawn_scale)
    score = f"{centipawns / 100:.2f}"
    if after.mate:
        score = f"#{-after.mate if board.turn else after.mate}"
    if after.outcome == "loss":
        score = ""
    for min_loss, glyph, name in ERROR_CLASSES:
        if before.move and before.action != action and get_best_value(before) - value >= min_loss:
            line = list(map(chess.Move.from_uci, before.candidates[0].pv[:MAX_VARIATION_PLIES]))
            best_move = board.san(line[0])
            variation = f"({board.variation_san(line)})"
            return Annotation(score, f"{name}. {best_move} was best.", glyph, best_move, variation)
    return Annotation(score)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """`edits` are in order, and do not overlap."""
    parts = []
    offset = 0
    for edit in edits:
        parts += [text[offset : edit.start], edit.text]
        offset = edit.end
    return "".join([*parts, text[offset:]])


def group_tokens_by_move(game: pgn.PgnGame) -> list[list[pgn.Token]]:
    """Return each main-line move's token with those that follow it, up to the result."""
    groups: list[list[pgn.Token]] = [[]]
    for token in takewhile(lambda token: token.kind != "result" or token.depth, game.tokens):
        if token.kind == "move" and not token.depth:
            groups.append([])
        groups[-1].append(token)
    return groups[1:]


def compute_checksum(variation: str) -> str:
    return f"{zlib.crc32(variation.encode(errors='replace')):08x}"


def iterate_removals(text: str, tokens: list[pgn.Token]) -> Iterator[Edit]:
    """Yield the edits that remove what an earlier run inserted among one move's `tokens`."""

    def remove_span(start: int, end: int) -> Edit:
        return Edit(start - (text[start - 1] == " "), end)

    main_tokens = [token for token in tokens if not token.depth]
    for comment in main_tokens:
        if match := OWN_COMMENT.fullmatch(text, comment.start, comment.end):
            break
    else:
        return
    for token in main_tokens:
        if token.start < comment.start and text[token.start : token.end] == match["glyph"]:
            yield remove_span(token.start, token.end)
            break
    variation_end = text.find(")", comment.end, tokens[-1].end) + 1
    is_own_variation = compute_checksum(text[comment.end + 1 : variation_end]) == match["checksum"]
    yield remove_span(comment.start, variation_end if is_own_variation else comment.end)


def iterate_insertions(
    text: str, tokens: list[pgn.Token], annotation: Annotation, newline: str
) -> Iterator[Edit]:
    """Yield the edits that add `annotation` to a move. A second glyph or `[%eval]` is avoided."""
    # The move itself, what is written as a part of it, and then its comments.
    suffixes = list(takewhile(lambda token: token.kind in ("glyph", "en_passant"), tokens[1:]))
    move_end = tokens[len(suffixes)].end
    attached = takewhile(lambda token: token.kind in ("glyph", "en_passant", "comment"), tokens[1:])
    comment_end = max((token.end for token in attached), default=move_end)
    main_texts = [
        (token.kind, text[token.start : token.end]) for token in tokens if not token.depth
    ]
    has_glyph = any(
        kind == "glyph" or (kind != "comment" and part.endswith(("!", "?")))
        for kind, part in main_texts
    )
    has_evaluation = any(kind == "comment" and "[%eval" in part for kind, part in main_texts)

    glyph = "" if has_glyph else annotation.glyph
    variation = annotation.variation
    if annotation.best_move.rstrip("+#") in iterate_alternatives(text, tokens):
        variation = ""
    evaluation = "Evaluation {}." if has_evaluation else "[%eval {}]"
    marker = join_words("%muzero", glyph, variation and compute_checksum(variation))
    score = annotation.score and evaluation.format(annotation.score)
    inserted = " " + join_words("{", score, annotation.verdict, f"[{marker}]", "}", variation)
    if glyph:
        yield Edit(move_end, move_end, f" {glyph}")
    # Many readers limit the length of a line. A blank line or a leading % would change the meaning.
    if re.match(r" [\w(]", text[comment_end : comment_end + 2]):
        yield Edit(comment_end, comment_end + 1, inserted + newline)
    else:
        yield Edit(comment_end, comment_end, inserted)


def iterate_alternatives(text: str, tokens: list[pgn.Token]) -> Iterator[str]:
    """Yield the first move of each variation among one move's `tokens`, without its suffixes."""
    is_first = False
    for token in tokens:
        part = text[token.start : token.end]
        if token.depth == 1 and part == "(":
            is_first = True
        elif is_first and token.kind == "move":
            is_first = False
            yield part.rstrip("+#!?")


def join_words(*words: str) -> str:
    return " ".join(filter(None, words))
