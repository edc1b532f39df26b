"""Each request gets exactly one answer, and none harms another."""

import gc
import threading
import time
import weakref

import pytest

from engine import ActError, Engine, InvalidRequest, Limits, Reply, Request, SetupError, Unavailable
from engine.games.connect4 import Connect4Position
from engine.model import MANIFEST, Model
from tests.helpers.models import make_constant_model
from tests.helpers.waiting import wait_until

LONG = Request(model="connect4", time_ms=600_000)


def get_searcher(engine, name="connect4"):
    return engine.load(name).searchers["learned"]


def test_short_searches_pass_long_ones_of_any_model_and_kind():
    with Engine(threads=1) as engine:
        others = [LONG] * 300 + [Request(model="chess", time_ms=600_000, dynamics="rules")]
        futures = list(map(engine.submit, others))
        assert engine.act("connect4", simulations=2).simulations == 2
        assert engine.act("cartpole").simulations == 50
        assert not any(future.done() for future in futures)


def test_large_searches_leave_room_and_the_excess_is_refused_or_answered_on_time(monkeypatch):
    with Engine(threads=1, limits=Limits(max_tree_mb=16)) as engine:
        searcher = get_searcher(engine)
        max_simulations = engine.load("connect4").info.max_simulations
        monkeypatch.setattr(
            searcher, "unreserved", searcher.capacity // 2
        )  # as if searches held half
        with pytest.raises(Unavailable, match="tree memory"):
            engine.act("connect4", simulations=max_simulations)
        waiting = engine.submit(Request(model="connect4", simulations=max_simulations))
        assert engine.act("connect4", simulations=20).simulations == 20
        late = engine.act("connect4", simulations=max_simulations, time_ms=30)
        assert (late.simulations, late.move) == (0, engine.act("connect4", simulations=0).move)
        waiting.cancel()


def test_time_counts_from_arrival(engine):
    request = Request(model="connect4", time_ms=1000)
    reply = engine.submit(request, arrived=time.perf_counter() - 1).result()
    assert (reply.simulations, reply.time_ms >= 1000) == (0, True)


def test_a_large_tree_gives_its_memory_back(engine, monkeypatch):
    monkeypatch.setattr("engine.search.searcher.RETAINED_BYTES", 100_000)
    before = engine.act("cartpole", simulations=2000).candidates
    searcher = get_searcher(engine, "cartpole")
    wait_until(lambda: searcher.pool.counters["unused_node"][0] == searcher.slot_count)
    assert engine.act("cartpole", simulations=2000).candidates == before


def test_a_failing_model_or_listener_fails_alone(monkeypatch):
    with Engine(threads=1) as engine:
        unaffected = engine.submit(LONG)
        monkeypatch.setattr(get_searcher(engine, "cartpole").dynamics, "evaluate_leaves", None)
        with pytest.raises(ActError, match="the log says why"):
            engine.act("cartpole")
        with pytest.raises(ActError, match="the log says why"):
            engine.submit(LONG, on_progress=lambda reply: 1 / 0).result()
        monkeypatch.undo()
        assert engine.act("cartpole").simulations == 50
        assert not unaffected.done()


def test_a_dead_scheduler_answers_everyone_and_is_not_ready(monkeypatch):
    with Engine(threads=1) as engine:
        future = engine.submit(LONG)
        monkeypatch.setattr("engine.scheduling.scheduler.SearchQueue.process_deadlines", None)
        assert isinstance(future.exception(60), Unavailable)
        assert not engine.ready


def test_draining_refuses_new_searches_and_answers_the_others():
    with Engine(threads=1) as engine:
        futures = [engine.submit(LONG), engine.submit(Request(model="chess", simulations=90_000))]
        engine.drain(0.05)
        with pytest.raises(Unavailable):
            engine.act("connect4")
        assert all(future.result(60).move for future in futures)


def test_limits_are_settings():
    limits = Limits(max_simulations=40, max_time_ms=60_000, max_moves=2, max_batch=2)
    with Engine(threads=1, limits=limits) as engine:
        assert engine.act("connect4").simulations == 40
        assert engine.act("connect4", time_ms=60_000).simulations == 40
        for field, options in [
            ("simulations", {"simulations": 41}),
            ("time_ms", {"time_ms": 60_001}),
            ("state.moves", {"state": {"moves": "e4 e5 d4"}}),
            ("state.pgn", {"state": {"pgn": "e4 e5 d4"}}),
        ]:
            with pytest.raises(InvalidRequest) as error:
                engine.act("chess", **options)
            assert error.value.field == field
        with pytest.raises(InvalidRequest, match="the limit is 2"):
            engine.batch([{"model": "chess"}] * 3)


def test_a_batch_has_an_answer_or_an_error_for_each_item(engine):
    good = {"model": "connect4", "state": {"moves": "44"}}
    bad = {"model": "connect4", "seed": -1}
    answers = engine.batch([good, bad, {"model": "cartpole"}, "text"])
    assert list(map(type, answers)) == [Reply, InvalidRequest, Reply, InvalidRequest]
    assert answers[0].policy == engine.act(**good).policy


def test_a_search_in_flight_finishes_on_the_old_model_which_is_then_freed(tmp_path):
    directory = tmp_path / "model"
    make_constant_model("connect4", 0, 9).save(directory)
    with Engine({"mine": directory}, threads=1) as engine:
        old = weakref.ref(get_searcher(engine, "mine"))
        before = engine.stream("mine", time_ms=600_000)
        next(before)
        assert not engine.reload("mine")
        make_constant_model("connect4", 6, 9).save(directory)
        assert engine.reload("mine")
        assert (next(before).move, engine.act("mine").move) == ("1", "7")
        before.close()
        wait_until(lambda: engine.act("mine") and gc.collect() >= 0 and old() is None)

        Model.load("cartpole").save(directory)
        with pytest.raises(SetupError, match="plays connect4, not CartPole"):
            engine.reload("mine")
        (directory / MANIFEST).write_text('{"format": 99}')
        with pytest.raises(SetupError, match="format '99'"):
            engine.reload("mine")
        assert engine.act("mine").move == "7"


def test_default_limits_allow_a_chess_search_of_300_000_simulations(engine):
    assert engine.load("chess").info.max_simulations >= 300_000


def test_the_search_thread_runs_no_rules_for_a_learned_search(engine, monkeypatch):
    threads = set()

    def record_thread(method):
        def call(*arguments, **options):
            threads.add(threading.current_thread().name)
            return method(*arguments, **options)

        return call

    for name in ("play", "observation", "legal_actions", "outcome", "spell"):
        monkeypatch.setattr(Connect4Position, name, record_thread(getattr(Connect4Position, name)))
    engine.act("connect4", explain=True)
    list(engine.stream("connect4", explain=True))
    assert threads == {threading.current_thread().name}
    progress = []
    request = Request(model="connect4", explain=True, simulations=2000)
    assert engine.submit(request, progress.append).result().simulations == 2000
    assert progress[0].explanation
    assert threads == {threading.current_thread().name, "replies"}
