"""A client's share of an engine does not grow with what it asks for."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import pytest

from engine import ActError, Engine, InvalidRequest, Limits, Reply, Request, Unavailable
from engine.games.connect4 import Connect4Position
from engine.time_sharing import TimeShare
from tests.helpers.servers import LONG_REQUEST
from tests.helpers.waiting import wait_until


def get_searcher(engine, name="connect4"):
    return engine.load(name).searchers["learned"]


@contextmanager
def run_batch_in_background(engine, requests):
    """Yield the batch's future. On exit, cancel the batch and check that nothing of it is left."""
    share = TimeShare()
    with ThreadPoolExecutor(1) as executor:
        try:
            yield executor.submit(share.run, engine.batch, requests)
        finally:
            share.cancel()
    wait_until(lambda: engine.in_progress == 0)


@pytest.mark.parametrize(
    "requests",
    [[{"model": "chess", "simulations": 3158}] * 64, [{"model": "shogi"}] * 256],
    ids=["chess", "shogi"],
)
def test_a_request_is_served_before_any_item_of_a_batch_that_exceeds_tree_memory(requests):
    name = requests[0]["model"]
    with Engine(threads=1, limits=Limits(max_tree_mb=256)) as engine:
        searcher = get_searcher(engine, name)
        with run_batch_in_background(engine, requests):
            wait_until(lambda: engine.in_progress == len(requests))
            wait_until(lambda: searcher.unreserved < 0.55 * searcher.capacity)
            assert engine.act(name, simulations=20).simulations == 20
            assert searcher.unreserved >= searcher.capacity // 2
            assert engine.in_progress == len(requests)


@pytest.mark.parametrize("limits", [Limits(max_tree_mb=1), Limits(max_requests=1)])
def test_every_item_of_a_batch_waits_for_room_and_succeeds(limits, monkeypatch):
    monkeypatch.setattr("engine.scheduling.queues.ADMISSION_SECONDS", 0)
    budgets = [3000, 500, 0, 2000, 2000, 7] * 3
    with Engine(threads=1, limits=limits) as engine:
        answers = engine.batch({"model": "cartpole", "simulations": count} for count in budgets)
    assert [answer.simulations for answer in answers] == budgets


def test_a_batch_takes_one_turn_in_the_network_calls(engine, monkeypatch):
    monkeypatch.setattr("engine.scheduling.queues.SLICE_SECONDS", 0)
    searcher = get_searcher(engine)
    with run_batch_in_background(engine, [LONG_REQUEST] * 256):
        wait_until(lambda: len(searcher.live) == 256)
        row_counts = []  # of all calls so far, at each report

        def record_row_count(_):
            row_counts.append(sum(rows * count for rows, count in enumerate(searcher.batch_counts)))

        task = engine.start(Request(model="connect4", simulations=0)).state.create_task()
        future = engine.load("connect4").submit(task._replace(simulations=8), record_row_count)
        future.add_done_callback(record_row_count)
        wait_until(lambda: future.done() and len(row_counts) > 1)
    # In arrival order, each of its 8 steps would wait for at least 256 rows.
    assert row_counts[-1] - row_counts[0] <= 8 * 32


def test_a_large_request_gets_tree_memory_before_a_batchs_next_item(monkeypatch):
    monkeypatch.setattr("engine.scheduling.queues.ADMISSION_SECONDS", 0)
    with Engine(threads=1, limits=Limits(max_tree_mb=1)) as engine:
        request = {"model": "cartpole", "simulations": engine.load("cartpole").info.max_simulations}
        with run_batch_in_background(engine, [request] * 256) as batch:
            wait_until(lambda: get_searcher(engine, "cartpole").live)
            assert engine.act(**request).simulations == request["simulations"]
            assert not batch.done()


def test_batches_leave_request_slots_and_their_number_is_limited():
    with Engine(threads=1, limits=Limits(max_requests=4)) as engine:
        with run_batch_in_background(engine, [LONG_REQUEST] * 256):
            wait_until(lambda: engine.in_progress == 4)
            assert engine.act("connect4", simulations=5).simulations == 5
            assert list(map(type, engine.batch([LONG_REQUEST] * 2))) == [Unavailable] * 2
        assert engine.batch([{"model": "cartpole"}])[0].move


def test_many_medium_searches_leave_room_for_a_small_one(engine):
    simulations = get_searcher(engine).capacity // 64
    futures = [engine.submit(Request(model="connect4", simulations=simulations)) for _ in range(64)]
    try:
        assert engine.act("connect4", simulations=40).simulations == 40
    finally:
        for future in futures:
            future.cancel()


def test_a_bad_item_fails_alone_whatever_it_raises(engine, monkeypatch):
    monkeypatch.setattr(Connect4Position, "observation", None)
    sgf = "(;SZ[9]" + ";B[];W[]" * 10_000 + ";B[])"
    good = {"model": "cartpole"}
    bad = [{"model": "go9", "state": {"sgf": sgf}}, {"model": "connect4"}]
    answers = engine.batch([good, *bad, good])
    assert list(map(type, answers)) == [Reply, InvalidRequest, ActError, Reply]


def test_an_interrupted_batch_leaves_nothing_searching(engine, monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Connect4Position, "observation", interrupt)
    with pytest.raises(KeyboardInterrupt):
        engine.batch([{"model": "chess", "time_ms": 600_000}, LONG_REQUEST])
    assert engine.in_progress == 0


def test_waiting_for_a_cancelled_future_returns(engine):
    future = engine.submit(Request(**LONG_REQUEST))
    future.cancel()
    assert wait([future], timeout=0).done == {future}
    assert engine.in_progress == 0


def test_explanations_are_charged_to_their_model(engine, monkeypatch):
    """The queued evaluations of 50 Go streams do not all run before another model's search."""
    go = engine.load("go9")
    engine.load("cartpole")
    counts = Counter()

    def evaluate(observations):
        counts["evaluations"] += not search.done()
        time.sleep(0.1 * (not search.done()))

    def submit_all():
        nonlocal search
        evaluations = [go.submit_evaluation([]) for _ in range(50)]
        search = engine.start(Request(model="cartpole", simulations=0)).future
        return evaluations

    search = None
    monkeypatch.setattr(go, "_evaluate", evaluate)
    wait(engine.scheduler.submit_call(go, submit_all).result(60), 60)
    assert counts["evaluations"] <= 2


def test_progress_reports_are_charged_to_their_model(engine, monkeypatch):
    monkeypatch.setattr("engine.scheduling.queues.SLICE_SECONDS", 0)
    go = engine.load("go9")
    engine.load("cartpole")
    task = engine.start(Request(model="go9", simulations=0, explain=True)).state.create_task()
    counts = Counter()

    def count_report(_):
        counts["reports"] += not futures[-1].done()
        time.sleep(0.1 * (not futures[-1].done()))

    def submit_all():
        futures.extend(go.submit(task._replace(simulations=2), count_report) for _ in range(50))
        futures.append(engine.start(Request(model="cartpole", simulations=0)).future)

    futures = []
    engine.scheduler.submit_call(go, submit_all).result(60)
    assert not wait(futures, 60).not_done
    assert counts["reports"] <= 2
