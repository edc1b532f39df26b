"""The differences of USI from UCI."""

import sys
from contextlib import closing

import pytest

from clients.protocols.go_params import GoParams
from clients.usi import UsiHandler
from engine.games import make_game
from tests.helpers.protocols import UciClient, get_field
from training.external.engine_process import UciProgram


@pytest.fixture(params=["embedded", "bridge"])
def client(request, url):
    with closing(
        UciClient(url if request.param == "bridge" else None, UsiHandler, "shogi")
    ) as client:
        yield client


def test_option_names_have_no_spaces_and_options_take_effect(client):
    lines = client.send_commands("usi", until="usiok")
    names = [line.split(" type ")[0][12:] for line in lines if line.startswith("option")]
    assert {"USI_Hash", "USI_Ponder"} <= set(names)
    assert not any(" " in name for name in names)
    _, info = client.run_search(
        "setoption name MaxSimulations value 7", "usinewgame", "go byoyomi 60000"
    )
    assert get_field(info, "nodes") == "7"


def test_mate_resignation_and_win_declaration(client):
    position = "position sfen 4k4/9/9/9/9/9/4p4/9/4K4 w g 1"
    move, info = client.run_search(position, "go btime 0 wtime 0 byoyomi 1000")
    assert (move, get_field(info, "mate")) == ("G*5h", "1")
    assert client.run_search(position + " moves G*5h", "go")[0] == "resign"
    entering_king = "position sfen GGGG1SSSS/+R+B2K2+B+R/9/9/9/9/9/9/4k4 b 4N 1"
    assert client.run_search(entering_king, "go nodes 1")[0] == "win"


def test_score_mate_counts_plies(client):
    position = "position sfen 7k1/9/6P1P/9/9/9/9/9/K8 b GS 1"
    move, info = client.run_search(position, "go nodes 50")
    assert get_field(info, "mate") == "3"
    _, info = client.run_search(f"{position} moves {move}", "go nodes 50")
    assert get_field(info, "mate") == "-2"


@pytest.mark.parametrize(
    ("sfen", "limit", "expected"),
    [
        ("7k1/9/6P1P/9/9/9/9/9/K8 b GS 1", "60000", "G*3b 2a1a S*1b"),
        ("7k1/9/6P1P/9/9/9/9/9/9 b GS 1", "infinite", "G*3b 2a1a S*1b"),  # no attacking king
        ("kn7/9/1G7/9/9/9/9/9/9 b P 1", "infinite", "nomate"),  # a pawn drop may not mate
        ("7k1/9/6P1P/9/9/9/9/9/K8 b GS 1", "0", "timeout"),
    ],
)
def test_go_mate_is_answered_by_checkmate(url, sfen, limit, expected):
    with closing(UciClient(url, UsiHandler, "shogi")) as client:
        commands = f"position sfen {sfen}", f"go mate {limit}"
        assert client.send_commands(*commands, until="checkmate") == [f"checkmate {expected}"]


def test_stop_ends_go_mate(url):
    with closing(UciClient(url, UsiHandler, "shogi")) as client:
        commands = "position sfen 9/9/9/9/4k4/9/9/9/9 b 2R2B 1", "go mate infinite", "stop"
        assert client.send_commands(*commands, until="checkmate") == ["checkmate timeout"]
    client.send_commands("position startpos moves 7g7f", "go ponder btime 0 wtime 0 byoyomi 1000")
    assert client.run_search("gameover lose")[0]


def test_btime_is_the_first_players_time(client):
    client.send_commands("position startpos")
    limits = client.handler.compute_time_limits(GoParams(btime=250_000, wtime=0), move_count=30)
    assert limits.budget_ms > 9000


def test_the_increment_is_available_for_this_move(client):
    _, info = client.run_search(
        "setoption name MaxSimulations value 20", "go btime 0 wtime 0 binc 10000 winc 10000"
    )
    assert get_field(info, "nodes") == "20"
    limits = client.handler.compute_time_limits(GoParams(btime=0, binc=10_000), move_count=30)
    assert 7000 < limits.budget_ms < limits.timeout_ms < limits.max_wait_ms < 10_000


def test_the_command_implements_usi():
    with closing(UciProgram(f"'{sys.executable}' -m clients.usi", {"USI_Hash": 16}, "usi")) as usi:
        move = usi.find_best_move({"moves": ["7g7f"]}, "nodes 8")
    assert make_game("shogi").read({"moves": ["7g7f", move]}).first_player
