"""A depth-first search for forced mates, which uses only the rules.

A line is a tuple of actions that starts with the side to move and ends in mate. Only failures are
stored between visits to a position: every proof is played out in full, under the repetitions and
the clock of its own path.
"""

import math
from collections.abc import Callable, Hashable, Sequence

from engine.games.cursor import MAX_CURSOR_PLIES, Cursor
from engine.games.game import Action

type Line = tuple[Action, ...]

MAX_MOVES = MAX_CURSOR_PLIES // 2 - 1
POLL_NODES = 16  # between calls of `should_stop`
MAX_TABLE_ENTRIES = 1 << 19  # about 80 MB


class SearchInterrupted(Exception):
    """The node limit was reached, or `should_stop` returned true."""


def count_moves(line: Line) -> int:
    """Return the number of moves that the mating side, which starts `line`, plays in it."""
    return (len(line) + 1) // 2


class MateSolver:
    def __init__(self, cursor: Cursor, should_stop: Callable[[], bool] = lambda: False) -> None:
        self.cursor = cursor
        self.should_stop = should_stop
        self.is_stopped = False
        self.node_count = 0
        self.node_limit = math.inf
        self.is_exhausted = False  # the last `find_mate` disproved mates of every length
        # By position: an action that is tried first, and does not count as a quiet move.
        self.hints: dict[Hashable, Action] = {}
        # By position and quiet moves allowed: the most moves in which there is no mate.
        self._failures: dict[tuple[Hashable, int], float] = {}
        self._refutations: dict[int, Action] = {}  # by moves left: the last successful defence
        self._cutoff_count = 0  # failures that are due to the depth limit or to a draw

    def add_hints(self, line: Sequence[Action]) -> None:
        """Record `line` from the cursor's position, as far as it is legal."""
        cursor = self.cursor
        ply_count = 0
        for action in line[:MAX_CURSOR_PLIES]:
            if action not in cursor.list_actions():
                break
            self.hints.setdefault(cursor.get_key(), action)
            ply_count += 1
            if cursor.push(action) is not None:
                break
        for _ in range(ply_count):
            cursor.pop()

    def find_mate(
        self,
        max_moves: int,
        quiet_moves: int,
        node_budget: float = math.inf,
        actions: Sequence[Action] | None = None,
    ) -> Line | None:
        """Return the shortest mate by the side to move, or None if the budget finds none.

        At most `quiet_moves` before the last are not checks. `actions` restricts the first move.
        """
        self.node_limit = self.node_count + node_budget
        self.is_exhausted = False
        try:
            for moves_left in range(1, min(max_moves, MAX_MOVES) + 1):
                cutoff_count = self._cutoff_count
                if line := self._attack(moves_left, quiet_moves, actions):
                    return line
                if self._cutoff_count == cutoff_count:
                    self.is_exhausted = True
                    break
        except SearchInterrupted:
            pass
        return None

    def _attack(
        self, moves_left: int, quiet_moves: int, actions: Sequence[Action] | None = None
    ) -> Line | None:
        cursor = self.cursor
        if moves_left == 1:
            self._cutoff_count += 1
            return self._find_immediate_mate(actions)
        key = cursor.get_key()
        # A restricted position is not the one that a transposition reaches.
        entry = key if actions is None else (key, tuple(actions)), quiet_moves
        failed_moves = self._failures.get(entry, 0)
        if failed_moves >= moves_left:
            self._cutoff_count += failed_moves < math.inf
            return None
        if line := self._find_immediate_mate(actions):
            return line
        cutoff_count = self._cutoff_count
        for action, cost in self._order_attacks(key, quiet_moves, actions).items():
            if line := self._play(action, self._defend, moves_left - 1, quiet_moves - cost):
                return line
        if len(self._failures) >= MAX_TABLE_ENTRIES:
            self._failures.clear()
        self._failures[entry] = moves_left if self._cutoff_count > cutoff_count else math.inf
        return None

    def _find_immediate_mate(self, actions: Sequence[Action] | None) -> Line | None:
        cursor = self.cursor
        action = cursor.find_mating_action()
        if action is None:
            return None
        if actions is None:
            return (action,)
        for action in actions:
            outcome = cursor.push(action)
            cursor.pop()
            if outcome == -1:
                return (action,)
        return None

    def _order_attacks(
        self, key: Hashable, quiet_moves: int, actions: Sequence[Action] | None
    ) -> dict[Action, int]:
        """Return the actions to try, in order, each with the number of quiet moves it spends."""
        costs = dict.fromkeys(self.cursor.list_checks(), 0)
        hint = self.hints.get(key)
        if quiet_moves or hint is not None:
            legal = self.cursor.list_actions() if actions is None else actions
            if hint is not None and hint in legal:
                costs = {hint: 0} | costs
            if quiet_moves:
                cost = int(quiet_moves < MAX_MOVES)  # an unlimited count stays one table key
                costs |= {action: cost for action in legal if action not in costs}
        if actions is None:
            return costs
        return {action: cost for action, cost in costs.items() if action in actions}

    def _defend(self, moves_left: int, quiet_moves: int) -> Line | None:
        """Return the longest line if every action of the side to move is mated."""
        actions = self.cursor.list_actions()
        refutation = self._refutations.get(moves_left)
        if refutation is not None and refutation in actions:
            actions.remove(refutation)
            actions.insert(0, refutation)
        longest: Line = ()
        for action in actions:
            line = self._play(action, self._attack, moves_left, quiet_moves, winning_outcome=1)
            if line is None:
                self._refutations[moves_left] = action
                return None
            if len(line) > len(longest):
                longest = line
        return longest or None

    def _play(
        self,
        action: Action,
        search: Callable[[int, int], Line | None],
        moves_left: int,
        quiet_moves: int,
        winning_outcome: int = -1,
    ) -> Line | None:
        """Return the mate that starts with `action` and continues as `search` finds.

        `winning_outcome` is the mating side's win, for the side to move after `action`.
        """
        self.node_count += 1
        if self.node_count % POLL_NODES == 1 and not self.is_stopped:
            self.is_stopped = self.should_stop()
        if self.node_count > self.node_limit or self.is_stopped:
            raise SearchInterrupted
        outcome = self.cursor.push(action)
        try:
            if outcome is not None:
                self._cutoff_count += outcome == 0  # another path may not repeat here
                return (action,) if outcome == winning_outcome else None
            line = search(moves_left, quiet_moves)
            return line and (action, *line)
        finally:
            self.cursor.pop()
