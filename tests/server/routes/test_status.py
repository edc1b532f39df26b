"""The probes."""

import httpx

from engine import Engine, Limits, Request
from tests.helpers.servers import LONG_REQUEST, serve_in_thread


def test_a_full_queue_returns_503_and_a_stopped_engine_is_not_ready():
    with Engine(limits=Limits(max_requests=1), threads=1) as engine, serve_in_thread(engine) as url:
        assert httpx.get(f"{url}/readyz").status_code == 200
        engine.submit(Request(**LONG_REQUEST))
        response = httpx.post(f"{url}/act", json={"model": "cartpole"})
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        engine.close()
        assert httpx.get(f"{url}/readyz").status_code == 503
        assert httpx.get(f"{url}/healthz").status_code == 200
