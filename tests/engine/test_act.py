import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from engine import (
    ActError,
    Engine,
    InvalidRequest,
    Limits,
    Request,
    SetupError,
    Unavailable,
    UnknownModel,
)
from engine.games.chess import Chess
from engine.games.connect4 import Connect4, Connect4Position
from engine.inference.thread_pool import count_usable_cores
from tests.helpers.models import make_constant_model, patch_weights
from tests.helpers.waiting import wait_until

ALGORITHMS = ["puct", "gumbel"]
QUEEN = "7k/8/6K1/8/8/8/8/5Q2 w - - 0 1"


@pytest.fixture(scope="module")
def biased_engine():
    """An engine with models whose outputs are constant, misleading or NaN."""

    def insert_nan(weights):
        weights["codes.weight"][1] = np.nan  # the mover's discs

    def get_chess_action(uci):
        return Chess.action_names.index(uci)

    models = {
        "uniform": make_constant_model("connect4"),
        "column 4": make_constant_model("connect4", favourite=3, logit=1e4),
        "nan": patch_weights("connect4", insert_nan),
        "prefers stalemate": make_constant_model(
            "chess", get_chess_action("f1f7"), logit=1e4, win_logit=3
        ),
        "predicts loss": make_constant_model("chess", win_logit=-5),
        "prefers repetition": make_constant_model(
            "chess", get_chess_action("c3b1"), logit=4, win_logit=-5
        ),
    }
    with Engine(models, threads=1) as engine:
        yield engine


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("moves", "best", "q"), [("121212", "1", 1), ("1212127", "2", 1), ("12121", "1", None)]
)
def test_the_sign_of_values_on_an_exact_simulator(biased_engine, algorithm, moves, best, q):
    options = {"simulations": 400, "dynamics": "rules", "root_check": False, "algorithm": algorithm}
    reply = biased_engine.act("uniform", {"moves": moves}, **options)
    assert reply.move == reply.candidates[0].move == best
    if q:
        assert reply.candidates[0].q == q
        assert reply.candidates[0].pv == [best]
        assert reply.value > 0.9


@cache
def minimax(position):
    outcome = position.outcome()
    if outcome is not None:
        return outcome
    return max(-minimax(position.play(action)) for action in position.legal_actions())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_search_equals_minimax_for_both_sides_near_the_end(biased_engine, algorithm):
    rng = np.random.default_rng(0)
    tested = set()
    while len(tested) < 12:
        position = Connect4Position()
        moves = ""
        while len(moves) < 35 + len(tested) % 2:
            non_terminal = [
                a for a in position.legal_actions() if position.play(a).outcome() is None
            ]
            if not non_terminal or position.endings():
                non_terminal = [a for a in non_terminal if not position.play(a).endings()]
            if not non_terminal:
                break
            action = int(rng.choice(non_terminal))
            position = position.play(action)
            moves = moves + str(action + 1)
        else:
            values = {a: -minimax(position.play(a)) for a in position.legal_actions()}
            if len(set(values.values())) > 1:
                tested.add(moves)
                options = {"dynamics": "rules", "root_check": False, "algorithm": algorithm}
                reply = biased_engine.act("uniform", {"moves": moves}, simulations=2000, **options)
                assert values[reply.action] == minimax(position)
                assert reply.candidates[0].q == pytest.approx(minimax(position), abs=0.2)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("temperature", [0, 0.01, 1])
@pytest.mark.parametrize("simulations", [0, 30])
def test_a_full_column_is_never_played_however_large_its_logit(
    biased_engine, algorithm, temperature, simulations
):
    options = {"algorithm": algorithm, "temperature": temperature, "simulations": simulations}
    reply = biased_engine.act("column 4", {"moves": "444444"}, **options)
    assert reply.move in reply.policy
    assert set(reply.policy) == set("123567")
    assert sum(reply.policy.values()) == pytest.approx(1)
    assert sum(candidate.prior for candidate in reply.candidates) == pytest.approx(1)
    assert np.isfinite([reply.value, *reply.wdl, *(c.q for c in reply.candidates)]).all()
    assert all("4" not in candidate.pv for candidate in reply.candidates)


def test_nan_fails_only_its_own_request(biased_engine):
    good, bad = (
        biased_engine.submit(Request(model="nan", state={"moves": moves}, simulations=2000))
        for moves in ("", "44")
    )
    with pytest.raises(ActError, match="not finite"):
        bad.result()
    assert good.result().simulations == 2000


