"""Chess records in PGN."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from io import StringIO

import chess.pgn

from engine.games.chess import read_pgn_start
from engine.games.formats import pgn
from engine.games.game import BoardPosition
from engine.time_sharing import yield_turn
from server.records.record import ROOT, GameResult, ListedGame, MoveTree, Record, join_lines

RESULTS = {
    "1-0": GameResult(outcome="win", text="White won (1–0)", notation="1-0"),
    "0-1": GameResult(outcome="loss", text="Black won (0–1)", notation="0-1"),
    "1/2-1/2": GameResult(outcome="draw", text="Draw (½–½)", notation="1/2-1/2"),
}
RESULTS_BY_VALUE = {1: "1-0", -1: "0-1", 0: "1/2-1/2", None: "*"}  # for White
STRUCTURAL_TAGS = {"white", "black", "result", "fen", "setup"}  # other fields of a Record hold them
GLYPHS = {"!": 1, "?": 2, "!!": 3, "??": 4, "!?": 5, "?!": 6, "□": 7, "=": 10, "∞": 13, "N": 146}
GLYPHS |= {"+=": 14, "⩲": 14, "=+": 15, "⩱": 15, "+/-": 16, "±": 16, "-/+": 17, "∓": 17}
GLYPHS |= {"+-": 18, "-+": 19}


def list_games(text: str) -> Iterator[ListedGame]:
    lines = list(StringIO(text, newline=None))
    text = "".join(lines)  # which the tokens' offsets refer to
    for game in pgn.read_games(lines, keep_tokens=True):
        yield_turn()
        tags = {
            name: re.sub(r'\\([\\"])', r"\1", value)
            for name, value in game.tags.items()
            if value.strip("?.-")  # a placeholder
        }
        tag_texts = (text[start:end] for kind, start, end, _ in game.tokens if kind == "tag")
        names = [match["name"] for match in map(pgn.TOKEN_PATTERN.match, tag_texts) if match]
        other_tags = tags.keys() - STRUCTURAL_TAGS
        yield ListedGame(
            partial(read_moves, game, text),
            players=[tags.get("white", ""), tags.get("black", "")],
            result=RESULTS.get(game.result or "*"),
            headers={name: tags[name.lower()] for name in names if name.lower() in other_tags},
            event=", ".join(tags[name] for name in ("event", "date") if name in tags),
        )


def add_glyph(tree: MoveTree, index: int, symbol: str) -> None:
    """A symbol without a number in PGN is kept as a comment."""
    glyph = int(symbol[1:]) if re.fullmatch(r"\$[0-9]{1,3}", symbol) else GLYPHS.get(symbol)
    if glyph is not None and glyph <= 255:
        tree.nodes[index].glyphs.append(glyph)
    else:
        tree.add_comment(index, symbol)


def read_moves(game: pgn.PgnGame, text: str) -> MoveTree:
    tree = MoveTree(read_pgn_start(game).state())
    current = ROOT
    resume_indices = []  # where each open side line's enclosing line continues
    leading_comments: list[str] | None = None  # between a ( and its first move
    for kind, start, end, _ in game.tokens:
        token = text[start:end]
        if kind == "move":
            current = tree.add_move(current, token)
            tree.add_comment(current, " ".join(leading_comments or []))
            leading_comments = None
            if suffix := token[len(token.rstrip("!?")) :]:
                add_glyph(tree, current, suffix)
        elif kind == "glyph":
            add_glyph(tree, current, token)
        elif kind in ("comment", "remark"):
            comment = join_lines(token[1:-1] if kind == "comment" else token[1:])
            if leading_comments is None:
                tree.add_comment(current, comment)
            else:
                leading_comments.append(comment)
        elif token == "(":
            resume_indices.append(current)
            current = tree.nodes[current].parent or ROOT
            leading_comments = leading_comments or []
        elif token == ")":
            current = resume_indices.pop()
            tree.add_comment(current, " ".join(leading_comments or []))
            leading_comments = None
    tree.nodes[current].ends_game = game.result in RESULTS
    return tree


def get_result(record: Record, positions: Sequence[BoardPosition]) -> str:
    if record.result and record.result.notation in RESULTS:
        return record.result.notation
    position = positions[record.find_line_end()]
    outcome = position.outcome()
    sign = 1 if position.first_player else -1
    return RESULTS_BY_VALUE[None if outcome is None else sign * int(outcome)]


def write_pgn(record: Record, positions: Sequence[BoardPosition], current: int) -> str:
    game = chess.pgn.Game()
    white, black = record.players
    for name, value in (record.headers | {"White": white, "Black": black}).items():
        game.headers[name] = join_lines(value) or "?"
    game.headers["Result"] = get_result(record, positions)
    game.setup(positions[ROOT].state()["fen"])
    nodes: list[chess.pgn.GameNode] = []
    for node in record.nodes:
        yield_turn()
        is_null = node.move in pgn.NULL_MOVES
        move = chess.Move.from_uci(node.move if node.move and not is_null else "0000")
        nodes.append(game if node.parent is None else nodes[node.parent].add_variation(move))
        nodes[-1].comments = node.comment.splitlines()
        nodes[-1].nags = set(node.glyphs)
    return game.accept(chess.pgn.StringExporter()) + "\n"
