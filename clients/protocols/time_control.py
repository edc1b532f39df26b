"""Time management: how long to search, given a game clock."""

import math
from dataclasses import dataclass
from typing import NamedTuple

DEFAULT_MOVES_TO_GO = 25  # assumed in sudden death, and the maximum otherwise
CLOCK_GRACE_MS = 1000  # how long a final reply may be overdue, if the clock allows
MIN_WAIT_MS = 50  # even with no time left, wait this long for the bare policy
MAX_WAIT_MS = 30_000  # for a first reply, where no clock runs


class TimeLimits(NamedTuple):
    """Durations from the start of a move. The defaults are for a move with no time limit."""

    budget_ms: float = math.inf  # the search time
    timeout_ms: float = math.inf  # when to play the best move received so far
    max_wait_ms: float = MAX_WAIT_MS  # when to give up, if there is no reply at all


@dataclass(frozen=True)
class Clock:
    """The clock of the side to move."""

    remaining_ms: float
    increment_ms: float = 0.0
    moves_to_go: int | None = None
    byoyomi_ms: float = 0.0  # per move, once `remaining_ms` is spent; it does not accumulate
    overhead_ms: float = 0.0  # the latency of delivering a move to the opponent

    def compute_timeout_ms(self) -> float:
        """Return the hard limit for this move. It excludes the increment, which is added later."""
        fraction = 0.9 if self.moves_to_go == 1 else 0.6
        return max(0.0, fraction * self.remaining_ms + 0.97 * self.byoyomi_ms - self.overhead_ms)

    def compute_budget_ms(self) -> float:
        """Return the search time for this move."""
        move_count = min(self.moves_to_go or DEFAULT_MOVES_TO_GO, DEFAULT_MOVES_TO_GO)
        main_time_ms = (self.remaining_ms - self.overhead_ms) / move_count
        target_ms = main_time_ms + 0.8 * self.increment_ms + self.byoyomi_ms
        return max(0.0, min(target_ms, 0.8 * self.compute_timeout_ms()))

    def compute_limits(self, max_budget_ms: float = math.inf) -> TimeLimits:
        """Without a reply there is no move to play, so waiting for one may take the whole clock."""
        budget_ms = min(self.compute_budget_ms(), max_budget_ms)
        timeout_ms = min(self.compute_timeout_ms(), budget_ms + CLOCK_GRACE_MS)
        available_ms = 0.97 * (self.remaining_ms + self.byoyomi_ms) - self.overhead_ms
        return TimeLimits(budget_ms, timeout_ms, max(available_ms, MIN_WAIT_MS))


class CanadianClocks:
    """Both sides' clocks under GTP: main time, then overtime periods of `period_stones` moves.

    A period with no stones, the default, means no time limit.
    """

    def __init__(
        self, main_seconds: float = 0.0, period_seconds: float = 1.0, period_stones: float = 0.0
    ) -> None:
        self.main_seconds = main_seconds
        self.period_seconds = period_seconds
        self.period_stones = period_stones
        # By side (True for Black): seconds left, and stones to play in them (0 in main time).
        self.time_left: dict[bool, tuple[float, int]] = {}

    def get_clock(self, is_black: bool, overhead_ms: float = 0.0) -> Clock | None:
        """Return one side's clock, or None if it has no time limit."""
        if is_black not in self.time_left:
            if self.period_seconds and not self.period_stones:
                return None
            if self.main_seconds:
                self.time_left[is_black] = (self.main_seconds, 0)
            else:
                self._start_period(is_black)
        seconds, stones = self.time_left[is_black]
        has_overtime_left = self.period_stones > 0 and not stones
        byoyomi_ms = 1000 * self.period_seconds / self.period_stones if has_overtime_left else 0
        return Clock(1000 * seconds, 0, stones or None, byoyomi_ms, overhead_ms)

    def record_move(self, is_black: bool, elapsed_seconds: float) -> None:
        """Update one side's clock, for a controller that sends no `time_left`."""
        if is_black not in self.time_left:
            return
        seconds, stones = self.time_left[is_black]
        is_main_time_over = not stones and elapsed_seconds >= seconds
        if self.period_stones > 0 and (stones == 1 or is_main_time_over):
            self._start_period(is_black)
        else:
            self.time_left[is_black] = (seconds - elapsed_seconds, max(0, stones - 1))

    def _start_period(self, is_black: bool) -> None:
        self.time_left[is_black] = (self.period_seconds, int(self.period_stones))
