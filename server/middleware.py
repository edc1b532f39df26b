"""ASGI middleware: request ids, access logs and latency, the Host check and authentication."""

import hmac
import ipaddress
import os
import re
import time
from functools import lru_cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from engine.errors import ActError, Unauthorized, quote
from server.logs.access import AccessLog, get_access_entry
from server.metrics import Metrics
from server.responses import create_error_response
from server.settings import Settings, parse_host_name

PROBE_PATHS = {"/healthz", "/readyz"}
PUBLIC_PATHS = PROBE_PATHS | {"/", "/docs", "/openapi.json"}  # these expose no model data
DOCS_ASSET_PATH = "/docs/assets"
PUBLIC_PREFIXES = ("/page/", f"{DOCS_ASSET_PATH}/")
UNLOGGED_PATHS = PROBE_PATHS | {"/metrics"}
REQUEST_ID_PATTERN = re.compile(r"[\w.-]{1,64}", re.ASCII)


def get_header(scope: Scope, name: bytes) -> str:
    """Return the first value of the header `name` (lower case), or "" if it is absent."""
    for key, value in scope["headers"]:
        if key == name:
            return str(value, "latin-1")
    return ""


def record_error(scope: Scope, metrics: Metrics, error: ActError) -> None:
    metrics.record_answer(error)
    get_access_entry(scope).record_answer(error)


class AccessLogMiddleware:
    """Assigns each request an id, records its latency, and logs it and any unhandled exception."""

    def __init__(self, app: ASGIApp, metrics: Metrics, settings: Settings) -> None:
        self.app = app
        self.metrics = metrics
        self.log_requests = settings.access_log
        self.access_log = AccessLog(settings.token.get_secret_value() if settings.token else None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time = time.perf_counter()
        status = 0  # until the response starts
        request_id = get_header(scope, b"x-request-id")
        if not REQUEST_ID_PATTERN.fullmatch(request_id):
            request_id = os.urandom(8).hex()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-request-id", request_id.encode())]
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception:
            self.access_log.write_exception(request_id)
            error = ActError(None, "internal error; see the server log")
            record_error(scope, self.metrics, error)
            if not status:
                await create_error_response(error)(scope, receive, send_with_id)
        seconds = time.perf_counter() - start_time
        self.metrics.record_latency(getattr(scope.get("route"), "path", "other"), status, seconds)
        if self.log_requests and scope["path"] not in UNLOGGED_PATHS:
            self.access_log.write_request(scope, request_id, status, seconds)


@lru_cache(16)
def is_host_allowed(header: str, allowed_hosts: frozenset[str]) -> bool:
    """Addresses and localhost are always allowed, since no other party's DNS resolves them."""
    name = parse_host_name(header)
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name in allowed_hosts or name in ("", "localhost") or name.endswith(".localhost")
    return True


class HostMiddleware:
    """Responds 421 to an unknown Host, which a web page sends after DNS rebinding."""

    def __init__(self, app: ASGIApp, metrics: Metrics, allowed_hosts: list[str]) -> None:
        self.app = app
        self.metrics = metrics
        self.allowed_hosts = frozenset(allowed_hosts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        host = get_header(scope, b"host") if scope["type"] == "http" else ""
        if is_host_allowed(host, self.allowed_hosts):
            return await self.app(scope, receive, send)
        error = ActError("host", f"{quote(host)} is not in the server's --allowed-host")
        error.status = 421
        record_error(scope, self.metrics, error)
        await create_error_response(error)(scope, receive, send)


class AuthMiddleware:
    """Responds 401 unless the request has the bearer `token` or its path is public."""

    def __init__(self, app: ASGIApp, metrics: Metrics, token: str) -> None:
        self.app = app
        self.metrics = metrics
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or self._is_authorized(scope):
            return await self.app(scope, receive, send)
        error = Unauthorized("authorization", "send `Bearer` and the server's token")
        record_error(scope, self.metrics, error)
        await create_error_response(error)(scope, receive, send)

    def _is_authorized(self, scope: Scope) -> bool:
        if scope["path"] in PUBLIC_PATHS or scope["path"].startswith(PUBLIC_PREFIXES):
            return True
        scheme, _, token = get_header(scope, b"authorization").partition(" ")
        is_bearer = scheme.lower() == "bearer"
        return is_bearer and hmac.compare_digest(token.strip().encode(), self._token)
