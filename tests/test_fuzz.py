"""Seeded property tests: no input crashes a parser. FUZZ_EXAMPLES=2000 runs more examples."""

import os
import queue
from contextlib import closing, suppress

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from clients.gtp import COMMANDS, GtpHandler
from clients.protocols.go_params import GO_KEYWORDS
from clients.protocols.player import Player
from clients.uci import UciHandler
from clients.usi import UsiHandler
from engine import Engine, InvalidRequest, Limits
from engine.games import make_game
from engine.games.game import BoardPosition
from engine.model import Model
from server.settings import Settings
from tests.helpers.servers import serve_in_thread
from training.sources.records import shogi as shogi_records

EXAMPLE_COUNT = int(os.environ.get("FUZZ_EXAMPLES", 30))
seeded_settings = settings(
    max_examples=EXAMPLE_COUNT,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
LIMITS = Limits(max_simulations=8, max_time_ms=20)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=9),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=2)
    ),
    max_leaves=8,
)
VALID_STATES = {
    "chess": [
        {"fen": "r3k2r/1P6/8/3pP3/8/8/8/R3K2R w KQkq d6 0 9", "moves": "exd6 O-O b8=Q"},
        {"pgn": '[White "a"]\n\n1. e4 {x} e5 (1... c5 $1) 2. Nf3 1-0'},
    ],
    "connect4": [{"moves": "334455"}, {"board": ["......."] * 5 + ["..XO..."]}],
    "go9": [
        {"moves": ["B E5", "pass", "C3"], "komi": 7, "size": 9},
        {"board": ["X.......O"] * 9, "to_play": "W"},
        {"sgf": "(;GM[1]SZ[9]KM[7]PL[B]AB[aa:bb]AE[aa];B[ee](;W[])(;W[cc]))"},
    ],
    "shogi": [{"sfen": "4k4/9/2+p6/9/9/9/4P4/7R1/4K4 b 2Pg 12", "moves": "P*7e 5a4a 2h2c+"}],
    "cartpole": [{"observation": [0.0, 0.1, 0.2, 0.3]}],
    "pong": [{"frames": [Model.load("pong").game.start, [[0, 0]]]}],
}


@st.composite
def mutate_value(draw, value):
    """Mutate a valid `value`: purely random input would fail a parser's first check."""
    if draw(st.integers(0, 9)) == 9:
        return draw(ANY_JSON)
    if isinstance(value, str):
        for _ in range(draw(st.integers(0, 3))):
            index = draw(st.integers(0, len(value)))
            inserted = draw(
                st.text(st.sampled_from(value + "09+-\ud800²") | st.characters(), max_size=3)
            )
            value = value[:index] + inserted + value[index + draw(st.integers(0, 3)) :]
    elif isinstance(value, list | dict):
        key = draw(st.sampled_from(range(len(value)) if isinstance(value, list) else list(value)))
        value = value.copy()
        value[key] = draw(mutate_value(value[key]))
    return value


@pytest.mark.parametrize("name", VALID_STATES)
@settings(seeded_settings, max_examples=5 * EXAMPLE_COUNT)
@given(data=st.data())
def test_a_state_is_parsed_or_rejected(engine, name, data):
    game = engine.load(name).model.game
    state = data.draw(st.sampled_from(VALID_STATES[name]).flatmap(mutate_value))
    try:
        position = game.read(state if isinstance(state, dict) else {})
    except InvalidRequest as error:
        position = None
        field = error.field
    if position is None:
        assert field.startswith("state")
        return
    assert position.observation().shape == game.observation_shape
    if isinstance(position, BoardPosition) and position.outcome() is None:
        legal = position.legal_actions()
        assert [position.parse(position.spell(action)) for action in legal] == legal
        assert position.play(legal[0]).first_player != position.first_player
        for action, value in position.endings().items():
            assert position.play(action).outcome() == -value


@settings(seeded_settings, max_examples=5 * EXAMPLE_COUNT)
@given(
    record=st.sampled_from(
        [
            ("a.csa", "PI82HI\nP+00KI\n-\n-3334FU,T1\n+0055KI\n%TORYO"),
            (
                "a.kifu",
                "手合割:平手\n先手の持駒:歩二\n|v玉 ・|\n1 7六歩(77)\n2 同 銀成(31)\n3 投了",
            ),
        ]
    ).flatmap(lambda record: st.tuples(st.just(record[0]), mutate_value(record[1])))
)
def test_a_shogi_record_is_parsed_or_rejected(record):
    with suppress(ValueError):
        content = str(record[1]).encode(errors="replace")
        assert len(shogi_records.import_game(make_game("shogi"), (record[0], content)).trajectory)


KEYWORDS = ["position", "startpos", "moves", "fen", "sfen", "e2e4", "7g7f"]
KEYWORDS += ["go", "stop", "ponderhit"]
KEYWORDS += ["setoption name", "value", "Hash", "MultiPV", "b", "white", "E5", "pass", "interval"]
TOKENS = st.sampled_from([*KEYWORDS, *sorted(GO_KEYWORDS)]) | st.integers(-9, 99).map(str)
TOKENS |= st.integers().map(str) | st.text(st.characters(codec="utf-8"), max_size=4)


@pytest.fixture(scope="module")
def limited_url():
    with (
        Engine(threads=1, limits=LIMITS) as engine,
        serve_in_thread(engine, Settings(access_log=False)) as url,
    ):
        yield url


@pytest.mark.parametrize(
    ("handler_type", "model"), [(UciHandler, "chess"), (UsiHandler, "shogi"), (GtpHandler, "go9")]
)
@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@seeded_settings
@given(data=st.data())
def test_a_protocol_still_responds_after_arbitrary_input(limited_url, handler_type, model, data):
    output_lines = queue.SimpleQueue()
    with closing(Player(handler_type.GAME, limited_url)) as player:
        handler = handler_type(player, model, output_lines.put)
        commands = st.sampled_from(
            COMMANDS if handler_type is GtpHandler else ["go", "position", "setoption name", ""]
        )
        for command, tokens in data.draw(
            st.lists(st.tuples(commands, st.lists(TOKENS, max_size=5)), max_size=6)
        ):
            handler.handle_line(" ".join([command, *tokens]))
        handler.stop_search()
        while not output_lines.empty():
            output_lines.get()
        handler.handle_line(
            "protocol_version" if handler_type is GtpHandler else handler_type.PROTOCOL
        )
        assert output_lines.get_nowait().startswith(("= 2", "id name"))


@pytest.fixture(scope="module")
def openapi_schema(limited_url):
    return schemathesis.openapi.from_url(f"{limited_url}/openapi.json")


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@settings(seeded_settings, max_examples=2 * EXAMPLE_COUNT)
@given(data=st.data())
def test_the_server_conforms_to_its_openapi_schema(openapi_schema, mode, data):
    operations = [result.ok() for result in openapi_schema.get_all_operations()]
    if mode == schemathesis.GenerationMode.NEGATIVE:
        operations = [operation for operation in operations if operation.body]
    case = data.draw(data.draw(st.sampled_from(operations)).as_strategy(generation_mode=mode))
    # With a random model name, nearly every request would fail with 404.
    for body in case.body if isinstance(case.body, list) else [case.body]:
        if isinstance(body, dict) and isinstance(body.get("model"), str) and case.path != "/watch":
            names = [*VALID_STATES, body["model"]]
            body["model"] = names[len(repr(body)) % len(names)]
    checks = status_code_conformance, content_type_conformance, response_schema_conformance
    case.call_and_validate(checks=(not_a_server_error, *checks))
