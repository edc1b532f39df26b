import re
import sys

import chess.pgn
import pytest

from training import evaluate
from training.evaluation.suites import read_epd_suite, read_puzzles, read_solved_positions

SOLVED = """moves,score_1,score_2,score_3,score_4,score_5,score_6,score_7
121212,18,-3,-18,-18,-18,-18,-18
444444,1,2,1,,1,2,1
12121,0,-18,-18,-18,-18,-18,-18
"""
MATE_IN_ONE = "6k1/5ppp/8/8/8/8/8/R3K3 w - -"


@pytest.fixture
def run_evaluate(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["evaluate", *map(str, arguments), "--threads", "1"])
        evaluate.main()
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    "text",
    [
        SOLVED,
        "\ufeff" + SOLVED.upper().replace("\n", "\r\n"),
        "Title\n\n" + SOLVED.replace(",", "; ") + ";;\n",
        SOLVED.replace("121212,", "1.212120E+05,").replace("12121,", "12121.0,"),
    ],
    ids=["clean", "windows", "spreadsheet", "moves as numbers"],
)
def test_solved_positions_count_only_if_some_move_changes_the_result(tmp_path, run_evaluate, text):
    (tmp_path / "solved.csv").write_bytes(text.encode())
    problems = read_solved_positions(tmp_path / "solved.csv")
    assert [task.correct_moves for (task,) in problems] == [{"1"}, {"1"}]
    assert run_evaluate("solved", "connect4", tmp_path / "solved.csv").startswith(
        "solved 2 of 2, 100.0%"
    )


@pytest.mark.parametrize(
    "row",
    [
        "4,1,1",
        "4,1,1,1,nan,1,1,-1",
        "48,1,1,1,1,1,1,-1",
        "1.23E+04,1,1,1,1,1,1,-1",
        '4,"1,1',
        "4," + "x" * 200_000,
    ],
    ids=lambda row: row[:20],
)
def test_an_invalid_row_is_skipped_and_reported_with_its_line_number(tmp_path, capsys, row):
    (tmp_path / "solved.csv").write_text(f"{SOLVED}{row}\n{SOLVED.splitlines()[1]}")
    assert len(list(read_solved_positions(tmp_path / "solved.csv"))) == 3
    (message,) = capsys.readouterr().err.splitlines()
    assert "solved.csv, line 5: " in message


def test_a_quoted_cell_may_hold_delimiters_and_line_breaks(tmp_path, capsys):
    row = f'"a;\nb";{MATE_IN_ONE} 0 1;a1a2 g8h8\n'
    (tmp_path / "puzzles.csv").write_text(f"Name, long;FEN;Moves\n{row}x;y;z\n{row}")
    assert len(list(read_puzzles(tmp_path / "puzzles.csv"))) == 2
    assert "line 4: " in capsys.readouterr().err


def test_any_mate_solves_a_puzzle(tmp_path, run_evaluate):
    path = tmp_path / "puzzles.csv"
    path.write_text("FEN,Moves\n7k/5ppp/8/8/8/8/8/RR2K3 b - - 0 1,h8g8 a1a8\n")
    assert [task.correct_moves for (task,) in read_puzzles(path)] == [{"a1a8", "b1b8"}]
    assert run_evaluate("puzzles", "chess", path).startswith("solved 1 of 1")


def test_epd_has_best_moves_and_moves_to_avoid(tmp_path):
    (tmp_path / "suite.epd").write_text(
        '6k1/5ppp/8/8/8/8/8/R3K3 w - - id "a; bm Kd1"; bm Ra8#;\n\n'
        "k7/8/8/8/8/8/7P/7K w - - 0 1 am h3 h4;"
    )
    correct = [task.correct_moves for (task,) in read_epd_suite(tmp_path / "suite.epd")]
    assert correct == [{"a1a8"}, {"h1g1", "h1g2"}]


@pytest.mark.parametrize(
    ("line", "expected_fields"),
    [
        (f"{MATE_IN_ONE} hmvc 99; fmvn 90; bm Ra8#;", "- - 99 90"),
        (f"{MATE_IN_ONE} 7 12 bm Ra8#;", "- - 7 12"),
        (f"{MATE_IN_ONE} bm Ra8# dm 1", "- - 0 1"),
        (f'{MATE_IN_ONE} id "a" bm Ra8# c1 "b \\"am Ra8\\" c"', "- - 0 1"),
        (f'{MATE_IN_ONE} bm Ra8#; id "a"\0', "- - 0 1"),
        (MATE_IN_ONE.replace("- -", "KQ - bm Ra8#;"), "Q - 0 1"),
    ],
)
def test_epd_as_published_suites_write_it(tmp_path, line, expected_fields):
    (tmp_path / "suite.epd").write_text(line + "\n")
    ((task,),) = read_epd_suite(tmp_path / "suite.epd")
    assert task.state["fen"].partition(" w ")[2] == expected_fields
    assert task.correct_moves == {"a1a8"}


