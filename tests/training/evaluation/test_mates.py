import chess
import pytest

from training import evaluate
from training.evaluation import mates

MATE_IN_TWO = "k7/8/2K5/8/8/8/8/7R w - - {} 90"


@pytest.mark.parametrize(
    ("clock", "moves", "move", "mate", "expected"),
    [
        (0, [], "c6b6", 2, True),
        (0, [], "c6b6", 1, False),
        (0, [], "c6d6", 2, False),
        (98, [], "c6b6", 2, False),
        (0, ["Kb6"], "a8b8", -1, True),
        (0, ["Kd6"], "a8b8", -1, False),
    ],
)
def test_only_true_claims_are_confirmed(clock, moves, move, mate, expected):
    state = {"fen": MATE_IN_TWO.format(clock), "moves": moves}
    assert mates.confirm_mate(state, move, mate) == expected


def test_a_wrong_suggestion_confirms_nothing(monkeypatch):
    monkeypatch.setattr(mates, "suggest_move", lambda *_: chess.Move.from_uci("h1h7"))
    assert not mates.confirm_mate({"fen": MATE_IN_TWO.format(0), "moves": []}, "c6b6", 2)


def test_puzzles_report_mates_by_theme(tmp_path, monkeypatch, capsys):
    path = tmp_path / "puzzles.csv"
    row = "r5k1/5ppp/8/8/8/8/4RPPP/4R1K1 b - - 0 1,a8b8 e2e8 b8e8 e1e8,mate mateIn2 short"
    path.write_text(f"FEN,Moves,Themes\n{row}\n")
    arguments = ["puzzles", "chess", str(path), "--mates", "--simulations", "50"]
    monkeypatch.setattr("sys.argv", ["evaluate", *arguments])
    evaluate.main()
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(",")[0] for line in lines] == [
        "solved 1 of 1",
        "mate: mate is right in 1 of 1",
        "mateIn2: mate is right in 1 of 1",
        "python-chess confirms 2 of 2 claimed mates",
    ]
