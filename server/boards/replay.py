"""Applies the rules to a user's moves, and says in a player's words why one is illegal."""

from typing import Any, NamedTuple

from engine import InvalidRequest, Limits
from engine.games.game import BoardGame, BoardPosition
from engine.time_sharing import yield_turn
from server.boards.presenter import Presenter
from server.records.record import ROOT, MoveTree, RecordNode

MAX_QUOTED_LENGTH = 40


class LegalTree(NamedTuple):
    """The legal part of a MoveTree, with normalized moves."""

    start: dict[str, Any]
    nodes: list[RecordNode]
    positions: list[BoardPosition]  # of each node
    errors: list[str]  # about each move at which a line was cut


def normalize_move(position: BoardPosition, move: str) -> tuple[str, str]:
    """Return the canonical notation and the display label of a user's `move`."""
    try:
        action = position.parse(move)
        return position.spell(action), position.label(action)
    except ValueError:  # valid, but not an action: a null move, or in Go a move out of turn
        return move, move


def get_start_state(game: BoardGame, start: BoardPosition) -> dict[str, Any]:
    """Return a request's `state` for `start`, which is empty for the usual start position."""
    state = start.state()
    return {} if state == game.read({}).state() else state


def describe_illegal_move(
    presenter: Presenter, position: BoardPosition, move: str, error: ValueError
) -> str:
    if position.outcome(claim_draw=False) is not None:
        reason = "the game is already over"
    elif (explanation := presenter.explain_illegal_move(position, move)) is None:
        return str(error)
    else:
        reason = explanation
    printable = "".join(filter(str.isprintable, move[:MAX_QUOTED_LENGTH]))
    return f"“{printable}” is not legal: {reason}"


def read_start(game: BoardGame, state: dict[str, Any]) -> BoardPosition:
    try:
        script = game.script(state)
    except InvalidRequest as error:
        subject = "komi" if error.field == "state.komi" else "position"
        raise ValueError(f"the {subject} cannot be used: {error.cause}") from None
    if script.moves:
        raise ValueError("the start position holds moves")
    return script.start


def replay_tree(presenter: Presenter, tree: MoveTree, limits: Limits) -> LegalTree:
    """Cut each line before its first illegal move. Raise ValueError if the start is invalid."""
    start = read_start(presenter.game, tree.start)
    root = RecordNode(
        first_player=presenter.is_first_player(start, 0),
        comment=tree.get_comment(ROOT),
        ends_game=tree.nodes[ROOT].ends_game,
    )
    legal = LegalTree(get_start_state(presenter.game, start), [root], [start], [])
    placements: dict[int | None, tuple[int, int]] = {ROOT: (ROOT, 0)}  # a new index and its ply
    for index, node in enumerate(tree.nodes):
        yield_turn()
        if node.parent not in placements:
            continue
        parent, ply = placements[node.parent]
        position = legal.positions[parent]
        if ply == limits.max_moves:
            raise ValueError(f"the game has more than {limits.max_moves} moves")
        try:
            successor = position.after(node.move)
        except ValueError as error:
            number = presenter.get_move_number(position, ply)
            side = presenter.side_names[not legal.nodes[parent].first_player]
            cause = describe_illegal_move(presenter, position, node.move, error)
            legal.errors.append(f"Move {number}, {side}: {cause}")
            continue
        if successor is position:  # such as a move number
            placements[index] = parent, ply
            continue
        placements[index] = len(legal.nodes), ply + 1
        move, label = normalize_move(position, node.move)
        first_player = presenter.is_first_player(successor, ply + 1)
        fields = {"parent": parent, "move": move, "label": label, "first_player": first_player}
        legal.nodes.append(node.model_copy(update=fields | {"comment": tree.get_comment(index)}))
        legal.positions.append(successor)
    return legal
