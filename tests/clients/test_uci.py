"""UCI, as commands and their expected output."""

import subprocess
import sys
from contextlib import closing

import chess
import chess.engine
import pytest

from engine import Engine
from tests.helpers.protocols import UciClient, get_field
from tests.helpers.servers import serve_in_thread
from tests.helpers.waiting import wait_until

COMMAND = [sys.executable, "-m", "clients.uci"]


@pytest.fixture(params=["embedded", "bridge"])
def client(request, url):
    with closing(UciClient(url if request.param == "bridge" else None)) as client:
        yield client


def test_nodes_depth_and_max_simulations_limit_the_search(client):
    assert get_field(client.run_search("go nodes 37")[1], "nodes") == "37"
    info = client.run_search("go depth 5")[1]
    assert (get_field(info, "depth"), get_field(info, "nodes")) == ("5", "32")
    info = client.run_search(
        "setoption name max  simulations value 9", "go wtime 900000 btime 900000"
    )[1]
    assert get_field(info, "nodes") == "9"


def test_scores_are_for_the_side_to_move(client):
    for fen, mate in [("6k1/5ppp/8/8/8/8/8/R3K3 w", "a1a8"), ("r3k3/8/8/8/8/8/5PPP/6K1 b", "a8a1")]:
        move, info = client.run_search(f"position fen {fen} - - 0 1", "go")
        assert (move, get_field(info, "mate")) == (mate, "1")
    for side, sign in [("w", -1), ("b", 1)]:
        _, info = client.run_search(
            f"position fen 3qk3/pppp4/8/8/8/8/PPPP4/4K3 {side} - - 0 1", "go nodes 50"
        )
        assert sign * int(get_field(info, "cp")) > 200


@pytest.mark.parametrize("limit", ["", "nodes 0"])  # with no simulations, only the solver finds it
def test_go_mate_finds_a_quiet_queen_sacrifice(client, limit):
    position = "position fen 2rr3k/pp3pp1/1nnqbN1p/3pN3/2pP4/2P3Q1/PPB4P/R4RK1 w - - 0 1"
    move, info = client.run_search(position, f"go mate 2 {limit}")
    assert (move, get_field(info, "mate")) == ("g3g6", "2")
    _, info = client.run_search(position + " moves g3g6", "go nodes 10")
    assert get_field(info, "mate") == "-1"


def test_go_mate_without_a_mate_returns_a_move_when_exhausted_stopped_or_out_of_time(client):
    for commands in (["go mate 2 nodes 5"], ["go mate 20", "stop"], ["go mate 20 movetime 100"]):
        move, info = client.run_search(*commands)
        assert chess.Move.from_uci(move) in chess.Board().legal_moves
        assert "mate" not in info


def test_no_line_can_lose_to_a_bare_king(client):
    options = "setoption name UCI_ShowWDL value true", "setoption name MultiPV value 5"
    position = "position fen 8/8/8/4k3/8/8/8/R3K3 w - - 0 1"
    lines = client.send_commands(*options, position, "go nodes 20", until="bestmove")
    assert {line.split(" wdl ")[1].split()[2] for line in lines[:-1]} == {"0"}


def test_an_invalid_position_is_reported_and_the_previous_one_is_not_searched(client):
    lines = client.send_commands(
        "position startpos", "position startpos moves e2e4 e7e5 e1e3", "go", until="bestmove"
    )
    assert lines[0].startswith("info string error: state.moves[2]")
    assert lines[1:] == ["bestmove 0000"]
    assert client.send_commands("isready", until="readyok") == ["readyok"]


def test_only_a_position_without_legal_moves_returns_the_null_move(client):
    assert client.run_search("position startpos moves f2f3 e7e5 g2g4 d8h4", "go")[0] == "0000"
    assert client.run_search("position fen k7/8/8/8/8/8/8/7K w - - 0 1", "go")[0].startswith("h1")


def test_searchmoves_multipv_and_wdl(client):
    options = "setoption name MultiPV value 3", "setoption name UCI_ShowWDL value true"
    lines = client.send_commands(*options, "go searchmoves a2a3 h2h4 nodes 60", until="bestmove")
    first, second, best = (line.split() for line in lines[-3:])
    assert {get_field(first, "pv"), get_field(second, "pv")} == {"a2a3", "h2h4"}
    assert (get_field(first, "multipv"), get_field(first, "pv")) == ("1", best[1])
    assert sum(map(int, first[first.index("wdl") + 1 :][:3])) == 1000
    assert client.run_search("go nodes 5 searchmoves 0000")[0] != "0000"


