"""Runs a request's Python work fairly with others', and stops it when the client disconnects."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from fastapi import Request as HttpRequest
from starlette.requests import ClientDisconnect

from engine.time_sharing import TimeShare, WouldBlock
from server.body_reader import BodyReader, parse_json
from server.logs.access import get_access_entry
from server.routes.streaming import call_at_request_end

MAX_INLINE_BYTES = 1024  # processing a body of this size takes less time than waking a thread
# Along an episode, all PNGs but one are cached, and that one decodes within a time slice.
MAX_INLINE_FRAME_BYTES = 1 << 15

# These threads wait for a turn or for a search, so a small pool would block short requests behind
# long ones. A thread is only started when none is idle.
EXECUTOR = ThreadPoolExecutor(4096, "request")


def is_quick_to_process(body: bytearray) -> bool:
    """An estimate. If it is wrong, the event loop loses one time slice."""
    has_few_frames = len(body) <= MAX_INLINE_FRAME_BYTES and b'"frames"' in body
    return len(body) <= MAX_INLINE_BYTES or has_few_frames


class RequestRunner:
    """For one request. When its handler's task ends, its work and its searches are cancelled."""

    def __init__(self, http_request: HttpRequest) -> None:
        self._http_request = http_request
        self.access_entry = get_access_entry(http_request.scope)
        self._share = TimeShare()
        call_at_request_end(self._share.cancel)

    async def process_body[Result](
        self, body_reader: BodyReader, process: Callable[[Any], Result], is_batch: bool = False
    ) -> Result:
        """Return `process` applied to the parsed JSON body."""

        def parse_and_process() -> Result:
            fields = parse_json(body)
            self.access_entry.record_body(fields)
            return process(fields)

        async with body_reader.read_body(self._http_request, is_batch) as body:
            try_inline = is_quick_to_process(body) and not is_batch
            return await self.run(parse_and_process, try_inline)

    async def run[Result](self, function: Callable[[], Result], try_inline: bool = False) -> Result:
        """Call `function` in a thread, or raise ClientDisconnect.

        With `try_inline`, it first gets one time slice on the event loop, so it may run twice.
        """
        if try_inline:
            with suppress(WouldBlock):
                return self._share.run_inline(function)
        future = EXECUTOR.submit(self._share.run, function)
        await self.wait_while_connected(future)
        return future.result()

    async def run_for_stream[Result](self, function: Callable[[], Result]) -> Result:
        """Call `function` in a thread. A streaming response detects the disconnect itself."""
        return await asyncio.wrap_future(EXECUTOR.submit(self._share.run, function))

    async def wait_while_connected(self, future: Future[Any]) -> None:
        if future.done():
            return
        loop = asyncio.get_running_loop()
        changed = asyncio.Event()
        disconnect: asyncio.Future[Any] = asyncio.ensure_future(self._http_request.receive())
        disconnect.add_done_callback(lambda _: changed.set())
        future.add_done_callback(lambda _: loop.call_soon_threadsafe(changed.set))
        try:
            await changed.wait()
            if disconnect.done():
                raise ClientDisconnect
        finally:
            disconnect.cancel()
