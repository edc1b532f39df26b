"""Reads JSON request bodies, with limits on their size, read time and total memory."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import Request as HttpRequest

from engine import InvalidRequest, TooLarge, Unavailable
from engine.errors import RequestTimeout
from engine.time_sharing import yield_turn
from server.responses import JSON_MEDIA_TYPE

MAX_UNINTERRUPTED_BYTES = 1 << 16  # of JSON, which take under a millisecond to parse
READ_TIMEOUT_SECONDS = 30
MAX_BUFFERED_BODIES = 32  # of `max_bytes` each; bodies up to 1/64 of `max_bytes` are exempt


class BodyReader:
    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.buffered_bytes = 0

    @asynccontextmanager
    async def read_body(
        self, http_request: HttpRequest, is_batch: bool
    ) -> AsyncIterator[bytearray]:
        """Yield the body. It counts towards the memory limit until the context exits."""
        # `curl -d` needs no Content-Type. A browser does: other types skip its CORS preflight.
        headers = http_request.headers
        if "origin" in headers and not is_json(headers.get("content-type", "")):
            raise InvalidRequest("content-type", f"a browser must send {JSON_MEDIA_TYPE}")
        body = bytearray()
        try:
            # A batch holds its body until its last search ends, so batches get only half.
            max_bodies = MAX_BUFFERED_BODIES // 2 if is_batch else MAX_BUFFERED_BODIES
            await self._receive_body(http_request, body, max_bodies)
            yield body
        finally:
            self.buffered_bytes -= len(body)
            body.clear()  # an exception's traceback would keep it alive

    async def _receive_body(
        self, http_request: HttpRequest, body: bytearray, max_bodies: int
    ) -> None:
        self._check_size(int(http_request.headers.get("content-length", 0)), max_bodies)
        try:
            async with asyncio.timeout(READ_TIMEOUT_SECONDS):
                async for chunk in http_request.stream():
                    body += chunk
                    self.buffered_bytes += len(chunk)
                    self._check_size(len(body), max_bodies)
        except TimeoutError:
            cause = f"not received within {READ_TIMEOUT_SECONDS} seconds"
            raise RequestTimeout("body", cause) from None

    def _check_size(self, byte_count: int, max_bodies: int) -> None:
        if byte_count > self.max_bytes:
            raise TooLarge("body", f"the limit is {self.max_bytes} bytes")
        is_large = byte_count > self.max_bytes // 64
        if is_large and self.buffered_bytes > max_bodies * self.max_bytes:
            raise Unavailable(None, "too many large requests are being read; retry later")


def is_json(content_type: str) -> bool:
    return content_type.lower().startswith(JSON_MEDIA_TYPE)


def yield_after_object(fields: dict[str, Any]) -> dict[str, Any]:
    """Without a Python callback, the parser holds the interpreter lock for the whole body."""
    yield_turn()
    return fields


def parse_json(body: bytearray) -> Any:
    hook = yield_after_object if len(body) > MAX_UNINTERRUPTED_BYTES else None
    try:
        return json.loads(body, object_hook=hook)
    except (ValueError, RecursionError) as error:
        raise InvalidRequest("body", f"not JSON: {error}") from None