@pytest.mark.parametrize(
    ("go_command", "end_command"),
    [("go infinite", "stop"), ("go ponder wtime 900 btime 900", "ponderhit")],
)
@pytest.mark.parametrize("position", ["startpos", "fen 6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1"])
def test_bestmove_waits_for_stop_or_ponderhit_even_with_a_mate(
    client, go_command, end_command, position
):
    client.send_commands(f"position {position}", go_command, until="info")
    assert not any("bestmove" in line for line in client.send_commands("isready", until="readyok"))
    assert not client.handler.search.has_ended
    assert client.run_search(end_command)[0] != "0000"
    assert client.send_commands("stop", "isready", until="readyok") == ["readyok"]


def test_unknown_tokens_are_skipped_and_invalid_options_are_reported(client):
    assert client.send_commands("", "xyzzy", "joho  IsReady\r\n", until="readyok") == ["readyok"]
    assert (
        "Hash must be from 1 to"
        in client.send_commands("setoption name Hash value -1", until="info")[0]
    )
    assert "no option 'Foo'" in client.send_commands("setoption name Foo value 1", until="info")[0]
    assert client.run_search("go wtime -50 btime 0 winc x")[0] != "0000"


def test_a_large_hash_allows_a_million_simulations():
    client = UciClient()
    client.send_commands("setoption name Hash value 2300", "isready", until="readyok")
    assert client.handler.player.model_info.max_simulations == 1_000_000
    client.close()


def test_an_infinite_search_stays_within_hash():
    client = UciClient()
    client.send_commands("setoption name Hash value 1", "go infinite")
    wait_until(lambda: client.handler.search.is_stream_closed)
    nodes = int(get_field(client.run_search("stop")[1], "nodes"))
    assert 2**19 < nodes * client.handler.player.model_info.node_bytes <= 2**20
    client.close()


def test_an_unreachable_server_is_reported_and_a_legal_move_is_played():
    with Engine(threads=1) as engine, serve_in_thread(engine) as url:
        client = UciClient(url)
    lines = client.send_commands(
        "position startpos moves e2e4", "go wtime 9000 btime 9000", until="bestmove"
    )
    assert "no response from the server" in lines[0]
    board = chess.Board()
    board.push_uci("e2e4")
    assert chess.Move.from_uci(lines[-1].split()[1]) in board.legal_moves


def test_python_chess_drives_it_with_lichess_bot_options_and_pondering():
    options = {"Move Overhead": 100, "Threads": 4, "Hash": 512, "SyzygyPath": "./syzygy/"}
    board = chess.Board()
    clock = chess.engine.Limit(white_clock=3, black_clock=3)
    with chess.engine.SimpleEngine.popen_uci(COMMAND, timeout=60) as program:
        program.configure(options | {"UCI_ShowWDL": True})
        for _ in range(6):
            result = program.play(board, clock, ponder=True, info=chess.engine.INFO_ALL)
            assert result.info["pv"][0] == result.move
            assert "string" not in result.info
            board.push(result.move)
            board.push(result.ponder or next(iter(board.legal_moves)))


def test_a_search_completes_after_the_end_of_input():
    script = "uci\nposition startpos\ngo nodes 200\n"
    result = subprocess.run(COMMAND, input=script, capture_output=True, text=True, timeout=120)
    *_, info, best = result.stdout.splitlines()
    assert get_field(info.split(), "nodes") == "200"
    assert best.split()[0] == "bestmove"
    assert result.returncode == 0


def test_a_byte_order_mark_on_stdin_is_ignored():
    output = subprocess.check_output(COMMAND, input="uci\r\n".encode("utf-8-sig"), timeout=120)
    assert output.startswith(b"id name")
    assert output.split()[-1] == b"uciok"


def test_the_handshake_imports_neither_numba_nor_onnx_runtime():
    script = "import sys, clients.uci; clients.uci.main(); "
    script += "print({'numba', 'onnxruntime'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script], input="uci\n", text=True)
    assert output.splitlines()[-2:] == ["uciok", "set()"]
