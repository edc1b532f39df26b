"""Several HTTP front ends over one engine process."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest

from clients import Client
from engine import Limits, ModelChanged, Request, Unavailable
from engine.model import Model
from engine.time_sharing import yield_turn
from server.workers import remote_engine
from server.workers.engine_process import FrontEndSession
from tests.helpers.models import make_constant_model
from tests.helpers.servers import LONG_REQUEST, open_request, read_metric, run_server_command
from tests.helpers.waiting import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("workers") / "model"
    make_constant_model("connect4", 0, 9).save(model_directory)
    return model_directory


@pytest.fixture(scope="module")
def running_server(model_directory):
    flags = "--workers", "2", "--device", "cpu", "--max-requests", "8"
    with run_server_command(*flags, "--model", f"custom={model_directory}") as running_server:
        yield running_server


def list_engine_processes(server):
    """Of the server's children, only engine processes ignore SIGTERM and have several threads."""
    children = "".join(
        path.read_text() for path in Path(f"/proc/{server.pid}/task").glob("*/children")
    )
    engine_pids = []
    for pid in children.split():
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        status = dict(line.split(":", 1) for line in lines)
        if int(status["SigIgn"], 16) >> signal.SIGTERM - 1 & 1 and int(status["Threads"]) > 1:
            engine_pids.append(int(pid))
    return engine_pids


@pytest.mark.parametrize(
    "request_fields",
    [
        {"model": "chess", "state": {"moves": "e4 e5"}, "simulations": 30, "explain": True},
        {"model": "go9", "state": {"moves": ["E5"]}, "simulations": 8, "dynamics": "rules"},
        {"model": "connect4", "algorithm": "gumbel", "temperature": 1, "seed": 3},
        {"model": "connect4", "state": {"moves": "1212121"}},
        {"model": "pong"},
    ],
)
def test_a_worker_returns_the_same_reply_as_an_engine(running_server, engine, request_fields):
    with Client(running_server[1]) as client:
        reply = client.act(**request_fields)
    expected = engine.act(**request_fields)
    assert (reply.move, reply.outcome) == (expected.move, expected.outcome)
    assert reply.policy == pytest.approx(expected.policy, abs=1e-3)
    lines = [candidate.pv for candidate in reply.candidates]
    assert lines == [candidate.pv for candidate in expected.candidates]
    if expected.explanation:
        values = [step.real_value for step in reply.explanation.line]
        expected_values = [step.real_value for step in expected.explanation.line]
        assert values == pytest.approx(expected_values, abs=1e-4)


def test_front_ends_share_one_engine_and_its_limit_and_disconnects_cancel_searches(running_server):
    server, url = running_server
    assert len(list_engine_processes(server)) == 1
    clients = [Client(url, retries=0) for _ in range(8)]
    streams = [client.stream(**LONG_REQUEST) for client in clients]
    assert all(next(stream).move for stream in streams)
    wait_until(lambda: read_metric(url, "muzero_queue_searches") == 8)
    wait_until(lambda: read_metric(url, "muzero_batches_total", rows_up_to="64") > 0)
    with pytest.raises(Unavailable, match="too many requests"):
        Client(url, retries=0).act("cartpole")
    for stream in streams:
        stream.close()
    wait_until(lambda: read_metric(url, "muzero_queue_searches") == 0)


def test_batches_wait_for_room_leave_room_and_are_cancelled_on_disconnect(running_server):
    _, url = running_server
    with open_request(url, "/act/batch", [LONG_REQUEST] * 64):
        wait_until(lambda: read_metric(url, "muzero_queue_searches") == 8)
        with Client(url, retries=0) as client:
            assert client.act("connect4", simulations=5).simulations == 5
            answers = client.batch([{"model": "connect4", "simulations": 2}] * 32)
        assert [answer.simulations for answer in answers] == [2] * 32
    wait_until(lambda: read_metric(url, "muzero_queue_searches") == 0)


def test_a_long_game_is_searched_with_rules(running_server, engine):
    state = {"moves": "nf3 nf6 ng1 ng8 " * 3 + "e4 e5 " + "nf3 nf6 ng1 ng8 " * 30 + "d4"}
    request = {"model": "chess", "state": state, "simulations": 4, "dynamics": "rules"}
    with Client(running_server[1]) as client:
        assert client.act(**request).move == engine.act(**request).move


