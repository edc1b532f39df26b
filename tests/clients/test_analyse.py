import io
import re
import subprocess
import sys

import chess.pgn
import pytest

from clients import analyse
from training.external.engine_process import find_program

GAMES = """[Event "A \\"café\\""]
[Result "1-0"]

{Before it all} 1. e4 {a comment
on two lines [%clk 0:01:00] [%eval 9.9]} e5 $1 2. Qh5!? (2. Nf3 {quiet} Nc6) Nc6 ; to the end
3. Bc4 Nf6 4. Qxf7# 1-0

[Variant "Atomic"]

1. e4 {boom} d5 *
"""


@pytest.fixture
def run_analyse(monkeypatch):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["analyse", *map(str, arguments), "--simulations", "64"])
        analyse.main()

    return run_command


@pytest.mark.parametrize("over_http", [False, True])
def test_games_are_preserved_and_annotated_with_evaluations_and_variations(
    tmp_path, run_analyse, capsys, url, over_http
):
    path = tmp_path / "games.pgn"
    path.write_bytes(GAMES.replace("\n", "\r\n").encode("latin-1"))
    run_analyse(path, "--out", path, *["--url", url] * over_http)
    text = path.read_text("latin-1")
    assert "Game 2 is copied unchanged" in capsys.readouterr().err
    assert text.startswith(GAMES[:35])
    assert text.endswith('[Variant "Atomic"]\n\n1. e4 {boom} d5 *\n')
    assert "; to the end\n" in text

    game = chess.pgn.read_game(io.StringIO(text))
    e4, e5, queen, _, _, blunder, mate = game.mainline()
    assert game.errors == []
    assert game.comments == ["Before it all"]
    assert mate.board().is_checkmate()
    assert (e4.clock(), e4.eval().white().score()) == (60, 990)
    assert abs(e5.eval().white().score()) < 150
    assert "a comment\non two lines" in e4.comments[0]
    assert (e5.nags, queen.nags) == ({1}, {chess.pgn.NAG_SPECULATIVE_MOVE})
    assert e5.variations[-1].comments == ["quiet"]
    assert (blunder.nags, blunder.eval().white().mate()) == ({chess.pgn.NAG_BLUNDER}, 1)
    assert f"{blunder.parent.variations[1].san()} was best" in blunder.comments[-1]

    run_analyse(path, "--out", tmp_path / "again.pgn")
    assert (tmp_path / "again.pgn").read_bytes() == path.read_bytes()


def test_pgn_extract_accepts_the_output(tmp_path, run_analyse):
    program = find_program("pgn-extract") or pytest.skip("pgn-extract is not installed")
    (tmp_path / "in.pgn").write_text(GAMES.split("\n\n[V")[0].replace("; to the end", ""))
    run_analyse(tmp_path / "in.pgn", "--out", tmp_path / "out.pgn")
    result = subprocess.run([program, "-s", tmp_path / "out.pgn"], capture_output=True)
    assert (result.stderr, b"Blunder" in result.stdout) == (b"", True)


def test_an_input_without_games_leaves_the_output_unchanged(tmp_path, run_analyse):
    (tmp_path / "in.pgn").write_text("not PGN")
    (tmp_path / "out.pgn").write_text("1. e4 { [%muzero] }")
    with pytest.raises(SystemExit, match="contains no game"):
        run_analyse(tmp_path / "in.pgn", "--out", tmp_path / "out.pgn")
    assert [path.read_text() for path in sorted(tmp_path.iterdir())] == [
        "not PGN",
        "1. e4 { [%muzero] }",
    ]


USER_TEXT = """\ufeff% exported by hand
[Event "One"]

1.e4 e6 {Mistake. c5 was best.} 2.e5 {[%eval 0.35,20]} d5 3.exd6 e.p. Qg5
% check this line
4.Bc4 $146 Qxg2 ; why?
5.Qg4 *

{About game two}
[Event "Two"]

1. d4 d5 2. -- Nf6 *
"""


def test_annotating_in_place_only_inserts_text(tmp_path, run_analyse):
    path = tmp_path / "games.pgn"
    path.write_text(USER_TEXT, encoding="utf-8")
    path.chmod(0o600)
    link = tmp_path / "link.pgn"
    link.symlink_to(path)
    run_analyse(link, "--out", link)
    text = path.read_text("utf-8")
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    inserted = r" \$[246]\b| \{[^}]*\[%muzero[^}]*\}( \([^)]*\))?"
    assert re.sub(inserted, "", text).split() == USER_TEXT.split()
    assert "\n% check this line\n" in text
    assert "3.exd6 e.p. " in text
    assert text.count("[%muzero") == 9 + 2, "game two is annotated up to its null move"
    run_analyse(link, "--out", link)
    assert path.read_text("utf-8") == text


def test_a_second_run_replaces_its_annotations_and_keeps_edits_to_them(tmp_path, run_analyse):
    path = tmp_path / "games.pgn"
    path.write_text("1. e4 e5 2. Qh5 Nc6 3. Bc4 Nf6 4. Qxf7# 1-0\n")
    run_analyse(path, "--out", path)
    text = path.read_text()
    path.write_text(re.sub(r"%eval \S+\]", "%eval 77.00]", text))
    run_analyse(path, "--out", path)
    assert path.read_text() == text
    path.write_text(text.replace(")", " {my note})").replace("{ ", "{ Good. ", 1))
    run_analyse(path, "--out", path)
    assert path.read_text().count("{my note})") == path.read_text().count(")") == text.count(")")
    assert "{ Good. [%eval" in path.read_text()


def test_another_file_of_the_user_is_not_replaced(tmp_path, run_analyse):
    (tmp_path / "in.pgn").write_text("1. e4 *")
    (tmp_path / "out.pgn").write_text("1. d4 *")
    with pytest.raises(SystemExit, match=r"out\.pgn exists and is not an output"):
        run_analyse(tmp_path / "in.pgn", "--out", tmp_path / "out.pgn")
    assert (tmp_path / "out.pgn").read_text() == "1. d4 *"


def test_an_input_that_was_edited_during_the_analysis_is_not_replaced(
    tmp_path, run_analyse, monkeypatch
):
    path = tmp_path / "games.pgn"
    path.write_text("1. e4 *")
    monkeypatch.setattr(analyse, "check_game", lambda *_: path.write_text("1. e4 e5 *"))
    with pytest.raises(SystemExit, match="changed during the analysis"):
        run_analyse(path, "--out", path)
    assert path.read_text() == "1. e4 e5 *"
