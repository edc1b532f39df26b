"""The routes that describe the server: `/models`, `/healthz`, `/readyz` and `/metrics`."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from engine import Engine, ModelInfo, Unavailable
from engine.front_end import FrontEnd
from server.metrics import Metrics
from server.openapi.operations import ERROR_RESPONSES, PUBLIC_OPERATION


def create_router(engine: FrontEnd, metrics: Metrics) -> APIRouter:
    router = APIRouter()

    @router.get("/models")
    async def list_models() -> list[ModelInfo]:
        """List each model's version, game, limits, `state` schema and training metadata."""
        return engine.models()

    @router.get("/healthz", name="healthz", openapi_extra=PUBLIC_OPERATION)
    async def check_liveness() -> dict[str, str]:
        """Liveness probe: the process is running."""
        return {"status": "ok"}

    @router.get(
        "/readyz",
        name="readyz",
        responses={503: ERROR_RESPONSES[503]},
        openapi_extra=PUBLIC_OPERATION,
    )
    async def check_readiness() -> dict[str, str]:
        """Readiness probe: the engine accepts searches."""
        if not engine.ready:
            raise Unavailable(None, "the engine has stopped")
        return {"status": "ready"}

    @router.get("/metrics", response_class=PlainTextResponse)
    def read_metrics() -> Response:
        """Return latency, queue length, batch sizes, simulations and errors, for Prometheus."""
        if isinstance(engine, Engine):
            metrics.sample_engine(engine)
        return Response(metrics.render_text(engine.models()), media_type=CONTENT_TYPE_LATEST)

    return router
