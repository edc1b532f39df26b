"""Shogi records in KIF. Clock times are not kept."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import cshogi
import cshogi.KIF

from engine.contract import Outcome
from engine.games.formats import kif
from engine.games.formats.shogi_notation import ParsedGame
from engine.games.game import BoardPosition
from engine.games.shogi import ShogiPosition, read_sfen
from engine.time_sharing import yield_turn
from server.records.record import ROOT, GameResult, ListedGame, MoveTree, Record, join_lines

HEADER_PATTERN = re.compile(r"([^\s#*&|:：]++)[:：](.*)")
PLAYER_HEADERS = [("先手", "下手"), ("後手", "上手")]  # in an even and in a handicap game
STRUCTURAL_HEADER = re.compile(".手|.手の持駒|手合割|変化")  # other fields of a Record hold them
# Whether the side to move wins, or None for a draw, and the reason.
ENDINGS = {
    "投了": (False, "by resignation"),
    "詰み": (False, "by checkmate"),
    "切れ負け": (False, "on time"),
    "時間切れ": (False, "on time"),
    "反則負け": (False, "by a foul"),
    "反則勝ち": (True, "by a foul"),
    "入玉勝ち": (True, "by entering king"),
    "千日手": (None, "by repetition"),
    "持将棋": (None, "by impasse"),
}
HANDICAP_NAMES = {sfen: name for name, sfen in cshogi.KIF.Parser.HANDYCAP_SFENS.items()}


def parse_result(game: ParsedGame) -> GameResult | None:
    if game.ending not in ENDINGS:
        return None
    mover_wins, reason = ENDINGS[game.ending]
    if mover_wins is None:
        return GameResult(outcome="draw", text=f"Draw {reason}", notation=game.ending)
    is_sente_to_move = (game.get_start_sfen().split()[1] == "b") == (len(game.moves) % 2 == 0)
    outcome: Outcome = "win" if mover_wins == is_sente_to_move else "loss"
    winner = "Sente" if outcome == "win" else "Gote"
    return GameResult(outcome=outcome, text=f"{winner} won {reason}", notation=game.ending)


def list_games(text: str) -> Iterator[ListedGame]:
    game = kif.parse_kif(text)
    lines = [line.strip() for line in text.splitlines()]
    matches = filter(None, map(HEADER_PATTERN.match, lines))
    headers = {match[1]: match[2].strip() for match in matches if match[2].strip()}
    yield ListedGame(
        partial(read_moves, game, lines),
        players=[headers.get(even, headers.get(odds, "")) for even, odds in PLAYER_HEADERS],
        result=parse_result(game),
        headers={
            key: text for key, text in headers.items() if not STRUCTURAL_HEADER.fullmatch(key)
        },
    )


def read_moves(game: ParsedGame, lines: list[str]) -> MoveTree:
    """A side line replaces the move of the same number in the line above it."""
    tree = MoveTree(read_sfen(game.get_start_sfen()).state())
    path = [ROOT]  # the nodes of the line that is being read
    first_number = None
    for line in lines:
        yield_turn()
        if line.startswith("*"):
            tree.add_comment(path[-1], line[1:])
        elif numbered := kif.NUMBERED_LINE.match(kif.normalize_text(line)):
            first_number = int(numbered["number"]) if first_number is None else first_number
            ply = int(numbered["number"]) - first_number
            if not 0 <= ply < len(path):
                raise ValueError(f"move {numbered['number']} follows no earlier move")
            del path[ply + 1 :]
            if move := kif.parse_move(numbered["text"], tree.nodes[path[-1]].move[2:4]):
                path.append(tree.add_move(path[-1], move))
    tree.nodes[len(game.moves)].ends_game = game.ending in ENDINGS  # the main line comes first
    return tree


def format_header(record: Record, start: ShogiPosition) -> list[str]:
    handicap = HANDICAP_NAMES.get(start.create_board().sfen().rpartition(" ")[0] + " 1")
    names = [even if handicap in (None, "平手") else odds for even, odds in PLAYER_HEADERS]
    headers = record.headers | dict(zip(names, record.players, strict=True))
    return [
        "#KIF version=2.0 encoding=UTF-8",
        f"手合割：{handicap}" if handicap else cshogi.KIF.board_to_bod(start.create_board()),
        *(join_lines(f"{name}：{text}") for name, text in headers.items()),
        "手数----指手---------消費時間--",
    ]


def find_ending(record: Record, index: int, position: BoardPosition) -> str | None:
    """Return the word that follows the node at `index`, if the game ends there."""
    if record.result and record.nodes[index].ends_game:
        return join_lines(record.result.notation)
    outcome = position.outcome(claim_draw=False)
    if outcome is None:
        return None
    if not position.legal_actions():
        return "詰み"
    return {1.0: "反則勝ち", 0.0: "千日手", -1.0: "反則負け"}[outcome]


def format_move(move: str, previous_move: str, before: ShogiPosition) -> str:
    cshogi_move = before.create_board().move_from_usi(move)
    is_recapture = move[2:4] == previous_move[2:4]
    return str(cshogi.KIF.move_to_kif(cshogi_move, cshogi_move if is_recapture else None))


def write_kif(record: Record, positions: Sequence[BoardPosition], current: int) -> str:
    boards = [position for position in positions if isinstance(position, ShogiPosition)]
    children = record.list_children()
    lines = format_header(record, boards[ROOT])

    def list_successors(index: int) -> list[int | str]:
        """An ending takes the place of a move, so any moves after it are side lines."""
        ending = find_ending(record, index, boards[index])
        return [ending, *children[index]] if ending else [*children[index]]

    def add_comment(index: int) -> None:
        lines.extend(f"*{line}" for line in record.nodes[index].comment.splitlines())

    add_comment(ROOT)
    # Each entry is a parent and its successors that are still to be written. Readers attach a side
    # line to the latest line that reached its number, so the deepest is written first.
    stack = [(ROOT, list_successors(ROOT), False)]
    while stack:
        yield_turn()
        parent, successors, is_side_line = stack.pop()
        if not successors:
            continue
        successor, *others = successors
        number = boards[parent].move_number - boards[ROOT].move_number + 1
        lines += ["", f"変化：{number}手"] if is_side_line else []
        stack.append((parent, others, True))
        if isinstance(successor, str):
            lines.append(f"{number:4} {successor}{' +' if others else ''}")
            continue
        text = format_move(record.nodes[successor].move, record.nodes[parent].move, boards[parent])
        lines.append(f"{number:4} {text}   ( 0:00/00:00:00){'+' if others else ''}")
        add_comment(successor)
        stack.append((successor, list_successors(successor), False))
    return "\n".join(lines) + "\n"
