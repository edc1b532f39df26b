"""The order of turns, under a clock that only the clients' work advances."""

import math
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from engine import time_sharing
from engine.time_sharing import Cancelled, TimeShare, WouldBlock, wait_for_result, yield_turn
from tests.helpers.waiting import wait_until


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(time_sharing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))
    monkeypatch.setattr(time_sharing, "TURNS", time_sharing.TurnQueue())
    monkeypatch.setattr(time_sharing, "SLICE_SECONDS", 1)
    monkeypatch.setattr(time_sharing, "MAX_TURN_SECONDS", math.inf)
    return clock


@pytest.fixture
def executor():
    with ThreadPoolExecutor(8) as executor:
        yield executor


def enqueue_client(executor, share, function, *arguments):
    future = executor.submit(share.run, function, *arguments)
    wait_until(lambda: share in time_sharing.TURNS._waiting)
    return future


def test_clients_get_equal_time_whatever_the_length_of_their_steps(clock, executor):
    order = []

    def run_steps(name, step_seconds, step_count):
        for _ in range(step_count):
            order.append(name)
            clock.seconds += step_seconds
            yield_turn()

    def enqueue_clients():
        clients = [("a", 3, 3), ("b", 1, 6), ("c", 1, 1)]
        return [enqueue_client(executor, TimeShare(), run_steps, *one) for one in clients]

    for future in TimeShare().run(enqueue_clients):
        future.result(60)
    assert "".join(order) == "abcbbabbba"


def test_a_cancelled_client_leaves_the_queue_without_running(clock, executor):
    def cancel_waiting_client():
        share = TimeShare()
        future = enqueue_client(executor, share, pytest.fail)
        share.cancel()
        return future.exception(60)

    assert isinstance(TimeShare().run(cancel_waiting_client), Cancelled)
    assert executor.submit(TimeShare().run, int).result(60) == 0


def test_waiting_releases_the_turn_and_cancelling_ends_the_wait(clock, executor):
    share = TimeShare()
    search = Future()
    waiter = TimeShare().run(enqueue_client, executor, share, wait_for_result, search)
    assert executor.submit(TimeShare().run, int).result(60) == 0
    share.cancel()
    assert isinstance(waiter.exception(60), Cancelled)
    assert search.cancelled()


def test_a_client_that_never_yields_does_not_block_others(executor):
    entered = threading.Event()
    resume = threading.Event()
    blocked = executor.submit(TimeShare().run, lambda: (entered.set(), resume.wait(60)))
    entered.wait(60)
    assert TimeShare().run(int) == 0
    assert not blocked.done()
    resume.set()


@pytest.mark.parametrize(("deadline", "expected_pause"), [(0, 6), (1000, 0)])
def test_long_work_pauses_near_another_clients_deadline_but_not_indefinitely(
    clock, monkeypatch, deadline, expected_pause
):
    def advance_clock(seconds):
        clock.seconds += seconds

    def measure_pause():
        advance_clock(2)
        start_time = clock.seconds
        yield_turn()
        return clock.seconds - start_time

    monkeypatch.setattr(time_sharing, "MAX_PAUSE_SECONDS", 100)
    monkeypatch.setattr(TimeShare, "wait_for_wakeup", staticmethod(advance_clock))
    timed_share = TimeShare()
    search = Future()
    timed_share.add_deadline(deadline, search)
    assert TimeShare().run(measure_pause) == expected_pause
    assert timed_share.run(measure_pause) == 0
    search.set_result(None)
    assert TimeShare().run(measure_pause) == 0


def test_an_inline_call_ends_after_one_slice_and_never_waits(clock):
    def run_step(seconds):
        clock.seconds += seconds
        yield_turn()
        return seconds

    assert TimeShare().run_inline(lambda: run_step(0.5)) == 0.5
    with pytest.raises(WouldBlock):
        TimeShare().run_inline(lambda: run_step(1))
    with pytest.raises(WouldBlock):
        TimeShare().run_inline(lambda: wait_for_result(Future()))
