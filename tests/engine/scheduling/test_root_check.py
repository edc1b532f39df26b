"""What `root_check` adds to a reply. Mates are tested on networks that know nothing."""

import pytest

from engine import Engine
from engine.games.chess import Chess, ChessPosition
from tests.helpers.models import make_constant_model

BACK_RANK_THREAT = "r5k1/5ppp/8/8/8/8/5PPP/6K1 w - - 0 1"
ROOK_ENDING = "8/8/8/4k3/8/8/8/R3K3 {side} - - {clock} 100"


@pytest.fixture(scope="module")
def blind_engine():
    models = {name: make_constant_model(name) for name in ("chess", "shogi", "connect4")}
    models["prefers Kh1"] = make_constant_model("chess", Chess.action_names.index("g1h1"), logit=9)
    with Engine(models, device="cpu", threads=1) as engine:
        yield engine


@pytest.mark.parametrize(
    ("model", "state", "moves"),
    [
        ("chess", {"fen": "2rr3k/pp3pp1/1nnqbN1p/3pN3/2pP4/2P3Q1/PPB4P/R4RK1 w - - 0 1"}, ["g3g6"]),
        ("shogi", {"sfen": "3sks3/9/4S4/9/9/B8/9/9/4K4 b S2rb4g4n4l18p 1"}, ["9f5b+"]),
        ("connect4", {"moves": "4455"}, ["3", "6"]),
    ],
)
def test_a_mate_in_two_is_played_though_the_search_does_not_see_it(
    blind_engine, model, state, moves
):
    reply = blind_engine.act(model, state, temperature=1, seed=0, explain=True)
    assert reply.move in moves
    assert (reply.mate, reply.value, reply.wdl, reply.policy[reply.move]) == (2, 1, (1, 0, 0), 1)
    best = reply.candidates[0]
    assert (best.move, best.mate, best.q, len(best.pv)) == (reply.move, 2, 1, 3)
    game = blind_engine.load(model).model.game
    assert game.read(state).play_moves(best.pv).outcome() == -1
    after = state | {"moves": [*state.get("moves", ""), reply.move]}
    reply = blind_engine.act(model, after, simulations=0)
    assert (reply.mate, reply.value, reply.wdl) == (-1, -1, (0, 0, 1))


def test_nothing_is_proven_without_root_check(blind_engine, monkeypatch):
    for name in ("create_cursor", "endings", "concessions", "get_draw_clock", "get_value_bounds"):
        monkeypatch.setattr(ChessPosition, name, lambda _: pytest.fail("a rule was used"))
    state = {"fen": "k7/8/1K6/8/8/8/8/7R w - - 90 90"}
    assert blind_engine.act("chess", state, simulations=20, root_check=False).mate is None


def test_a_mate_starts_with_an_allowed_move(blind_engine):
    state = {"fen": "k7/8/1K6/8/8/8/8/2R5 w - - 0 1"}
    assert blind_engine.act("chess", state).mate == 1
    reply = blind_engine.act("chess", state, simulations=50, allow_moves=["b6c7"])
    assert (reply.move, reply.mate) == ("b6c7", 2)


@pytest.mark.parametrize("simulations", [0, 20])
def test_a_mated_move_is_avoided_unless_no_other_is_allowed(blind_engine, simulations):
    def act(**options):
        state = {"fen": BACK_RANK_THREAT}
        return blind_engine.act("prefers Kh1", state, simulations=simulations, **options)

    assert act(root_check=False).move == "g1h1"
    reply = act()
    assert (reply.move != "g1h1", reply.mate, reply.policy["g1h1"]) == (True, None, 0)
    assert sum(reply.policy.values()) == pytest.approx(1)
    (mated,) = (candidate for candidate in reply.candidates if candidate.move == "g1h1")
    assert (mated.mate, mated.q, mated.pv) == (-1, -1, ["g1h1", "a8a1"])
    assert act(allow_moves=["g1h1"]).mate == -1


def test_a_side_that_can_claim_a_draw_is_not_reported_as_mated(blind_engine):
    fen = "k7/8/1K6/8/8/8/p7/7R b - - {} 90"
    options = {"simulations": 0, "allow_moves": ["a2a1n"]}
    assert blind_engine.act("chess", {"fen": fen.format(99)}, **options).mate == -1
    assert blind_engine.act("chess", {"fen": fen.format(100)}, **options).mate is None


