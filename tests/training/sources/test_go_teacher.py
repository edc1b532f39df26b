import os
import shlex
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from engine.dynamics import LearnedDynamics
from engine.errors import SetupError
from engine.model import Model
from training.actors.actor import Actor, ActorConfig
from training.config import LearnerSettings, TeacherSettings, make_preset, read_preset
from training.external.engine_process import find_program
from training.replay.buffer import ReplayBuffer
from training.replay.trajectory import TERMINATED
from training.sources.teacher import make_teacher

MODEL = Model.load("go9")
GO = MODEL.game
FAKE_KATAGO = shlex.join([sys.executable, str(Path(__file__).with_name("fake_katago.py"))])


def create_teacher(**settings):
    settings = TeacherSettings(**{"engine": FAKE_KATAGO, "endings": 0} | settings)
    return make_teacher(GO, settings, np.random.default_rng(0))


def label_state(teacher, **state):
    position = GO.read({"rules": "tromp-taylor", **state})
    teacher.program.set_position(position)
    return teacher.label_position(position)


@pytest.mark.parametrize(("moves", "lead"), [("E5", 6.5), ("E5 D4", -7.5)])
def test_labels_are_for_the_side_to_move(moves, lead):
    teacher = create_teacher()
    with closing(teacher.program):
        label = label_state(teacher, moves=moves, komi=7.5)
        successor = teacher.play_action(label.position, GO.actions["A1"])
        next_label = teacher.label_position(successor)
    assert (label.score.lead, next_label.score.lead) == (lead, -lead - 1)
    assert label.targets == pytest.approx((lead / 50, 0))
    assert label.score.ownership[GO.actions["E5"]] == (1 if label.position.first_player else -1)
    assert next_label.score.ownership[GO.actions["A1"]] == -1
    assert label.actions[np.argmax(label.weights)] == GO.actions["C7"]
    assert GO.pass_action not in next_label.actions


def test_rounded_ownership_keeps_its_mean():
    teacher = create_teacher()
    with closing(teacher.program):
        samples = [label_state(teacher).score.ownership for _ in range(30)]
    assert set(np.unique(samples)) == {-1, 0}
    assert np.mean(samples) == pytest.approx(-0.25, abs=0.03)


@pytest.mark.parametrize(("komi", "draw"), [(1, 0.683), (1.5, 0), (2, 0)])
def test_only_a_komi_with_the_boards_parity_can_draw(komi, draw):
    teacher = create_teacher()
    with closing(teacher.program):
        label = label_state(teacher, moves="E5", komi=komi)
    assert label.targets[1] == pytest.approx(draw, abs=0.001)


def test_a_finished_game_ends_with_its_exact_count():
    teacher = create_teacher(random_moves=0, model_moves=0)
    rows = [".X.XOO.O.", "XXXXOOOOO"] * 4 + ["XXXXOOOOO"]
    start = GO.read({"board": rows, "to_play": "B", "rules": "tromp-taylor"})
    with closing(teacher.program):
        teacher.last_position = start
        steps = teacher.play_game(LearnedDynamics(MODEL).evaluate_positions, [])
    assert steps["action"][:2].tolist() == [GO.pass_action] * 2
    assert steps["end"][2] == TERMINATED
    assert steps["ownership"][2].sum() == 36 - 45
    assert steps["value"][2] == np.sign(steps["lead"][2])
    assert teacher.last_position is None


def test_a_teachers_estimate_of_the_lead_gets_no_komi_shift():
    teacher = create_teacher()
    with closing(teacher.program):
        steps = teacher.play_game(LearnedDynamics(MODEL).evaluate_positions, [])
    steps["lead"] += 0.123
    replay = ReplayBuffer(GO, 100, komi_shifts=1)
    replay.add(steps)
    unrolls = replay.make_unrolls(np.arange(len(steps)), LearnerSettings(), teacher.rng)
    np.testing.assert_array_equal(unrolls.value[0], steps["value"])


def test_a_resumed_teacher_plays_the_same_games():
    preset = make_preset(read_preset("go9-teacher") | {"teacher": {"engine": FAKE_KATAGO}})
    config = ActorConfig(preset, preset.options, [0])
    with closing(Actor(config).source) as source, closing(Actor(config).source) as resumed:
        source.generate_experience(MODEL, 20)
        resumed.restore_state(source.get_state())
        expected, actual = (one.generate_experience(MODEL, 60) for one in (source, resumed))
    assert [steps.tobytes() for steps in actual.trajectories] == [
        steps.tobytes() for steps in expected.trajectories
    ]


def test_a_missing_network_is_named():
    with pytest.raises(SetupError, match=r"there is no file .missing\.bin\.gz"):
        create_teacher(options={"model": "missing.bin.gz"})


def test_an_invalid_evaluation_is_an_error():
    teacher = create_teacher(engine=f"{FAKE_KATAGO} --mute")
    with closing(teacher.program), pytest.raises(SetupError, match="invalid evaluation"):
        label_state(teacher)


@pytest.mark.parametrize("to_play", ["B", "W"])
def test_katago_labels_a_capture(to_play):
    if not (find_program("katago") and "KATAGO_MODEL" in os.environ):
        pytest.skip("KataGo is not installed, or KATAGO_MODEL names no network")
    rows = [".........", ".XXXXX...", "XOOOOO...", ".XXXXXO..", ".....O..."] + ["........."] * 4
    if to_play == "W":
        rows = [row.translate(str.maketrans("XO", "OX")) for row in rows]
    teacher = create_teacher(engine="katago", options={"model": os.environ["KATAGO_MODEL"]})
    with closing(teacher.program):
        label = label_state(teacher, board=rows, to_play=to_play, komi=0.5)
    assert label.actions[np.argmax(label.weights)] == GO.actions["G7"]
    assert label.targets[0] > 0.8
    assert label.score.ownership[GO.actions["D7"]] == 1
