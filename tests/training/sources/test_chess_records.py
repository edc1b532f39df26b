import gzip
from contextlib import closing

import chess
import numpy as np
import pytest

from engine import SetupError
from engine.games.chess import Chess
from engine.games.formats.pgn import read_games
from engine.games.scores import value_to_centipawns
from engine.model import Model
from training.actors.actor import Actor, ActorConfig
from training.config import (
    make_preset,
    read_preset,
)
from training.replay.targets import compute_value_targets
from training.replay.trajectory import (
    TERMINATED,
    TRUNCATED,
)
from training.sources.records.chess import import_game
from training.sources.records.stream import RecordStream

CHESS = Chess()
GAMES = """[Event "Café"]
[Result "0-1"]

1. f3 e5 2. g4 Qh4# 0-1

[Variant "Atomic"]

1. e4 *

[Event "no moves"]

[Event "illegal"]

1. e4 e4 *

[Event "null"]
[Result "1-0"]

1. d4 { [%eval 0.3] } d5 Z0 2... e6 1-0
"""


def read_targets(text):
    (game,) = read_games(text.splitlines())
    return compute_value_targets(import_game(CHESS, game).trajectory, -1, None, 1.0)


def test_a_game_without_evals_is_valued_by_its_result():
    mate, resigned, drawn = map(
        read_targets, ["1. f3 e5 2. g4 Qh4#", "1. e4 e5 1-0", "1. e4 1/2-1/2"]
    )
    assert (mate["value"].tolist(), mate["end"][-1]) == ([-1, 1, -1, 1, -1], TERMINATED)
    assert (resigned["value"].tolist(), resigned["end"][-1]) == ([1, -1, 1], TRUNCATED)
    assert drawn["draw"].tolist() == [1, 1]
    assert np.isnan(read_targets("1. e4 e5 *")["value"]).all()


def test_evals_are_for_white_after_their_move_and_mistakes_are_not_policy_targets():
    steps = read_targets(
        "1. e4 {[%eval 0.3]} f6 {[%eval\n1.5,20]} 2. d4 {[%eval 0.0,1]} g5 {[%eval #1]} 0-1"
    )
    assert [value_to_centipawns(value, 450) for value in steps["value"][:3]] == [30, -30, 150]
    assert steps["value"][3] == -steps["value"][4] < -0.95
    assert steps["policy"].sum(1).tolist() == [1, 0, 1, 1, 0]
    assert CHESS.action_names[steps["action"][1]] == "f2f3"  # f6, as Black sees it


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.pgn", GAMES.encode()),
        ("latin.pgn", GAMES.encode("latin-1")),
        ("windows.PGN", GAMES.replace("\n", "\r\n").encode("utf-8-sig")),
        ("dos.pgn", GAMES.encode() + b"\0\0\x1a"),
        ("packed.pgn.gz", gzip.compress(GAMES.encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_games_are_skipped_once_with_their_cause(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    stream = RecordStream(CHESS, tmp_path / name, 1.0, np.random.default_rng(0))
    skip_reasons = []
    assert [len(stream.read_record(skip_reasons).trajectory) for _ in range(4)] == [5, 3, 5, 3]
    causes = ["'Atomic' is not standard", "no moves", "'e4' is not a legal move"]
    assert all(cause in str(text) for cause, text in zip(causes, skip_reasons, strict=True))
    assert [reason.game_number for reason in skip_reasons] == [2, 3, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear sir", "not a legal move"),
        (gzip.compress(GAMES.encode())[:60], "cannot read"),
        (GAMES.encode("utf-16"), "UTF-16"),
    ],
    ids=["empty", "prose", "truncated", "utf-16"],
)
def test_a_file_without_a_usable_game_is_an_error(tmp_path, content, cause):
    (tmp_path / "games").write_bytes(content)
    settings = {"teacher": None, "records": {"files": [str(tmp_path / "games")]}}
    config = ActorConfig(make_preset(read_preset("chess") | settings), {}, [1])
    with pytest.raises(SetupError, match=cause):
        Actor(config).source.generate_experience(None, 9)


def test_a_puzzle_starts_after_the_opponents_blunder(tmp_path):
    rows = f"PuzzleId,FEN,Moves\nx,{chess.STARTING_FEN},e2e4 e7e5 g1f3\n"
    (tmp_path / "puzzles.csv").write_text(rows)
    stream = RecordStream(CHESS, tmp_path / "puzzles.csv", 1.0, np.random.default_rng(0))
    steps = stream.read_record([]).trajectory
    assert steps["observation"][0].tolist() == CHESS.read({"moves": "e4"}).observation().tolist()
    assert len(steps) == 3


def test_records_with_a_teacher_resume_exactly(tmp_path, stockfish):
    (tmp_path / "games.pgn").write_text(GAMES, encoding="utf-8")
    settings = read_preset("chess") | {"records": {"files": [str(tmp_path / "games.pgn")]}}
    preset = make_preset(settings, ["teacher.nodes=100"])
    model = Model.load("chess")
    first, second = (Actor(ActorConfig(preset, {}, [seed])) for seed in (1, 2))
    with closing(first.source), closing(second.source):
        first.source.generate_experience(model, 50)
        second.restore_state(first.get_state())
        played = [
            [steps.tobytes() for steps in actor.source.generate_experience(model, 80).trajectories]
            for actor in (first, second)
        ]
    assert played[0] == played[1]
    assert str(tmp_path) not in str(preset.dump_public_settings())
