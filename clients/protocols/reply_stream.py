"""One search's replies, which any thread can cancel. A busy server is asked again."""

import queue
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from clients.http import Client, Unreachable
from engine import ActError, Reply, Request, SetupError, Unavailable
from engine.contract import TreeReuseRequest

if TYPE_CHECKING:
    from engine import Engine

RETRY_SECONDS = 0.05  # Retry-After is in whole seconds, which is too coarse for a game clock


class ReplyStream:
    """`fields` are those of a `Request`. With no `source`, iteration raises SetupError.

    `reuse_tree` applies only to an engine in this process.
    """

    def __init__(
        self, source: Client | Engine | None, fields: dict[str, Any], reuse_tree: bool = False
    ) -> None:
        self.source = source
        self.fields = fields
        self.request_type = TreeReuseRequest if reuse_tree else Request
        self.refusal: ActError | SetupError | None = None  # a live engine's most recent error
        self._start_time = time.monotonic()
        self._cancellation: Future[None] = Future()

    def cancel(self) -> None:
        """End the iteration, and free the search without waiting for its next reply."""
        if not self._cancellation.done():
            self._cancellation.set_result(None)

    def __iter__(self) -> Iterator[Reply]:
        while not self._cancellation.done():
            try:
                yield from self._request_replies()
                return
            except Unreachable:
                self.refusal = None
                raise
            except (ActError, SetupError) as error:
                self.refusal = error
                if not isinstance(error, Unavailable):
                    raise
            with suppress(TimeoutError):
                self._cancellation.result(RETRY_SECONDS)

    def _request_replies(self) -> Generator[Reply]:
        fields = self.fields.copy()
        if fields["time_ms"] is not None:
            elapsed_ms = 1000 * (time.monotonic() - self._start_time)
            fields["time_ms"] = max(0.0, fields["time_ms"] - elapsed_ms)
        if self.source is None:
            raise SetupError("no model is loaded")
        if isinstance(self.source, Client):
            return self.source.stream(**fields, cancellation=self._cancellation)
        return self._search_in_process(self.source, self.request_type.read(fields))

    def _search_in_process(self, engine: Engine, request: Request) -> Generator[Reply]:
        replies: queue.SimpleQueue[Reply | None] = queue.SimpleQueue()
        future = engine.submit(request, replies.put)
        future.add_done_callback(lambda _: replies.put(None))
        self._cancellation.add_done_callback(lambda _: future.cancel())
        yield from iter(replies.get, None)
        if not future.cancelled():
            yield future.result()
