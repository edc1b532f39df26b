import sys

from server.routes.watch import MAX_CONCURRENT_EPISODES
from tests.helpers.servers import open_request, read_metric
from tests.helpers.waiting import wait_until


def test_a_missing_emulator_is_reported_and_does_not_count_as_an_episode(http, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    for _ in range(MAX_CONCURRENT_EPISODES + 1):
        assert "[atari]" in http.post("/watch", json={"model": "pong"}).json()["error"]["cause"]


def test_a_disconnect_cancels_the_episodes_search(url, engine):
    with open_request(url, "/watch", {"model": "pong", "simulations": 1_000_000}):
        wait_until(lambda: engine.in_progress == 1)
        (future,) = engine.scheduler.jobs
    wait_until(future.done)
    assert future.cancelled()


def test_a_client_that_stops_reading_loses_its_episode(url, monkeypatch):
    monkeypatch.setattr("server.routes.watch.SEND_TIMEOUT_SECONDS", 0.05)
    monkeypatch.setattr("server.routes.watch.format_step_event", lambda _: bytes(1 << 24))
    labels = {"route": "/watch", "status": "200"}
    count = read_metric(url, "muzero_request_seconds_count", **labels)
    with open_request(url, "/watch", {"model": "pong", "simulations": 0}):
        wait_until(lambda: read_metric(url, "muzero_request_seconds_count", **labels) > count)
