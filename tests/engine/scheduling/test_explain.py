import pytest
import safetensors.numpy

from engine import Engine
from engine.model import WEIGHTS
from tests.helpers.models import make_constant_model, patch_weights

STATE = {"moves": "4453"}


def test_the_real_values_are_the_networks_own_on_each_true_position(engine):
    reply = engine.act("connect4", STATE, explain=True)
    line = reply.explanation.line
    pv = reply.candidates[0].pv
    assert [step.move for step in line] == pv == reply.explanation.labels[0]
    for depth, step in enumerate(line[:4], 1):
        state = {"moves": STATE["moves"] + "".join(pv[:depth])}
        value = engine.act("connect4", state, simulations=0, root_check=False).value
        assert step.real_value == pytest.approx(value * (-1) ** depth, abs=1e-5)
        assert step.imagined_value == pytest.approx(step.real_value, abs=0.25)
    top = reply.explanation.tree[0]
    assert (top.move, top.visits, top.q) == (
        reply.move,
        reply.candidates[0].visits,
        reply.candidates[0].q,
    )
    assert top.children[0].move == pv[1]
    assert "explanation" not in engine.act("connect4").model_dump()


def test_with_rules_imagination_is_reality(engine):
    for step in engine.act("connect4", STATE, explain=True, dynamics="rules").explanation.line:
        assert step.imagined_value == pytest.approx(step.real_value, abs=1e-5)


def test_a_line_shows_where_it_turns_illegal():
    def all_seem_legal(weights):
        weights.update(safe)
        weights["legal.bias"][:] = 100

    safe = safetensors.numpy.load(make_constant_model("connect4", 3, 20).files[WEIGHTS])
    with Engine({"stubborn": patch_weights("connect4", all_seem_legal)}) as engine:
        reply = engine.act("stubborn", {"moves": "4444"}, simulations=8, explain=True)
    assert reply.candidates[0].pv == ["4", "4"]
    assert [step.legal for step in reply.explanation.line] == [True, True, False]
    assert reply.explanation.line[2].real_value is None
    assert not reply.explanation.tree[0].children[0].children[0].legal
