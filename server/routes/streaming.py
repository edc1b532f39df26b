"""Server-sent event responses, and their cleanup."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from fastapi.sse import EventSourceResponse
from starlette.types import Message, Send


class TimedEventResponse(EventSourceResponse):
    """Ends when the client has accepted no data for `send_timeout` seconds."""

    send_timeout: float | None = None

    async def stream_response(self, send: Send) -> None:
        async def send_with_timeout(message: Message) -> None:
            async with asyncio.timeout(self.send_timeout):
                await send(message)

        with suppress(TimeoutError):
            await super().stream_response(send_with_timeout)


def create_event_response(
    events: AsyncIterator[bytes], send_timeout: float | None = None
) -> EventSourceResponse:
    response = TimedEventResponse(events, headers={"Cache-Control": "no-store"})
    response.send_timeout = send_timeout
    return response


def call_at_request_end(callback: Callable[[], object]) -> None:
    """Call `callback` when the handler's task ends: after its stream completes, fails or closes."""
    task = asyncio.current_task()
    assert task
    task.add_done_callback(lambda _: callback())
