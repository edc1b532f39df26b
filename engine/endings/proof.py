"""Checks a search's choice with the mate solver, within a budget that follows the search's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from engine.endings.mate_solver import MAX_MOVES, Line, MateSolver, count_moves
from engine.games.cursor import Cursor
from engine.games.game import Action

DECISIVE_VALUE = 0.7  # from here, the search is taken to believe in a forced result
# The node budget for each side's mates, as a share of the search's time.
BASE_SHARE = 0.02
DECISIVE_SHARE = 0.09
MAX_SIMULATIONS = 20_000  # a larger search has the same budget: about half a second

# Each stage is (most moves, most quiet moves, share of the remaining budget).
BASE_STAGES = ((2, MAX_MOVES, 0.7), (MAX_MOVES, 0, 0.2))
DECISIVE_STAGES = (
    (2, MAX_MOVES, 0.7),
    (MAX_MOVES, 0, 0.4),
    (MAX_MOVES, 1, 0.5),
    (MAX_MOVES, MAX_MOVES, 1.0),
)


@dataclass
class Proof:
    """Lines that end in mate, by their first action, which is one of the side to move."""

    wins: dict[Action, Line] = field(default_factory=dict)
    losses: dict[Action, Line] = field(default_factory=dict)

    def merge(self, other: Proof) -> None:
        """Add the lines of `other`, keeping the shorter line of each action."""
        for lines, other_lines in ((self.wins, other.wins), (self.losses, other.losses)):
            for action, line in other_lines.items():
                lines[action] = min(lines.get(action, line), line, key=len)

    def get_mate(self, action: Action) -> int | None:
        """Return the moves to mate after `action`, itself included; negative if it is mated."""
        if action in self.wins:
            return count_moves(self.wins[action])
        if action in self.losses:
            return -max(1, count_moves(self.losses[action][1:]))
        return None


def prove_mates(
    cursor: Cursor,
    actions: Sequence[Action],
    best_line: Sequence[Action],
    value: float,
    simulations: float,
    should_stop: Callable[[], bool],
) -> Proof:
    """Look for a mate by the side to move, and else for the first of `actions` that is not mated.

    `actions` are in the search's order of preference. `best_line` and `value` are its result.
    """
    solver = MateSolver(cursor, should_stop)
    search_nodes = min(simulations, MAX_SIMULATIONS) * cursor.nodes_per_simulation
    if simulations:
        solver.add_hints(best_line)
    is_winning = value >= DECISIVE_VALUE
    budget = search_nodes * (DECISIVE_SHARE if is_winning else BASE_SHARE)
    if line := find_shortest_mate(solver, budget, is_winning, actions):
        return Proof(wins={line[0]: line})

    proof = Proof()
    is_losing = value <= -DECISIVE_VALUE
    budget = search_nodes * (DECISIVE_SHARE if is_losing else BASE_SHARE)
    node_limit = solver.node_count + 1.5 * budget  # the excess is for alternatives to a mated move
    for action in actions:
        remaining = min(budget, node_limit - solver.node_count)
        outcome = cursor.push(action)
        try:
            line = find_shortest_mate(solver, remaining, is_losing) if outcome is None else None
        finally:
            cursor.pop()
        if line is None and outcome != 1:
            break
        proof.losses[action] = (action, *(line or ()))
    return proof


def find_shortest_mate(
    solver: MateSolver, budget: float, is_expected: bool, actions: Sequence[Action] | None = None
) -> Line | None:
    """Run the stages, each looking only for a shorter mate. A mate in one takes no budget."""
    node_limit = solver.node_count + budget
    best = None
    for max_moves, quiet_moves, share in DECISIVE_STAGES if is_expected else BASE_STAGES:
        if best:
            max_moves = min(max_moves, count_moves(best) - 1)
        stage_budget = share * (node_limit - solver.node_count)
        best = solver.find_mate(max_moves, quiet_moves, stage_budget, actions) or best
    return best