def test_a_learned_search_uses_no_rules_below_the_root(engine, monkeypatch):
    loaded = engine.load("connect4")
    monkeypatch.setattr(Connect4Position, "play", lambda *_: pytest.fail("a rule was used"))
    pending = engine.start(Request(model=loaded.info.name, simulations=200, root_check=False))
    assert (pending.future.result().lines >= 0).sum(1).max() > 2


@pytest.mark.parametrize("simulations", [0, 1, 50])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_root_check_mates_and_never_stalemates_under_a_misleading_network(
    biased_engine, simulations, algorithm
):
    options = {"simulations": simulations, "algorithm": algorithm, "temperature": 1}
    reply = biased_engine.act("prefers stalemate", {"fen": QUEEN}, **options)
    assert (reply.move, reply.value, reply.wdl, reply.policy["f1f8"]) == ("f1f8", 1, (1, 0, 0), 1)
    assert {c.move: c.q for c in reply.candidates}["f1f7"] == 0


def test_the_winning_side_avoids_one_move_draws_and_the_losing_side_takes_them(
    biased_engine, engine
):
    allowed = {"allow_moves": ["f1f7", "f1f2"]}
    assert (
        biased_engine.act("prefers stalemate", {"fen": QUEEN}, simulations=0, **allowed).move
        == "f1f2"
    )
    assert (
        biased_engine.act("prefers stalemate", {"fen": QUEEN}, simulations=0, root_check=False).move
        == "f1f7"
    )
    assert engine.act("chess", {"fen": QUEEN}, simulations=50, **allowed).move == "f1f2"
    reply = biased_engine.act("predicts loss", {"fen": QUEEN}, simulations=0, **allowed)
    assert (reply.move, reply.value, reply.wdl) == ("f1f7", 0, (0, 1, 0))
    near_fifty_moves = {"fen": "k7/8/8/8/8/8/7P/1R2K3 w - - 99 90"}
    assert engine.act("chess", near_fifty_moves, simulations=50).move in ("h2h3", "h2h4")


def test_a_move_that_lets_the_opponent_repeat_is_worth_a_draw_at_most(biased_engine):
    state = {"moves": "b1c3 b8c6 c3b1 c6b8 b1c3 b8c6"}
    options = {"simulations": 1, "allow_moves": ["c3b1"]}
    assert biased_engine.act("prefers repetition", state, root_check=False, **options).value > 0.4
    assert biased_engine.act("prefers repetition", state, **options).value == 0


@pytest.mark.parametrize(
    ("fen", "mate"),
    [
        ("6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", "a1a8"),
        ("r3k3/8/8/8/8/8/5PPP/6K1 b - - 0 1", "a8a1"),
        ("6nb/5Ppk/7p/8/8/8/8/K7 w - - 0 1", "f7f8n"),
    ],
)
def test_mates_are_positive_for_either_colour(engine, fen, mate):
    reply = engine.act("chess", {"fen": fen})
    assert (reply.move, reply.value, reply.candidates[0].q) == (mate, 1, 1)


def test_a_finished_game_has_an_outcome_and_a_claimable_draw_has_a_move(engine):
    for model, moves in [("connect4", "1212121"), ("chess", "f2f3 e7e5 g2g4 d8h4")]:
        reply = engine.act(model, {"moves": moves})
        assert (reply.move, reply.outcome, reply.value, reply.wdl) == (None, "loss", -1, (0, 0, 1))
    reply = engine.act("chess", {"moves": "b1c3 b8c6 c3b1 c6b8 " * 2}, simulations=10)
    assert reply.move in reply.policy
    assert reply.outcome is None


@pytest.mark.parametrize("dynamics", ["learned", "rules"])
def test_a_reply_is_consistent(engine, dynamics):
    reply = engine.act("connect4", {"moves": "44"}, dynamics=dynamics, allow_moves=[2, "4", 4])
    visits = {candidate.move: candidate.visits for candidate in reply.candidates}
    assert sum(visits.values()) == reply.simulations == engine.load("connect4").info.simulations
    assert set(visits) == {"2", "4"}
    assert reply.policy == pytest.approx(
        {m: visits.get(m, 0) / reply.simulations for m in "1234567"}
    )
    assert reply.action == int(reply.move) - 1
    assert sum(reply.wdl) == pytest.approx(1)
    assert reply.wdl[0] - reply.wdl[2] == pytest.approx(reply.value)
    for candidate in reply.candidates:
        Connect4().read({"moves": ["4", "4", *candidate.pv]})


