import asyncio
import select
import socket
import subprocess
import sys

import numpy as np
import pytest

from clients import AsyncClient, Client
from engine import Engine, InvalidRequest, Limits, ModelChanged, Request, Unavailable, UnknownModel
from tests.helpers.servers import LONG_REQUEST, serve_in_thread

STATE = {"moves": [4, 4]}


def test_the_client_matches_the_engines_interface(url, engine):
    state = {"observation": np.array([0.1, 0.2, 0.0, -0.3], np.float32)}
    with Client(url) as client:
        assert client.act("cartpole", state).candidates == engine.act("cartpole", state).candidates
        *_, final_reply = client.stream("connect4", STATE)
        assert final_reply.candidates == engine.act("connect4", STATE).candidates
        assert client.models() == engine.models()
        with pytest.raises(UnknownModel):
            client.act("unknown")
        with pytest.raises(InvalidRequest, match=r"state.moves\[0\]: '9' is not a column"):
            next(client.stream("connect4", {"moves": [9]}))


def test_the_async_client_matches_the_engines_interface(url, engine):
    async def send_requests():
        async with AsyncClient(url) as client:
            replies = await asyncio.gather(*(client.act("connect4", STATE) for _ in range(3)))
            replies.append([reply async for reply in client.stream("connect4", STATE)][-1])
            with pytest.raises(UnknownModel):
                await anext(client.stream("unknown"))
            return replies, await client.models()

    replies, models = asyncio.run(send_requests())
    assert [reply.policy for reply in replies] == [engine.act("connect4", STATE).policy] * 4
    assert models == engine.models()


def test_a_stopped_server_raises_unavailable():
    with Engine(threads=1) as engine, serve_in_thread(engine) as url, Client(url) as client:
        replies = client.stream("connect4", time_ms=600_000)
        next(replies)
        engine.close()
        with pytest.raises(Unavailable, match="stopped"):
            list(replies)
    with Client(url) as client, pytest.raises(Unavailable, match="no response"):
        client.act("connect4")


def test_the_clients_import_neither_numba_nor_onnx_runtime():
    script = "import sys, clients.uci; print({'numba', 'onnxruntime'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_both_clients_support_batches(url, engine):
    requests = [{"model": "connect4", "state": STATE}, {"model": "unknown"}, {"simulations": 1}]

    async def send_requests():
        async with AsyncClient(url) as client:
            return await client.batch(requests)

    for answers in (
        Client(url.removeprefix("http://")).batch(requests),
        asyncio.run(send_requests()),
    ):
        assert answers[0].policy == engine.act("connect4", STATE).policy
        assert list(map(type, answers[1:])) == [UnknownModel, InvalidRequest]


def test_a_503_is_retried_a_bounded_number_of_times(monkeypatch):
    with Engine(threads=1, limits=Limits(max_requests=1)) as engine, serve_in_thread(engine) as url:
        retry_count = 0

        def count_retry(headers):
            nonlocal retry_count
            retry_count += 1
            return 0

        def cancel_blocker(headers):
            blocker.cancel()
            return 0

        monkeypatch.setattr("clients.http.compute_retry_delay", count_retry)
        blocker = engine.submit(Request(**LONG_REQUEST))
        with pytest.raises(Unavailable, match="too many"):
            Client(url, retries=2).act("cartpole")
        with pytest.raises(Unavailable, match="too many"):
            asyncio.run(AsyncClient(url, retries=1).act("cartpole"))
        assert retry_count == 3

        monkeypatch.setattr("clients.http.compute_retry_delay", cancel_blocker)
        assert list(Client(url).stream("cartpole"))[-1].move
        blocker = engine.submit(Request(**LONG_REQUEST))
        assert all(reply.move for reply in Client(url).batch([{"model": "connect4"}] * 3))


def test_neither_client_uses_a_proxy_from_the_environment(url, monkeypatch):
    async def list_models():
        async with AsyncClient(url, timeout=2, token="secret-token") as client:
            return await client.models()

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert asyncio.run(list_models()) == Client(url, token="secret-token").models()
        assert select.select([proxy], [], [], 0)[0] == []


@pytest.mark.parametrize("shape", [(210, 160), (210, 160, 1), (210, 160, 3), (210, 160, 4)])
def test_the_client_reads_frames_as_the_engine_does(url, engine, shape):
    frames = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    expected = engine.act("pong", {"frames": frames}, simulations=0).policy
    for sequence in (frames, list(frames)):
        assert Client(url).act("pong", {"frames": sequence}, simulations=0).policy == expected


def test_both_clients_pin_a_model_version(url, engine):
    version = engine.load("cartpole").info.model_version
    pinned = {"model": "cartpole", "model_version": version}
    stale = {"model": "cartpole", "model_version": "0" * 12}

    async def check_async_client():
        async with AsyncClient(url) as client:
            assert (await client.act(**pinned)).model_version == version
            with pytest.raises(ModelChanged):
                await anext(client.stream(**stale))

    asyncio.run(check_async_client())
    with Client(url) as client:
        assert {reply.model_version for reply in client.stream(**pinned)} == {version}
        reply, error = client.batch([pinned, stale])
    assert reply.model_version == version
    assert isinstance(error, ModelChanged)
