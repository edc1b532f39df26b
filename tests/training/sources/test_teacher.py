from contextlib import closing

import numpy as np
import pytest

from engine.dynamics import LearnedDynamics
from engine.games import make_game
from engine.games.chess import Chess
from engine.model import Model
from training.actors.actor import Actor, ActorConfig
from training.config import TeacherSettings, make_preset, read_preset
from training.external.engine_process import find_program
from training.replay.trajectory import ONGOING, TRUNCATED
from training.sources import chess_teacher
from training.sources.teacher import make_teacher

CHESS = Chess()
SHOGI = make_game("shogi")


def test_the_teacher_labels_for_the_side_to_move(stockfish):
    teacher = make_teacher(CHESS, TeacherSettings(engine=stockfish), np.random.default_rng(0))
    with closing(teacher.program):
        position = CHESS.read({"fen": "r3k3/8/8/8/8/8/5PPP/6K1 b - - 0 1"})
        label = teacher.label_position(position)
        assert position.spell(label.actions[0]) == "a8a1"
        assert sum(label.weights) == pytest.approx(label.weights[0])
        assert label.targets[0] > 0.95
        losing_position = CHESS.read({"fen": "r3k3/8/8/8/8/8/5PPP/6K1 w"})
        assert teacher.label_position(losing_position).targets[0] < -0.3


def test_a_usi_teacher_labels_shogi_for_the_side_to_move():
    if not find_program("fairy-stockfish"):
        pytest.skip("Fairy-Stockfish is not installed")
    with closing(Actor(ActorConfig(make_preset(read_preset("shogi")), {}, [0])).source) as source:
        position = SHOGI.read({"sfen": "4k4/9/9/9/9/9/4p4/9/4K4 w g"})
        label = source.teacher.label_position(position)
        assert (position.spell(label.actions[0]), label.targets[0] > 0.95) == ("G*5h", True)
        assert sum(map(len, source.generate_experience(Model.load("shogi"), 20).trajectories)) >= 20


@pytest.mark.parametrize(
    ("fen", "value_sign"),
    [
        ("8/8/8/4k3/8/8/8/R3K3 w", 1),
        ("8/8/8/4k3/8/8/8/R3K3 b", -1),
        ("8/8/8/4k3/8/8/8/1NN1K3 w", 1),
        ("8/8/8/4k3/8/8/P7/K7 b", -1),
    ],
)
def test_a_bare_king_gets_no_chance_to_win(stockfish, fen, value_sign):
    teacher = make_teacher(CHESS, TeacherSettings(engine=stockfish), np.random.default_rng(0))
    with closing(teacher.program):
        value, draw = teacher.label_position(CHESS.read({"fen": fen})).targets
    assert value_sign * value >= 0
    assert draw == pytest.approx(1 - abs(value))


def test_a_solved_endgame_is_labelled_by_its_distance_to_mate(stockfish, monkeypatch):
    # The rook's table stands in for the larger ones, which take seconds to solve.
    monkeypatch.setattr(chess_teacher, "SOLVED_ENDGAMES", ["R"])
    teacher = make_teacher(CHESS, TeacherSettings(engine=stockfish), np.random.default_rng(0))
    with closing(teacher.program):
        position = CHESS.read({"fen": "7K/8/5k2/8/8/8/8/r7 b"})
        label = teacher.label_position(position)
        defender_label = teacher.label_position(position.after("Kg6"))
    best_actions = [
        action for action, weight in zip(label.actions, label.weights, strict=True) if weight == 1
    ]
    assert sorted(position.spell_actions(best_actions)) == ["f6f7", "f6g6"]
    assert label.targets[0] == 1 - 2 * chess_teacher.VALUE_PER_MOVE
    assert defender_label.targets[0] == -1 + chess_teacher.VALUE_PER_MOVE


def test_a_teacher_game_replays_to_its_stored_observations(stockfish):
    settings = TeacherSettings(engine=stockfish, nodes=50, endings=0, plies=12)
    teacher = make_teacher(CHESS, settings, np.random.default_rng(0))
    position = CHESS.read({"moves": "e4 a6 e5 d5"})
    student = LearnedDynamics(Model.load("chess")).evaluate_positions
    with closing(teacher.program):
        steps = teacher.play_game(student, [position])
    assert steps["end"].tolist() == [ONGOING] * 12 + [TRUNCATED]
    assert steps["stops_return"].all()
    assert steps["policy"].sum(1) == pytest.approx(1, abs=0.01)
    for step in steps[:-1]:
        assert position.is_legal(step["action"])
        assert (position.observation() == step["observation"]).all()
        position = position.play(step["action"])
    assert (position.observation() == steps[-1]["observation"]).all()
