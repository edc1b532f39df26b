import subprocess
import sys
from argparse import Namespace

import pytest

from engine import SetupError
from engine.model import Model
from tests.helpers.models import make_constant_model, patch_weights
from training import promote


def run_promote(directory, candidate, incumbent, *flags):
    candidate.save(directory / "candidate")
    incumbent.save(directory / "incumbent")
    (directory / "incumbent" / "notes.txt").write_text("mine")
    command = [sys.executable, "-m", "training.promote", "candidate", "incumbent", "--games", "20"]
    options = {"cwd": directory, "capture_output": True, "text": True}
    result = subprocess.run([*command, "--simulations", "0", "--threads", "1", *flags], **options)
    return result, Model.load(directory / "incumbent")


@pytest.mark.parametrize("name", ["connect4", "cartpole"])
def test_only_a_significant_win_replaces_a_model_and_the_old_one_is_backed_up(tmp_path, name):
    strong = Model.load(name)
    weak = (
        make_constant_model(name)
        if strong.game.board
        else patch_weights(name, lambda weights: weights["policy.weight"].fill(0))
    )
    flags = [] if strong.game.board else ["--set", "env_kwargs.max_episode_steps=40"]
    result, result_model = run_promote(tmp_path, strong, strong, *flags)
    assert (result.returncode, "unchanged" in result.stdout) == (1, True)
    result, result_model = run_promote(tmp_path, strong, weak, *flags)
    assert (result.returncode, result_model) == (0, strong)
    (backup_directory,) = (tmp_path / "runs" / "replaced").iterdir()
    assert Model.load(backup_directory) == weak
    assert (tmp_path / "incumbent" / "notes.txt").read_text() == "mine"


def test_a_model_of_another_game_is_rejected(tmp_path):
    result, result_model = run_promote(tmp_path, Model.load("cartpole"), Model.load("connect4"))
    assert "plays CartPole-v1, not connect4" in result.stderr
    assert result_model == Model.load("connect4")


@pytest.fixture
def promote_in_clone(tmp_path, monkeypatch):
    """Return a function that promotes a model over the bundled `connect4` of a clone."""
    Model.load("connect4").save(tmp_path / "clone" / "connect4")
    make_constant_model("connect4").save(tmp_path / "candidate")
    monkeypatch.setattr("engine.model.BUNDLED_DIRECTORY", tmp_path / "clone")
    monkeypatch.chdir(tmp_path)

    def run_command(play_match=lambda *_: True):
        monkeypatch.setattr(promote, "is_candidate_stronger", play_match)
        flags = {"games": None, "device": "cpu", "threads": 1}
        promote.promote_candidate(Namespace(candidate="candidate", incumbent="connect4", **flags))

    return run_command


def test_promoting_in_a_clone_names_the_unchanged_installed_copy(
    tmp_path, promote_in_clone, monkeypatch, capsys
):
    installed = tmp_path / "site" / "engine" / "models" / "connect4"
    installed.mkdir(parents=True)
    (tmp_path / "site" / "muzero_server-0.1.0.dist-info").mkdir()
    (tmp_path / "site" / "muzero_server-0.1.0.dist-info" / "METADATA").write_text(
        "Name: muzero-server"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    promote_in_clone()
    assert f"{installed}, which is unchanged" in capsys.readouterr().out


def test_a_model_that_changed_during_the_match_is_not_replaced(tmp_path, promote_in_clone):
    newer = make_constant_model("connect4", 3, 9)

    def save_newer_model(*_):
        newer.save(tmp_path / "clone" / "connect4")
        return True

    with pytest.raises(SetupError, match="during the match"):
        promote_in_clone(save_newer_model)
    assert Model.load("connect4") == newer
