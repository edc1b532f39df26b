"""HTTP clients with the same arguments, replies and errors as `engine.Engine`."""

import asyncio
import json
import random
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import aclosing, closing, contextmanager, suppress
from typing import Any, Self

import httpx
import urllib3

from clients.serialization import BatchState, EventParser, parse_error_response, serialize_request
from engine import ActError, ModelInfo, Reply, SetupError, Unavailable, UnknownModel
from engine.errors import quote

DEFAULT_URL = "http://127.0.0.1:8000"
MAX_RETRY_DELAY_SECONDS = 5.0  # also if Retry-After is longer

State = dict[str, Any] | None


class Unreachable(Unavailable):
    """No response arrived, unlike a 503 from a server that is running."""


def parse_server_url(url: str) -> urllib3.util.Url:
    try:
        parts = urllib3.util.parse_url(url.strip() if "://" in url else f"http://{url.strip()}")
        if parts.scheme not in ("http", "https") or not parts.host:
            raise ValueError("expected the scheme http or https, and a host")
    except ValueError as error:
        raise SetupError(f"{quote(url)} is not a valid server URL: {error}") from None
    return parts


def build_headers(token: str | None) -> dict[str, str]:
    authorization = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    return {"Content-Type": "application/json", **authorization}


def compute_retry_delay(headers: Mapping[str, str]) -> float:
    """Return Retry-After in seconds (default 1), with jitter so that clients retry apart."""
    seconds = 1.0
    with suppress(ValueError):
        seconds = max(0, int(headers.get("retry-after", "")))
    return min(seconds * random.uniform(1, 1.5), MAX_RETRY_DELAY_SECONDS)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise transport errors as Unavailable, and malformed responses as ActError."""
    try:
        yield
    except (httpx.RequestError, urllib3.exceptions.HTTPError) as error:
        raise Unreachable(None, f"no response from the server: {error!r}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise ActError(None, "the response is not in muzero-server's format") from error


def interrupt_response(response: urllib3.BaseHTTPResponse) -> None:
    """Wake the thread that is reading `response`, unless the response has ended."""
    with suppress(OSError, RuntimeError, ValueError):
        response.shutdown()


class Client:
    """A thread-safe client. After a 503 it retries up to `retries` times.

    It uses urllib3, because httpx's time per request grows with its number of connections.
    """

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 120.0,
        token: str | None = None,
        retries: int = 3,
    ) -> None:
        server_url = parse_server_url(url)
        self.timeout = timeout
        self.retries = retries
        self.base_path = (server_url.path or "").rstrip("/")
        self.pool = urllib3.connection_from_url(
            server_url.url, maxsize=1024, retries=False, headers=build_headers(token)
        )

    def act(self, model: str, state: State = None, **options: Any) -> Reply:
        body, search_seconds = serialize_request({"model": model, "state": state, **options})
        with translate_errors():
            return Reply.model_validate_json(self._send_request("/act", body, search_seconds).data)

    def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Reply | ActError]:
        """Search several requests concurrently. Return each one's reply or error, in order."""
        batch = BatchState(list(requests))
        with translate_errors():
            for retries_left in reversed(range(self.retries + 1)):
                body = batch.serialize_pending()
                response = self._send_request("/act/batch", body, batch.search_seconds)
                batch.parse_response(response.data)
                if not (retries_left and batch.pending_bodies):
                    break
                time.sleep(compute_retry_delay({}))
        return batch.get_answers()

    def stream(
        self,
        model: str,
        state: State = None,
        *,
        cancellation: Future[None] | None = None,
        **options: Any,
    ) -> Generator[Reply]:
        """Like `act`, but yield intermediate replies too. Closing it cancels the search.

        Another thread can cancel it by resolving `cancellation`. It then raises Unavailable.
        """
        body, _ = serialize_request({"model": model, "state": state, **options})
        parser = EventParser()
        with (
            translate_errors(),
            closing(self._send_request("/act/stream", body, stream=True)) as response,
        ):
            if cancellation:
                cancellation.add_done_callback(lambda _: interrupt_response(response))
            for line in response:
                if reply := parser.parse_line(line.decode().rstrip()):
                    yield reply
        parser.check_complete()

    def models(self) -> list[ModelInfo]:
        with translate_errors():
            return [ModelInfo(**entry) for entry in json.loads(self._send_request("/models").data)]

    def model(self, name: str) -> ModelInfo:
        for info in self.models():
            if info.name == name:
                return info
        raise UnknownModel("model", f"the server has no model {quote(name)}")

    def _send_request(
        self, path: str, body: str | None = None, search_seconds: float = 0, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        """Return a response with status 200, or raise. `search_seconds` extends the timeout."""
        timeout = urllib3.Timeout(connect=self.timeout, read=self.timeout + search_seconds)
        method = "POST" if body else "GET"
        content = body and body.encode()
        for retries_left in reversed(range(self.retries + 1)):
            response = self.pool.urlopen(
                method, self.base_path + path, content, timeout=timeout, preload_content=not stream
            )
            if response.status != 503 or not retries_left:
                break
            response.drain_conn()
            time.sleep(compute_retry_delay(response.headers))
        if response.status != 200:
            raise parse_error_response(response.status, response.data)
        return response

    def close(self) -> None:
        self.pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        timeout: float = 120.0,
        token: str | None = None,
        retries: int = 3,
    ) -> None:
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
        self.timeout = timeout
        self.retries = retries
        self.http = httpx.AsyncClient(
            base_url=parse_server_url(url).url,
            headers=build_headers(token),
            transport=httpx.AsyncHTTPTransport(limits=limits),
            trust_env=False,  # a proxy in HTTP_PROXY would receive the token
        )

    async def act(self, model: str, state: State = None, **options: Any) -> Reply:
        body, search_seconds = serialize_request({"model": model, "state": state, **options})
        with translate_errors():
            response = await self._send_request("/act", body, search_seconds)
            return Reply.model_validate_json(response.content)

    async def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[Reply | ActError]:
        batch = BatchState(list(requests))
        with translate_errors():
            for retries_left in reversed(range(self.retries + 1)):
                body = batch.serialize_pending()
                response = await self._send_request("/act/batch", body, batch.search_seconds)
                batch.parse_response(response.content)
                if not (retries_left and batch.pending_bodies):
                    break
                await asyncio.sleep(compute_retry_delay({}))
        return batch.get_answers()

    async def stream(
        self, model: str, state: State = None, **options: Any
    ) -> AsyncGenerator[Reply]:
        body, _ = serialize_request({"model": model, "state": state, **options})
        parser = EventParser()
        with translate_errors():
            response = await self._send_request("/act/stream", body, stream=True)
            async with aclosing(response):
                async for line in response.aiter_lines():
                    if reply := parser.parse_line(line):
                        yield reply
        parser.check_complete()

    async def models(self) -> list[ModelInfo]:
        with translate_errors():
            return [ModelInfo(**entry) for entry in (await self._send_request("/models")).json()]

    async def _send_request(
        self, path: str, body: str | None = None, search_seconds: float = 0, stream: bool = False
    ) -> httpx.Response:
        timeout = httpx.Timeout(self.timeout, read=self.timeout + search_seconds)
        method = "POST" if body else "GET"
        request = self.http.build_request(method, path, content=body, timeout=timeout)
        for retries_left in reversed(range(self.retries + 1)):
            response = await self.http.send(request, stream=stream)
            if response.status_code != 503 or not retries_left:
                break
            await response.aclose()
            await asyncio.sleep(compute_retry_delay(response.headers))
        if response.status_code != 200:
            raise parse_error_response(response.status_code, await response.aread())
        return response

    async def close(self) -> None:
        await self.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
