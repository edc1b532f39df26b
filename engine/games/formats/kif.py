"""Parses shogi records in KIF format."""

import re
import unicodedata

import cshogi.KIF

from engine.errors import quote
from engine.games.formats.shogi_notation import PIECES, ParsedGame, format_square
from engine.games.formats.text import decode_text

KIF_PIECES = dict(zip("歩香桂銀角飛金玉と杏圭全馬龍", PIECES, strict=True))
KIF_VARIANTS = {"王": "玉", "竜": "龍", "成香": "杏", "成桂": "圭", "成銀": "全"}
NUMERALS = "一二三四五六七八九"
SIDE_MARK = "[▲△▽☗☖]"
KIF_MOVE_PATTERN = re.compile(
    rf"{SIDE_MARK}?(?:同\s*|(\d)([{NUMERALS}]))(.)(?:打|(不?成)?\((\d)(\d)\))"
)
NUMBERED_LINE = re.compile(r"(?!9 8 7)(?P<number>\d{1,9})\s+(?P<text>\S.*)")  # no diagram's heading


def decode_file(content: bytes) -> str:
    return decode_text(content, ["cp932", "euc_jp"])


def normalize_text(text: str) -> str:
    """Return `text` with ASCII digits, and one character for each piece."""
    text = unicodedata.normalize("NFKC", text)
    for variant, canonical in KIF_VARIANTS.items():
        text = text.replace(variant, canonical)
    return text


def parse_kanji_number(text: str) -> int:
    return sum(10 if numeral == "十" else NUMERALS.index(numeral) + 1 for numeral in text) or 1


def parse_move(text: str, previous_target: str) -> str | None:
    """Return the USI of a numbered line's normalized `text`, or None if it is an ending."""
    if not (move := KIF_MOVE_PATTERN.match(text)):
        if re.search(rf"^\d|[同打{NUMERALS}]", word := text.split()[0]):
            raise ValueError(f"{quote(word)} is not a move")
        return None
    rank = move[2] and str(parse_kanji_number(move[2]))
    target = format_square(move[1], rank) if rank else previous_target
    origin = format_square(move[5], move[6]) if move[5] else f"{KIF_PIECES.get(move[3])}*"
    return origin + target + "+" * (move[4] == "成")


def parse_kif(text: str) -> ParsedGame:
    game = ParsedGame()
    lines = [line.strip() for line in normalize_text(text).splitlines()]
    if sum(line.startswith("手数--") for line in lines) > 1:
        raise ValueError("it holds more than one game")
    for line in lines:
        key, _, value = line.partition(":")
        if key == "変化":
            break
        if key == "手合割":
            game.start = cshogi.KIF.Parser.HANDYCAP_SFENS.get(value.strip()) or ""
        elif re.fullmatch(".手の持駒", key):
            for name, count in re.findall(rf"([歩香桂銀角飛金])([十{NUMERALS}]*)", value):
                piece = KIF_PIECES[name].upper() if key[0] in "先下" else KIF_PIECES[name]
                game.hands += f"{parse_kanji_number(count)}{piece}"
        elif line in ("後手番", "上手番"):
            game.side = "w"
        elif line.startswith("まで"):  # the summary, which some files have in place of an ending
            game.ending = line
            break
        elif not game.moves and re.match(rf"{SIDE_MARK}\d[{NUMERALS}]", line):
            raise ValueError("it is in KI2 format, which is not supported: save it as KIF")
        elif line.startswith("|"):
            cells = [
                (is_white, KIF_PIECES.get(name, ""))
                for is_white, name in re.findall(r"(v?)([^\s|v])", line)
            ]
            game.ranks.append(
                [piece if is_white else piece.upper() for is_white, piece in cells[:9]]
            )
        elif numbered := NUMBERED_LINE.match(line):
            previous_target = game.moves[-1][0][2:4] if game.moves else ""
            if not (move := parse_move(numbered["text"], previous_target)):
                game.ending = numbered["text"].split()[0]
                break
            game.moves.append((move, ""))
    if not game.start and not game.ranks:
        raise ValueError("unknown handicap")
    return game
