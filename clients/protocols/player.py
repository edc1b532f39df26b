"""Runs a protocol's searches, in this process or on a server, within the model's limits."""

import math
from typing import TYPE_CHECKING, Any

from clients.connection import check_game, create_client, create_engine
from clients.http import Client
from clients.protocols.reply_stream import ReplyStream
from engine import Limits, ModelInfo
from engine.contract import LIMITS, MAX_SIMULATIONS, MAX_TIME_MS

if TYPE_CHECKING:
    from engine import Engine

SERVER_TIMEOUT_SECONDS = 5.0  # between two events of a stream


class Player:
    """Plays `game` with a model on the server at `url`, or in this process if `url` is None."""

    def __init__(self, game: str, url: str | None, level: int | None = None) -> None:
        self.game = game
        self.level = level  # the command line's; None is full strength
        # `ReplyStream` retries instead: the client's delay would exceed the time for a move.
        self.client = create_client(url, timeout=SERVER_TIMEOUT_SECONDS, retries=0) if url else None
        self.engine: Engine | None = None
        self.model_info: ModelInfo | None = None
        self._loaded_config: tuple[str, int | None, int] | None = None

    def load_model(self, model: str, threads: int | None, tree_mb: int = 0) -> ModelInfo:
        """Load `model` or look it up on the server, unless the arguments are unchanged."""
        # One search may use three quarters of an engine's tree memory.
        max_tree_mb = max(LIMITS.max_tree_mb, math.ceil(tree_mb * 4 / 3))
        config = (model, threads, max_tree_mb)
        if self.model_info and self._loaded_config == config:
            return self.model_info
        self._loaded_config = None
        if self.client:
            model_info = self.client.model(model)
        else:
            self.close()
            self.engine, model_info = create_engine(model, threads, Limits(max_tree_mb=max_tree_mb))
        check_game(model_info, self.game)
        self._loaded_config = config
        self.model_info = model_info
        return model_info

    def stream_replies(
        self,
        model: str,
        state: dict[str, Any],
        simulations: int | None,
        time_ms: float | None,
        tree_bytes: int,
        **options: Any,
    ) -> ReplyStream:
        """Search within both budgets. With an infinite `time_ms`, search until the tree is full.

        A search that only time limits reuses the last one's tree. Any other is repeatable.
        """
        reuse_tree = simulations is None and time_ms is not None
        max_simulations = self.model_info.max_simulations if self.model_info else MAX_SIMULATIONS
        max_time_ms = self.model_info.max_time_ms if self.model_info else MAX_TIME_MS
        source: Client | Engine | None = None
        if self.client:
            # A server limits its own memory, and reserves it only for an explicit `simulations`.
            source = self.client
            if simulations is not None:
                simulations = min(simulations, max_simulations)
        elif self.engine and self._loaded_config and self.model_info:
            source = self.engine
            capacity = min(tree_bytes // self.model_info.node_bytes, max_simulations)
            if simulations is not None or time_ms is not None:
                simulations = capacity if simulations is None else min(simulations, capacity)
        time_ms = None if time_ms is None else min(time_ms, max_time_ms)
        fields = {"model": model, "state": state, "simulations": simulations, "time_ms": time_ms}
        return ReplyStream(source, fields | options, reuse_tree)

    def close(self) -> None:
        for source in (self.engine, self.client):
            if source:
                source.close()
