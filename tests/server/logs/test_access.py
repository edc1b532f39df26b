"""The fields of the access log."""

import json
import logging

import httpx
import pytest

from server.logs.formats import create_formatter
from server.settings import Settings
from tests.helpers.servers import serve_in_thread
from tests.helpers.waiting import wait_until

TOKEN = "0f1e2d3c4b5a6978" * 3


@pytest.fixture(scope="module")
def http(engine):
    with (
        serve_in_thread(engine, Settings(token=TOKEN)) as url,
        httpx.Client(base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}) as client,
    ):
        yield client


@pytest.fixture
def log_request(http, caplog):
    """Return a function that posts `body` to `path`, and returns the request's log record."""

    def send_request(path, body, **options):
        caplog.clear()
        with caplog.at_level(logging.INFO, "server.logs.access"):
            http.post(path, content=json.dumps(body), **options)
            wait_until(lambda: caplog.records)
        (record,) = caplog.records
        return record

    return send_request


@pytest.mark.parametrize("path", ["/act", "/act/stream"])
def test_a_search_logs_its_model_version_and_simulations(engine, log_request, path):
    record = log_request(path, {"model": "cartpole", "simulations": 9})
    version = engine.load("cartpole").info.model_version
    assert record.message.endswith(f" ms model=cartpole model_version={version} simulations=9")
    fields = json.loads(create_formatter("json").format(record))
    expected = {"path": path, "status": 200, "model_version": version, "simulations": 9}
    assert expected.items() <= fields.items()


def test_a_batch_logs_its_totals_and_its_first_error(engine, log_request):
    items = [{"model": name, "simulations": 4} for name in ("cartpole", "connect4", "x", "y")]
    record = log_request("/act/batch", [items[0], *items])
    versions = dict(zip(record.model.split(","), record.model_version.split(","), strict=True))
    assert versions == {n: engine.load(n).info.model_version for n in ("cartpole", "connect4")}
    assert (record.simulations, record.error_count) == (12, 2)
    assert record.error.startswith("model: there is no model 'x'")


def test_an_episode_logs_the_simulations_of_all_its_steps(log_request):
    record = log_request("/watch", {"model": "pong", "simulations": 3, "max_steps": 2})
    assert (record.model, record.simulations) == ("pong", 6)


@pytest.mark.parametrize(
    ("path", "body", "status", "error"),
    [
        ("/position", {"model": "connect4", "state": {"moves": [9]}}, 422, "state.moves[0]: '9'"),
        ("/act", {"model": "cartpole", "model_version": "0" * 12}, 409, "model_version: the"),
        ("/watch", {"model": "pong", "model_version": "0" * 12}, 409, "model_version: the"),
        ("/missing", {}, 404, "Not Found"),
    ],
)
def test_an_error_logs_the_requested_model_and_the_cause(log_request, path, body, status, error):
    record = log_request(path, body)
    assert (record.status, vars(record).get("model")) == (status, body.get("model"))
    assert record.error.startswith(error)


def test_user_text_is_quoted_and_truncated(log_request):
    record = log_request("/act", {"model": "a simulations=1\nb\ud800"})
    assert " model='a simulations=1\\nb\\ud800' " in record.message
    assert record.message.isprintable()
    assert len(log_request("/act", {"model": "a" * 10_000}).message) < 1000


def test_no_token_is_logged_wherever_a_client_puts_it(log_request):
    records = [
        log_request("/act", {}, headers={"Authorization": "Bearer other-secret"}),
        log_request("/act?token=other-secret", {"model": TOKEN}),
        log_request(f"/{TOKEN}", {}, headers={"X-Request-ID": TOKEN}),
        log_request("/act", {"model": "chess", "state": {"moves": [TOKEN]}}),
    ]
    assert records[0].error.startswith("authorization: ")
    for log_format in ("text", "json"):
        text = "\n".join(map(create_formatter(log_format).format, records))
        assert TOKEN[:8] not in text
        assert "other-secret" not in text
