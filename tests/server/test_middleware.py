"""Authentication, CORS, metrics and access logs."""

import logging

import httpx
import pytest

from clients import Client
from engine import Engine, Unauthorized
from server.settings import Settings
from tests.helpers.servers import read_metric, serve_in_thread


def test_all_routes_except_the_probes_require_the_token(engine):
    with (
        serve_in_thread(engine, Settings(token="secret-token")) as url,
        httpx.Client(base_url=url) as http,
    ):
        paths = http.get("/openapi.json").json()["paths"]
        for path, methods in paths.items():
            for header in (
                {},
                {"Authorization": "Bearer wrong"},
                {"Authorization": b"Bearer \xe9"},
            ):
                response = http.request(next(iter(methods)), path, headers=header)
                assert response.status_code == (200 if path in ("/healthz", "/readyz") else 401)
        assert (
            http.get("/models", headers={"Authorization": "bearer  secret-token"}).status_code
            == 200
        )
        with pytest.raises(Unauthorized):
            Client(url).act("connect4")
        assert Client(url, token="secret-token").act("connect4").move


def test_cors_allows_only_the_configured_origins(engine, url):
    def is_allowed(url, origin):
        headers = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization, traceparent, tracestate",
            "Origin": origin,
        }
        response = httpx.options(f"{url}/act", headers=headers)
        return response.is_success and response.headers.get("access-control-allow-origin") == origin

    assert not is_allowed(url, "https://a.org")
    with serve_in_thread(
        engine, Settings(cors_origin=["https://a.org"], token="secret-token")
    ) as url:
        assert (is_allowed(url, "https://a.org"), is_allowed(url, "https://b.org")) == (True, False)


def test_metrics_count_requests_and_logs_include_the_request_id(caplog):
    with Engine(threads=1) as engine, serve_in_thread(engine) as url, caplog.at_level(logging.INFO):
        initial_row_count = read_metric(url, "muzero_batch_rows_total", model="cartpole")
        body = {"model": "cartpole", "simulations": 30}
        response = httpx.post(f"{url}/act", json=body, headers={"X-Request-ID": "client-1"})
        httpx.post(f"{url}/act/batch", json=[body, {"model": "unknown"}])
        invalid_id_response = httpx.get(f"{url}/a%0Ab", headers={"X-Request-ID": "a b"})
        assert response.headers["x-request-id"] == "client-1"
        assert len(invalid_id_response.headers["x-request-id"]) == 16
        assert read_metric(url, "muzero_simulations_total", model="cartpole") == 60
        assert (
            read_metric(url, "muzero_batch_rows_total", model="cartpole") == initial_row_count + 60
        )
        assert read_metric(url, "muzero_batches_total", model="cartpole", rows_up_to="2") > 0
        assert read_metric(url, "muzero_errors_total", status="404") == 1
        assert read_metric(url, "muzero_request_seconds_count", route="/act", status="200") == 1
        assert read_metric(url, "muzero_request_seconds_count", route="other") == 1
    assert "client-1 POST '/act' 200" in caplog.text
    assert "'/a\\nb' 404" in caplog.text


def test_a_tokenless_loopback_server_refuses_unknown_hosts(engine, http):
    for host in ("localhost", "LOCALHOST.:80", "app.localhost:8000", "127.0.0.1:9", "[::1]:8000"):
        assert http.get("/models", headers={"Host": host}).status_code == 200
    for host in ("other.example", "localhost.other.example:8000", "127.0.0.1.other.example"):
        response = http.get("/models", headers={"Host": host})
        assert response.status_code == 421
        assert "--allowed-host" in response.json()["error"]["cause"]
    with serve_in_thread(engine, Settings(allowed_host=["Proxy.example:443"])) as url:
        for host, status in (("proxy.example", 200), ("other.example", 421)):
            assert httpx.get(f"{url}/models", headers={"Host": host}).status_code == status
