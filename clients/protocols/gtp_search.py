"""The model requests behind GTP commands: searches, and queries without a search."""

import math
import time
from dataclasses import dataclass
from typing import Any

from clients.protocols.background_search import (
    BackgroundSearch,
    EndCallback,
    ReplyCallback,
    SearchEnd,
)
from clients.protocols.gtp_game import GtpGame
from clients.protocols.gtp_syntax import GtpError
from clients.protocols.player import Player
from clients.protocols.time_control import TimeLimits
from engine import Reply
from engine.games.go.rules import Points

TREE_BYTES = 768 << 20
QUERY_TIMEOUT_SECONDS = 10  # of a request without a search


@dataclass
class GtpSearcher:
    player: Player
    model: str

    def request_reply(self, state: dict[str, Any], **options: Any) -> Reply:
        """Return the reply for `state` without a search, or raise GtpError."""
        replies = self.player.stream_replies(self.model, state, 0, None, TREE_BYTES, **options)
        ends: list[SearchEnd] = []
        deadline = time.monotonic() + QUERY_TIMEOUT_SECONDS
        BackgroundSearch(replies, lambda _: None, ends.append, deadline, deadline).join()
        if (reply := ends[0].reply) is None:
            raise GtpError(" ".join(str(ends[0].error_message).split()))
        return reply

    def find_dead_stones(self, game: GtpGame) -> Points:
        """Return the stones that the model's count gives to the other side, or to neither."""
        if game.rules == "tromp-taylor":
            return 0
        reply = self.request_reply(game.create_final_state(), ownership=True)
        position = game.position.with_turn(True)
        return sum(
            point
            for point, owner in zip(game.go.grid.points, reply.ownership or (), strict=True)
            if (point & position.mover and owner != 1)
            or (point & position.opponent and owner != -1)
        )

    def start_search(
        self,
        game: GtpGame,
        state: dict[str, Any],
        limits: TimeLimits | None,
        on_reply: ReplyCallback,
        on_end: EndCallback,
        **options: Any,
    ) -> BackgroundSearch:
        """Without `limits`, the search runs until it is stopped. `options` are a request's."""
        start_time = time.monotonic()
        time_ms: float | None = math.inf
        if limits:
            time_ms = limits.budget_ms if limits.budget_ms < math.inf else None
        if not game.go.predicts_ownership and state["komi"] != game.komi:
            options |= restrict_pass(game, state, options.get("allow_moves"))
        replies = self.player.stream_replies(
            self.model,
            state,
            None,
            time_ms,
            TREE_BYTES,
            level=self.player.level if limits else None,  # an analysis is at full strength
            **options,
        )
        if limits is None:
            return BackgroundSearch(replies, on_reply, on_end, is_held=True)
        soft_deadline = start_time + limits.timeout_ms / 1000
        hard_deadline = start_time + limits.max_wait_ms / 1000
        return BackgroundSearch(replies, on_reply, on_end, soft_deadline, hard_deadline)


def restrict_pass(
    game: GtpGame, state: dict[str, Any], allowed: list[str] | None
) -> dict[str, Any]:
    """Return a request's options where its root check would score a pass with another komi."""
    position = game.position.with_turn(state["moves"][-1] == "B")
    moves = allowed or position.spell_actions(position.legal_actions())
    stone_moves = [move for move in moves if move != "pass"]
    is_settled = position.taught_actions() == [game.go.pass_action]
    if position.compute_margin() < 0 and stone_moves and not is_settled:
        moves = stone_moves
    return {"root_check": False, "allow_moves": moves}
