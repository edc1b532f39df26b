"""Stored models and checkpoints load in every later version. Never regenerate `tests/formats`."""

import shutil
from pathlib import Path

import pytest
import torch

from engine import Engine
from engine.model import Model
from tests.helpers.training_runs import make_set_flags, run_training
from training.loop import checkpoint
from training.networks import load_network
from training.networks.inference import InitialInference

FORMAT_1 = Path(__file__).parents[2] / "formats" / "1"


@pytest.mark.parametrize(
    ("directory", "state", "value"),
    [
        ("cartpole/model", {}, 0.00270975),
        ("chess", {"moves": "e4"}, 0.01363203),
        ("pong", {}, -0.04909325),
    ],
)
def test_a_format_1_model_gives_its_original_outputs_in_both_runtimes(directory, state, value):
    with Engine({"old": FORMAT_1 / directory}, "cpu") as engine:
        assert engine.act("old", state, simulations=0).value == pytest.approx(value, abs=1e-5)
        assert engine.act("old", state, simulations=8).simulations == 8
    model = Model.load(FORMAT_1 / directory)
    observation = torch.from_numpy(model.game.read(state).observation()[None])
    network = load_network(model)
    assert InitialInference(network)(observation)["value"].item() == pytest.approx(value, abs=1e-5)


@pytest.mark.parametrize(
    ("state", "value", "move", "visits"),
    [
        ({"moves": "E5 C3 G3", "komi": 5.5}, 0.32363132, "E3", 24),
        ({"moves": "E5 G5"}, 0.11449319, "F7", 13),
    ],
)
def test_a_go_model_without_scores_gives_its_original_answers(state, value, move, visits):
    with Engine({"old": FORMAT_1 / "go9"}, "cpu") as engine:
        assert engine.act("old", state, simulations=0).value == pytest.approx(value, abs=1e-5)
        reply = engine.act("old", state, simulations=64)
    assert (reply.move, reply.candidates[0].visits) == (move, visits)


def test_a_go_checkpoint_without_scores_resumes_its_games_and_its_replay(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "go5", tmp_path / "run")
    before = checkpoint.load(directory)
    run_training("--out", directory, *make_set_flags("rounds=3"))
    after = checkpoint.load(directory)
    assert after["learner"]["steps"] == before["learner"]["steps"] + 2
    assert torch.equal(after["replay"][: len(before["replay"])], before["replay"])
    assert not Model.load(directory / "model").game.predicts_ownership


def test_a_format_1_checkpoint_resumes(tmp_path):
    directory = shutil.copytree(FORMAT_1 / "cartpole", tmp_path / "run")
    before = checkpoint.load(directory)["learner"]["steps"]
    run_training("--out", directory, *make_set_flags("rounds=4"))
    assert (before, checkpoint.load(directory)["learner"]["steps"]) == (4, 6)
