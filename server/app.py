"""Assembles the FastAPI app from its routers, middleware and exception handlers."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version

from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest
from fastapi.middleware.cors import CORSMiddleware
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from engine import ActError, Engine
from engine.front_end import FrontEnd
from server.body_reader import BodyReader
from server.logs.access import get_access_entry
from server.metrics import Metrics
from server.middleware import (
    DOCS_ASSET_PATH,
    AccessLogMiddleware,
    AuthMiddleware,
    HostMiddleware,
    record_error,
)
from server.model_watcher import ModelWatcher
from server.openapi.document import complete_document
from server.responses import create_error_response
from server.routes import act, position, records, static, status, watch
from server.settings import Settings
from server.shutdown import drain_on_signals

DEFAULT_SETTINGS = Settings()


def make_app(engine: FrontEnd, settings: Settings = DEFAULT_SETTINGS) -> FastAPI:
    """Load every model before returning the app, so that it is ready as soon as it responds."""
    engine.models()
    metrics = Metrics()
    body_reader = BodyReader(settings.max_body_mb << 20)
    # A worker's engine process watches the models and samples the engine's metrics itself.
    watcher = None
    if isinstance(engine, Engine):
        watcher = ModelWatcher(engine, settings.model_directories, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        drain_on_signals(engine, settings.drain_seconds, is_worker=watcher is None)
        with watcher.run_in_background() if watcher else nullcontext():
            yield

    app = FastAPIOffline(
        title="muzero-server",
        version=version("muzero-server"),
        redoc_url=None,
        static_url=DOCS_ASSET_PATH,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lifespan,
    )
    app.include_router(act.create_router(engine, body_reader, metrics))
    app.include_router(static.create_router())
    app.include_router(position.create_router(engine, body_reader))
    app.include_router(records.create_router(engine, body_reader))
    app.include_router(watch.create_router(engine, body_reader))
    app.include_router(status.create_router(engine, metrics))
    install_middleware(app, settings, metrics)
    install_exception_handlers(app, metrics)
    complete_document(app.openapi(), engine, requires_token=settings.token is not None)
    return app


def install_middleware(app: FastAPI, settings: Settings, metrics: Metrics) -> None:
    """Innermost first: a 401 is logged, and a CORS preflight needs no token."""
    if settings.token is not None:
        app.add_middleware(AuthMiddleware, metrics, settings.token.get_secret_value())
    if settings.checks_host:
        app.add_middleware(HostMiddleware, metrics, settings.allowed_host)
    app.add_middleware(AccessLogMiddleware, metrics, settings)
    if settings.cors_origin:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origin,
            allow_methods=["GET", "POST"],
            allow_headers=["Authorization", "X-Request-ID", "traceparent", "tracestate", "baggage"],
            expose_headers=["Retry-After", "X-Request-ID"],
        )


def install_exception_handlers(app: FastAPI, metrics: Metrics) -> None:
    @app.exception_handler(ActError)
    async def handle_act_error(http_request: HttpRequest, error: ActError) -> Response:
        record_error(http_request.scope, metrics, error)
        return create_error_response(error)

    @app.exception_handler(HTTPException)
    async def handle_routing_error(http_request: HttpRequest, exception: HTTPException) -> Response:
        error = ActError(None, exception.detail)
        error.status = exception.status_code
        get_access_entry(http_request.scope).record_answer(error)
        return create_error_response(error, exception.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_: HttpRequest, error: ClientDisconnect) -> Response:
        return Response(status_code=499)  # only for the access log and the metrics