def test_an_invalid_epd_line_is_skipped_and_reported(tmp_path, run_evaluate, capsys):
    path = tmp_path / "suite.epd"
    path.write_text(f"A title\n{MATE_IN_ONE} bm Qh5;\n{MATE_IN_ONE} bm Ra8;\n")
    assert len(list(read_epd_suite(path))) == 1
    assert re.findall(r"line (\d+)", capsys.readouterr().err) == ["1", "2"]
    path.write_text("A title")
    with pytest.raises(SystemExit, match="holds no problems"):
        run_evaluate("epd", "chess", path)


def test_the_bundled_models_play_well(run_evaluate):
    assert "mean return 500.0 over 2" in run_evaluate("episodes", "cartpole", "--episodes", 2)
    assert run_evaluate("match", "connect4", "cautious", "--games", 10).startswith("+10 =0 -0")
    assert run_evaluate("match", "chess", "random", "--games", 4, "--simulations", 16).startswith(
        "+4 =0"
    )


@pytest.mark.parametrize("simulations", [0, 2])
def test_an_opposing_model_has_the_same_budget_by_default(run_evaluate, simulations):
    match = "match", "connect4", "connect4", "--games", 20, "--simulations", simulations
    assert "score 50.0%" in run_evaluate(*match, "--parallel", 1)
    assert "Elo -" in run_evaluate(*match, "--opponent-simulations", 32)


def test_a_match_against_a_uci_program_is_saved_as_pgn(tmp_path, run_evaluate, stockfish):
    (tmp_path / "openings.epd").write_text(
        "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1"
    )
    flags = ["--games", 2, "--simulations", 0, "--go", "depth 9", "--pgn", tmp_path / "games.pgn"]
    output = run_evaluate(
        "match", "chess", f"uci:{stockfish}", *flags, "--openings", tmp_path / "openings.epd"
    )
    assert output.startswith("+0 =0 -2")
    with (tmp_path / "games.pgn").open() as file:
        games = [chess.pgn.read_game(file) for _ in range(2)]
    assert [game.headers["Result"] for game in games] == ["1-0", "0-1"]
    assert (games[0].headers["Black"], games[1].headers["White"]) == ("chess", "chess")
    assert all(game.end().board().is_checkmate() for game in games)


def test_a_suite_of_another_game_is_rejected(tmp_path, run_evaluate):
    with pytest.raises(SystemExit, match="puzzles is for chess"):
        run_evaluate("puzzles", "connect4", tmp_path / "puzzles.csv")


@pytest.mark.parametrize(("model", "max_error"), [("connect4", 0.1), ("cartpole", 10)])
def test_fidelity_is_reported_by_depth(run_evaluate, model, max_error):
    rows = run_evaluate("fidelity", model, "--positions", 12).splitlines()[2:]
    depth, lines, legal, value_error, _ = rows[0].strip("|").split("|")
    assert (int(depth), 8 <= int(lines) <= 12, legal.strip()) == (1, True, "100.0%")
    assert 0 < float(value_error) < max_error
    assert len(rows) > 3


def test_gain_compares_each_search_with_the_policy_on_the_same_seeds(run_evaluate):
    flags = "cartpole", "--episodes", 10, "--set", "env_kwargs.max_episode_steps=5"
    assert run_evaluate("gain", *flags, "--searches", "lookahead:6", "puct:4").splitlines()[2:] == [
        "| policy only | 5.0 (5.0 to 5.0) | |",
        "| lookahead:6 | 5.0 (5.0 to 5.0) | +0.0 (+0.0 to +0.0) |",
        "| puct:4 | 5.0 (5.0 to 5.0) | +0.0 (+0.0 to +0.0) |",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--episodes", 9), "at least 10, got 9"), (("--searches", "puct"), "ALGORITHM:SIMULATIONS")],
)
def test_gain_refuses_bad_flags(run_evaluate, capsys, flags, message):
    with pytest.raises(SystemExit):
        run_evaluate("gain", "cartpole", *flags)
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_advantages_are_reported_by_depth_and_by_search_for_atari_only(run_evaluate):
    output = run_evaluate("advantages", "breakout", "--positions", 10, "--algorithm", "lookahead")
    names = [line.split("|")[1].strip() for line in output.splitlines() if line.startswith("| ")]
    assert names == ["Depth", "1", "2", "4", "8", "Search", "lookahead"]
    with pytest.raises(SystemExit, match="advantages is for atari"):
        run_evaluate("advantages", "cartpole")
