"""Levels and tree reuse, through UCI, USI and GTP."""

from contextlib import closing

import pytest

from clients.gtp import GtpHandler
from clients.protocols.player import Player
from clients.uci import LEVEL_BY_ELO, UciHandler
from clients.usi import UsiHandler
from engine.search import reuse
from engine.search.levels import compute_level_settings
from tests.helpers.protocols import GtpClient, UciClient, get_field
from tests.helpers.waiting import wait_until


@pytest.fixture(autouse=True)
def inherit_small_subtrees(monkeypatch):
    """How much of a tree lies below its best line depends on the weights."""
    monkeypatch.setattr(reuse, "MIN_VISIT_FRACTION", 0)


def count_inherited_visits(reply):
    return sum(candidate.visits for candidate in reply.candidates) - reply.simulations


def wait_for_simulations(search, count=150):
    wait_until(lambda: search.last_reply and search.last_reply.simulations > count)
    return search.last_reply


@pytest.mark.parametrize(("handler_type", "model"), [(UciHandler, "chess"), (UsiHandler, "shogi")])
@pytest.mark.parametrize("dynamics", ["learned", "rules"])
def test_only_a_timed_search_inherits_the_tree_of_a_ponder_hit(handler_type, model, dynamics):
    with closing(UciClient(None, handler_type, model)) as client:
        client.send_commands(f"setoption name Dynamics value {dynamics}")
        client.run_search("go nodes 30")
        expected = client.handler.search.last_reply.candidates
        client.send_commands("go ponder movetime 1")
        line = wait_for_simulations(client.handler.search).candidates[0].pv[:2]
        client.run_search("ponderhit")
        client.run_search(f"position startpos moves {' '.join(line)}", "go movetime 30")
        assert count_inherited_visits(client.handler.search.last_reply) > 0

        client.run_search("position startpos", "go movetime 30")
        client.run_search("go nodes 30")
        assert client.handler.search.last_reply.candidates == expected


def test_gtp_inherits_the_tree_after_a_move():
    with closing(GtpClient()) as client:
        client.send_commands("lz-analyze b")
        move = wait_for_simulations(client.handler.analysis).move
        for command in (f"play b {move}", "lz-analyze w"):
            client.handler.handle_line(command)
        assert count_inherited_visits(wait_for_simulations(client.handler.analysis, 0)) > 0


@pytest.mark.parametrize(("handler_type", "model"), [(UciHandler, "chess"), (UsiHandler, "shogi")])
def test_the_level_option_limits_the_search_and_overrides_the_temperature(url, handler_type, model):
    with closing(UciClient(url, handler_type, model)) as client:
        options = "setoption name Level value 4", "setoption name Temperature value 50"
        _, info = client.run_search(*options, "go movetime 600000")
    assert int(get_field(info, "nodes")) == round(compute_level_settings(4, 218).max_simulations)


def test_uci_elo_selects_a_level_only_with_uci_limit_strength(url):
    (low_elo, low_level), (high_elo, high_level), *_ = LEVEL_BY_ELO.items()
    with closing(UciClient(url)) as client:
        client.send_commands(f"setoption name UCI_Elo value {(low_elo + high_elo) // 2}")
        assert client.handler.get_level() is None
        client.send_commands("setoption name UCI_LimitStrength value true")
        assert client.handler.get_level() == pytest.approx((low_level + high_level) / 2)
        assert int(get_field(client.run_search("go movetime 600000")[1], "nodes")) < 100


def test_the_command_line_level_applies_to_gtp_moves(url):
    lines = []
    with closing(Player("go", url, level=1)) as player:
        GtpHandler(player, "go9", lines.append).handle_line("lz-genmove_analyze b")
    tokens = lines[-2].split()
    visits = [int(tokens[index + 1]) for index, token in enumerate(tokens) if token == "visits"]
    assert sum(visits) == round(compute_level_settings(1, 82).max_simulations)