def test_a_reload_reaches_every_front_end_but_no_running_search(running_server, model_directory):
    _, url = running_server
    stream = Client(url).stream("custom", time_ms=600_000, explain=True)
    old_version = Model.load(model_directory).manifest.compute_version()
    assert next(stream).move == "1"
    new_model = make_constant_model("connect4", 6, 9)
    new_version = new_model.manifest.compute_version()
    new_model.save(model_directory)
    wait_until(lambda: read_metric(url, "muzero_reloads_total", result="swapped") == 1)
    with ThreadPoolExecutor(4) as executor:
        wait_until(
            lambda: set(executor.map(lambda _: Client(url).act("custom").move, range(16))) == {"7"}
        )
    reply = next(stream)
    assert (reply.move, reply.model_version) == ("1", old_version)
    stream.close()
    assert Client(url).act("custom", model_version=new_version).model_version == new_version
    with pytest.raises(ModelChanged):
        Client(url).act("custom", model_version=old_version)
    assert read_metric(url, "muzero_model_info", model="custom") == 1
    assert read_metric(url, "muzero_model_info", model_version=new_version) == 1


def test_a_slow_replay_delays_no_message_and_a_lost_front_end_leaves_nothing(engine, monkeypatch):
    state = {"moves": "Nf3 Nf6 Ng1 Ng8 " * 3 + "e4"}
    pending = engine.start(Request(model="chess", state=state, simulations=0, dynamics="rules"))
    task = pending.state.create_task()._replace(simulations=100_000)
    pending.get_reply()

    def replay_until_cancelled(*_):
        while True:
            yield_turn()

    front_end, connection = Pipe()
    session = FrontEndSession(engine, connection)
    session.models[0] = engine.load("chess")
    monkeypatch.setattr(session.models[0].model.game, "read", replay_until_cancelled)
    with ThreadPoolExecutor(1) as executor, front_end:
        executor.submit(session.serve)
        learned_task = task._replace(dynamics="learned", state=None)
        front_end.send([("search", 0, 0, task, False), ("search", 1, 0, learned_task, False)])
        wait_until(lambda: engine.in_progress == 1)
        assert list(session.readers) == [0]
    wait_until(lambda: not session.readers and engine.in_progress == 0)


def test_a_killed_engine_process_fails_its_requests_and_is_restarted(running_server):
    server, url = running_server

    def is_serving():
        with suppress(httpx.TransportError):
            return httpx.post(f"{url}/act", json={"model": "cartpole"}).status_code == 200

    stream = Client(url).stream(**LONG_REQUEST)
    next(stream)
    wait_until(lambda: read_metric(url, "muzero_queue_searches") == 1)
    os.kill(*list_engine_processes(server), signal.SIGKILL)
    with pytest.raises(Unavailable, match="the engine has stopped"):
        list(stream)
    wait_until(is_serving, 120)
    assert read_metric(url, "muzero_queue_searches") == 0


def test_a_pinned_request_goes_to_the_engine_process_that_has_its_version(monkeypatch):
    def connect_fake(version, _):
        served = SimpleNamespace(info=SimpleNamespace(model_version=version))
        return SimpleNamespace(calls={}, models={"custom": served})

    monkeypatch.setattr(remote_engine, "connect", lambda version: version)
    monkeypatch.setattr(remote_engine, "EngineConnection", connect_fake)
    front_end = remote_engine.RemoteEngine(["old", "new"], Limits(), None)
    for version in ("old", "old", "new", "new"):
        assert front_end.load_version("custom", version).info.model_version == version
    with pytest.raises(ModelChanged):
        front_end.load_version("custom", "older")


def test_each_device_has_an_engine_process_and_one_sigint_drains_them_all():
    flags = "--device", "cpu,cpu", "--drain-seconds", "2", "--only", "connect4"
    with run_server_command(*flags) as (server, url):
        engine_pids = list_engine_processes(server)
        assert len(engine_pids) == 2
        with httpx.stream("POST", f"{url}/act/stream", json=LONG_REQUEST, timeout=60) as response:
            lines = response.iter_lines()
            next(lines)
            os.killpg(server.pid, signal.SIGINT)
            *_, name, data = filter(None, lines)
        assert name == "event: final"
        assert json.loads(data.removeprefix("data: "))["time_ms"] >= 2000
        server.wait(60)
    assert not any(Path(f"/proc/{pid}").exists() for pid in engine_pids)


def test_an_invalid_model_is_reported_once(tmp_path):
    flags = "--port", "0", "--workers", "2", "--model", f"custom={tmp_path}"
    command = [sys.executable, "-m", "server", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    assert result.stderr.startswith("error: cannot load the model")
    assert result.stderr.count("\n") == 1
