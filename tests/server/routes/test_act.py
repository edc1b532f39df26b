"""`/act` and `/act/stream`."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from engine import Reply
from tests.helpers.models import make_constant_model
from tests.helpers.servers import LONG_REQUEST
from tests.helpers.waiting import wait_until


def count_live_searches(engine):
    return len(engine.load("connect4").searchers["learned"].live)


def test_act_returns_the_engines_reply(http, engine):
    body = {"model": "connect4", "state": {"moves": [4, 4]}, "simulations": 64}
    answer = http.post("/act", json=body).json()
    expected = engine.act(**body)
    assert answer == expected.model_dump(mode="json") | {"time_ms": answer["time_ms"]}


def test_only_the_model_is_required(http):
    models = http.get("/models").json()
    assert {"connect4", "cartpole", "chess"} <= {model["name"] for model in models}
    for model in models:
        answer = http.post("/act", json={"model": model["name"]}).json()
        assert answer["simulations"] == model["simulations"]
        assert answer["move"] in answer["policy"]
        assert (answer["wdl"] is None) == bool(model["env"])


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ('{"model": "unknown"}', 404, "model"),
        ("{}", 422, "model"),
        ("", 422, "body"),
        ("[1]", 422, "body"),
        (b"\xff\xfe\xfd", 422, "body"),
        ("[" * 100_000, 422, "body"),
        ('{"model": "connect4", "seed": ' + "9" * 5000 + "}", 422, "body"),
        ('{"model": "connect4", "temperature": NaN}', 422, "temperature"),
        ('{"model": "connect4", "time_ms": 1e999}', 422, "time_ms"),
        ('{"model": "connect4", "simulations": true}', 422, "simulations"),
        ('{"model": "connect4", "simulations": 1.5}', 422, "simulations"),
        ('{"model": "connect4", "simulations": -1}', 422, "simulations"),
        ('{"model": "connect4", "simulation": 5}', 422, "simulation"),
        ('{"model": "connect4", "allow_moves": []}', 422, "allow_moves"),
        ('{"model": "connect4", "state": "4453"}', 422, "state"),
        ('{"model": "\\ud800"}', 422, "model"),
        ('{"model": "connect4", "\\ud800": 1}', 422, "body"),
        ('{"model": "connect4", "state": {"\\ud800": 1}}', 422, "state"),
        ('{"model": "connect4", "state": {"moves": ["\\ud800"]}}', 422, "state.moves[0]"),
        ('{"model": "chess", "state": {"moves": ["e4", "\\ud800"]}}', 422, "state.moves[1]"),
        ('{"model": "chess", "state": {"fen": "\\ud800 w"}}', 422, "state.fen"),
        ('{"model": "chess", "state": {"moves": ["e2e4", "e2e5"]}}', 422, "state.moves[1]"),
        ('{"model": "cartpole", "state": {"observation": [NaN]}}', 422, "state.observation[0]"),
        ('{"model": "connect4", "' + "x" * 1_000_000 + '": 1}', 422, "x" * 40 + "..."),
        (
            '{"model": "connect4", "allow_moves": ["' + "x" * 1_000_000 + '"]}',
            422,
            "allow_moves[0]",
        ),
        ('{"model": "' + "x" * 5_000_000 + '"}', 413, "body"),
    ],
    ids=lambda value: ascii(value)[:50],
)
@pytest.mark.parametrize("route", ["/act", "/act/stream"])
def test_invalid_input_returns_a_short_error_that_names_its_field(http, route, body, status, field):
    response = http.post(route, content=body)
    assert response.status_code == status
    assert response.json()["error"]["field"] == field
    assert response.json()["error"]["cause"]
    assert len(response.content) < 300


def test_a_request_cannot_name_a_directory(url, tmp_path):
    make_constant_model("connect4").save(tmp_path / "model")
    assert httpx.post(f"{url}/act", json={"model": str(tmp_path / "model")}).status_code == 404


def test_concurrent_requests_share_network_batches(http, engine, monkeypatch):
    dynamics = engine.load("connect4").searchers["learned"].dynamics
    searches_per_batch = []
    evaluate = dynamics.evaluate_leaves

    def record_batch(row_count):
        searches_per_batch.append(len(set(dynamics.batch.slot[:row_count])))
        evaluate(row_count)

    monkeypatch.setattr(dynamics, "evaluate_leaves", record_batch)
    body = {"model": "connect4", "simulations": 1000}
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: http.post("/act", json=body).json(), range(8)))
    assert max(searches_per_batch) > 1
    assert {answer["simulations"] for answer in answers} == {1000}


@pytest.mark.parametrize("route", ["/act", "/act/stream"])
def test_a_long_search_blocks_no_other_request_and_a_disconnect_cancels_it(http, engine, route):
    body = json.dumps(LONG_REQUEST)
    request = (
        f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
        connection.sendall(request.encode())
        wait_until(lambda: count_live_searches(engine) == 1)
        assert http.get("/healthz").json() == {"status": "ok"}
        assert http.post("/act", json={"model": "connect4"}).status_code == 200
    wait_until(lambda: count_live_searches(engine) == 0)


def test_a_stream_has_progress_events_and_one_final_event(http):
    response = http.post("/act/stream", json={"model": "connect4", "time_ms": 300})
    assert response.headers["content-type"].startswith("text/event-stream")
    events = [text.split("\n") for text in response.text.removesuffix("\n\n").split("\n\n")]
    names = [name for name, _ in events]
    assert names == ["event: progress"] * (len(events) - 1) + ["event: final"]
    assert len(events) > 1
    assert all(Reply.model_validate_json(data.removeprefix("data: ")).move for _, data in events)