def test_a_stream_reports_a_mate_early_and_ends_as_act_does(blind_engine):
    state = {"fen": "k7/8/2K5/8/8/8/8/7R w - - 0 1"}
    *_, final = blind_engine.stream("chess", state, simulations=300)
    assert final.candidates == blind_engine.act("chess", state, simulations=300).candidates
    assert any(reply.mate == 2 for reply in blind_engine.stream("chess", state, time_ms=60_000))


@pytest.mark.parametrize("options", [{}, {"algorithm": "gumbel"}, {"dynamics": "rules"}])
def test_a_pawn_moves_before_the_opponent_can_claim_fifty_moves(engine, options):
    state = {"fen": "8/8/8/4k3/8/8/7P/R3K3 w - - 98 100"}
    reply = engine.act("chess", state, simulations=100, **options)
    assert reply.move in ("h2h3", "h2h4")
    assert all(one.q <= 0 for one in reply.candidates if not one.move.startswith("h2"))


@pytest.mark.parametrize("simulations", [0, 60])
def test_values_fade_as_the_fifty_move_count_runs_out(engine, simulations):
    fresh, halfway, last = (
        engine.act("chess", {"fen": fen}, simulations=simulations).value
        for fen in [ROOK_ENDING.format(side="w", clock=clock) for clock in (0, 70, 96)]
    )
    assert fresh > 0.5
    assert halfway == pytest.approx(fresh / 2, abs=0.1)
    assert 0 <= last < 0.1


@pytest.mark.parametrize(
    ("fen", "is_possible"),
    [
        (ROOK_ENDING.format(side="w", clock=0), (True, False)),
        (ROOK_ENDING.format(side="b", clock=0), (False, True)),
        ("8/8/8/4k3/8/8/8/1NN1K3 b - - 0 1", (False, True)),
        ("8/8/2q5/4k3/8/8/8/1N2K3 w - - 0 1", (False, True)),
        ("8/8/2r5/4k3/8/8/8/1N2K3 w - - 0 1", (True, True)),  # the rook can block its own king
    ],
)
def test_a_side_that_cannot_mate_has_no_chance_to_win(blind_engine, fen, is_possible):
    reply = blind_engine.act("chess", {"fen": fen}, simulations=5)
    win, draw, loss = reply.wdl
    assert (win + draw + loss, win - loss) == pytest.approx((1, reply.value))
    if all(is_possible):
        assert min(win, loss) > 0
    else:
        assert reply.wdl[2 * is_possible[0]] == 0


@pytest.mark.parametrize(
    "fen",
    [
        "rnb1kbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
        "8/5p2/4k3/8/8/8/5P2/R3K3 w - - 0 1",
    ],
)
def test_the_bundled_chess_model_expects_to_draw_rather_than_lose_a_won_position(engine, fen):
    win, draw, loss = engine.act("chess", {"fen": fen}, simulations=20).wdl
    assert win > draw > 0.01 > loss


def test_the_bundled_chess_model_values_kbn_as_won_and_knn_as_drawn(engine):
    won, drawn = (
        engine.act("chess", {"fen": f"8/8/4k3/8/8/8/8/1{pieces}1K3 w - - 0 1"}, simulations=20)
        for pieces in ("NB", "NN")
    )
    assert won.value > 0.6
    assert drawn.value < 0.1


def test_shogi_does_not_concede_a_repetition_when_ahead(engine):
    sfen = "lnsgkgsnl/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL b - 1"
    state = {"sfen": sfen, "moves": (["5i5h", "5a5b", "5h5i", "5b5a"] * 3)[:10]}
    assert engine.act("shogi", state, simulations=20, allow_moves=["5h5i"]).value <= 0
    reply = engine.act("shogi", state, simulations=20, allow_moves=["5h5i", "1g1f"])
    assert (reply.move, reply.value > 0) == ("1g1f", True)


def test_shogi_stops_checking_before_the_reply_completes_a_perpetual_check(blind_engine):
    moves = (["2i1i", "1a2a", "1i2i", "2a1a"] * 3)[:10]
    state = {"sfen": "8k/9/9/9/9/9/9/9/K6R1 b 4g 1", "moves": moves}
    reply = blind_engine.act("shogi", state, simulations=0, allow_moves=["1i2i", "9i9h"])
    assert [(one.move, one.mate) for one in reply.candidates] == [("9i9h", None), ("1i2i", None)]
    assert reply.candidates[1].q == -1