def test_a_seed_repeats_a_temperature_and_no_seed_does_not(engine):
    def sample_moves(seeds):
        return [engine.act("connect4", simulations=0, temperature=50, seed=s).move for s in seeds]

    assert sample_moves(range(20)) == sample_moves(range(20)) != sample_moves([None] * 20)
    assert len(set(sample_moves(range(20)))) > 3


def test_other_requests_do_not_change_an_answer(engine):
    def get_visits(moves):
        reply = engine.act("connect4", {"moves": moves}, simulations=100)
        return [(candidate.move, candidate.visits) for candidate in reply.candidates]

    openings = [a + b for a in "1234567" for b in "246"]
    with ThreadPoolExecutor(21) as pool:
        assert list(pool.map(get_visits, openings)) == list(map(get_visits, openings))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_first_budget_reached_ends_the_search(engine, algorithm):
    def act(**budgets):
        return engine.act("cartpole", algorithm=algorithm, **budgets)

    assert act(simulations=20, time_ms=60_000).simulations == 20
    assert act(simulations=900_000, time_ms=0).simulations < 900_000
    by_time = act(time_ms=300)
    assert by_time.time_ms >= 300
    assert by_time.simulations > 64


def test_a_stream_deepens_to_the_reply_that_act_gives(engine):
    replies = list(engine.stream("connect4", simulations=3000))
    counts = [reply.simulations for reply in replies]
    assert counts == sorted(counts)
    assert counts[0] < 3000
    assert replies[-1].candidates == engine.act("connect4", simulations=3000).candidates


def test_a_full_engine_refuses_and_abandoned_work_stops():
    with Engine(limits=Limits(max_requests=2), threads=1) as engine:
        long = Request(model="connect4", time_ms=600_000)
        futures = [engine.submit(long), engine.submit(long)]
        with pytest.raises(Unavailable, match="too many"):
            engine.act("connect4")
        futures[0].cancel()
        assert engine.act("connect4", simulations=5).simulations == 5
        wait_until(lambda: len(engine.load("connect4").searchers["learned"].live) == 1)
    with pytest.raises(Unavailable, match="stopped"):
        futures[1].result()
    with pytest.raises(Unavailable, match="stopped"):
        engine.act("connect4")


def test_bad_requests_name_their_field(engine):
    with pytest.raises(UnknownModel, match="connect4"):
        engine.act("connect5")
    for field, model, options in [
        ("dynamics", "cartpole", {"dynamics": "rules"}),
        ("simulations", "connect4", {"simulations": 1_000_000}),
        ("allow_moves[1]", "connect4", {"state": {"moves": "444444"}, "allow_moves": [1, 4]}),
        ("state.observation", "cartpole", {"state": {"observation": [0.0]}}),
        ("state.observation[0]", "cartpole", {"state": {"observation": [1e39, 0, 0, 0]}}),
    ]:
        with pytest.raises(InvalidRequest) as error:
            engine.act(model, **options)
        assert error.value.field == field
    assert np.isfinite(engine.act("cartpole", {"observation": [1e18, -1e18, 0, 0]}).value)


def test_a_device_that_is_asked_for_is_in_use_or_an_error():
    with Engine(device="cuda") as engine:
        try:
            outcome = engine.load("cartpole").info.device
        except SetupError as error:
            outcome = str(error)
    assert outcome == "cuda" or "cuda is not in use" in outcome


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "50000 100000"}, True),
        ({"cpu.max": "max 100000"}, False),
        ({"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, False),
    ],
)
def test_threads_follow_a_containers_limit(tmp_path, monkeypatch, files, limited):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert count_usable_cores(tmp_path) == (1 if limited else 64)


def test_serving_imports_no_torch_and_turns_telemetry_off_before_the_runtime_loads():
    script = """
import os, sys
values = []
sys.addaudithook(
    lambda event, args: event == "import" and args[0] == "onnxruntime"
    and values.append(os.environ.get("ORT_DISABLE_TELEMETRY"))
)
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import engine, server.app
engine.Engine().act(model="connect4")
print(values, "torch" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (output.stdout, output.returncode) == ("['1'] False\n", 0)
