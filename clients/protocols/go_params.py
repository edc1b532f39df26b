"""The arguments of the `go` command of UCI and USI, and the search limits that they imply."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Self

from clients.protocols.time_control import MAX_WAIT_MS, Clock, TimeLimits
from engine.contract import MAX_SIMULATIONS

CLOCK_KEYWORDS = {"wtime", "btime", "winc", "binc", "movestogo", "byoyomi"}
INTEGER_KEYWORDS = CLOCK_KEYWORDS | {"movetime", "depth", "nodes", "mate"}
GO_KEYWORDS = INTEGER_KEYWORDS | {"searchmoves", "ponder", "infinite"}

MAX_DEPTH = 30
MOVETIME_GRACE_MS = 250  # how long a reply may be overdue under `movetime`


@dataclass(frozen=True)
class GoParams:
    """Fields are named after the protocol's keywords. Times are in milliseconds."""

    wtime: int | None = None
    btime: int | None = None
    winc: int = 0
    binc: int = 0
    movestogo: int = 0
    byoyomi: int | None = None
    movetime: int | None = None
    depth: int | None = None
    nodes: int | None = None
    mate: int | None = None
    searchmoves: tuple[str, ...] = ()
    ponder: bool = False
    infinite: bool = False

    @classmethod
    def parse(cls, text: str) -> Self:
        """Ignore unknown tokens and malformed integers. Clamp negative integers to 0."""
        tokens = text.lower().split()
        integers = {
            keyword: max(0, int(value))
            for keyword, value in pairwise(tokens)
            if keyword in INTEGER_KEYWORDS and re.fullmatch(r"[-+]?\d{1,18}", value)
        }
        following = tokens[tokens.index("searchmoves") + 1 :] if "searchmoves" in tokens else []
        return cls(
            **integers,
            searchmoves=tuple(takewhile(lambda token: token not in GO_KEYWORDS, following)),
            ponder="ponder" in tokens,
            infinite="infinite" in tokens,
        )

    def compute_simulation_limit(self, max_simulations: int) -> int | None:
        """Return the minimum of `max_simulations`, `nodes` and 2^`depth`, or None if unlimited."""
        limit = max_simulations
        if self.nodes is not None:
            limit = min(limit, self.nodes)
        if self.depth is not None:
            limit = min(limit, 1 << min(self.depth, MAX_DEPTH))
        return limit if limit < MAX_SIMULATIONS else None

    def compute_time_limits(
        self, clock: Clock | None, move_count: int, overhead_ms: int
    ) -> TimeLimits:
        """Return the limits for a side with `move_count` moves to choose from. May be infinite."""
        budget_ms = math.inf
        if self.movetime is not None:
            budget_ms = self.movetime - min(overhead_ms, self.movetime / 10)
        timeout_ms = budget_ms + MOVETIME_GRACE_MS
        if clock is None:
            return TimeLimits(budget_ms, timeout_ms, MAX_WAIT_MS)
        limits = clock.compute_limits(budget_ms if move_count > 1 else 0)
        return limits._replace(timeout_ms=min(limits.timeout_ms, timeout_ms))

    def get_clock(self, is_white: bool, overhead_ms: int) -> Clock | None:
        remaining_ms = self.wtime if is_white else self.btime
        if remaining_ms is None and self.byoyomi is None:
            return None
        increment_ms = self.winc if is_white else self.binc
        moves_to_go = self.movestogo or None
        return Clock(remaining_ms or 0, increment_ms, moves_to_go, self.byoyomi or 0, overhead_ms)
