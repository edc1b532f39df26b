import os
import shutil
import signal
import subprocess
import sys
from functools import partial
from statistics import fmean

import pytest
import torch
from filelock import FileLock

from clients import Client
from engine import Engine, SetupError
from engine.games.gym_env import make_env
from engine.model import WEIGHTS, Model
from tests.helpers.servers import serve_in_thread
from tests.helpers.training_runs import SMALL_RUN, make_set_flags, run_training
from tests.helpers.waiting import wait_until
from training.config import (
    read_preset,
)
from training.evaluation.episodes import measure_returns
from training.evaluation.matches import play_match, sample_openings
from training.evaluation.players import BASELINES, make_model_player
from training.loop import checkpoint, launcher

SMALL_BOARD_RUN = ["network.blocks=1", "network.width=16", "self_play.simulations=4"]


def is_equal(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(
            is_equal(first[key], second[key]) for key in first
        )
    if isinstance(first, torch.Tensor):  # by bytes, since NaN marks a step that was never sampled
        return first.numpy().tobytes() == second.numpy().tobytes()
    return first == second


def load_without_timings(directory):
    state = checkpoint.load(directory)
    return state | {"counters": state["counters"][:2], "history": state["history"]["loss/value"]}


@pytest.fixture(scope="module")
def finished_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("finished")
    run_training("cartpole", "--out", directory, *make_set_flags(*SMALL_RUN, "rounds=5"))
    return directory


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("cartpole", SMALL_RUN),
        ("connect4", [*SMALL_RUN, *SMALL_BOARD_RUN, "replay.reanalyse=0.5", "replay.priority=0.5"]),
    ],
)
def test_a_resumed_run_equals_an_uninterrupted_one(tmp_path, preset, changes):
    uninterrupted = tmp_path / "uninterrupted"
    resumed = tmp_path / "resumed"
    run_training(preset, "--out", uninterrupted, *make_set_flags(*changes, "rounds=5"))
    run_training(preset, "--out", resumed, *make_set_flags(*changes, "rounds=3"))
    assert checkpoint.load(resumed)["learner"]["steps"] == 10
    run_training("--out", resumed, *make_set_flags("rounds=5"))
    assert checkpoint.load(resumed)["learner"]["steps"] == 20
    assert is_equal(load_without_timings(uninterrupted), load_without_timings(resumed))
    assert Model.load(uninterrupted / "model").files == Model.load(resumed / "model").files
    assert list((uninterrupted / "tensorboard").iterdir())
    report = (resumed / "report.html").read_text(encoding="utf-8")
    for part in (
        "Strength",
        "Loss: value",
        "step 5",
        "Throughput",
        "20 learner steps",
        "td_lambda",
    ):
        assert part in report
    assert "//" not in report, "the report has no external resources"


def test_a_directory_with_another_run_or_model_is_not_modified(finished_directory, tmp_path):
    before = (finished_directory / checkpoint.FILE_NAME).read_bytes()
    for arguments, cause in [
        (["connect4"], "preset is cartpole, not connect4"),
        (["--env", "Acrobot-v1"], "game is CartPole-v1"),
        (["--seed", "7"], "seed is 0, not 7"),
        (make_set_flags("network.width=8"), "network is"),
    ]:
        with pytest.raises(SetupError, match=cause):
            run_training(*arguments, "--out", finished_directory)
    with FileLock(finished_directory / ".lock"), pytest.raises(SetupError, match="another process"):
        run_training("--out", finished_directory)
    assert (finished_directory / checkpoint.FILE_NAME).read_bytes() == before

    Model.load("cartpole").save(tmp_path / "model")
    with pytest.raises(SetupError, match="a model but no run"):
        run_training("--out", tmp_path)
    middle = len(before) // 2
    for damaged in (before[:middle], before[:middle] + bytes(range(200)) + before[middle + 200 :]):
        (tmp_path / checkpoint.FILE_NAME).write_bytes(damaged)
        with pytest.raises(SetupError, match="damaged"):
            run_training("--out", tmp_path)
        assert (tmp_path / checkpoint.FILE_NAME).read_bytes() == damaged


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--env", "Nothing-v0"], "cannot make.*--env MODULE:ID"),
        (["--env", "absent_module:Nothing-v0"], "cannot import absent_module"),
        (["--env", "envs/maze.py:Maze-v0"], "expected a module name"),
        (["cartpole", "--set", "env=this:Nothing-v0"], "only --env may"),
        (["--env", "FrozenLake-v1", "--set", "env_kwargs.size=3"], "unexpected keyword.*size"),
        (["pong", "--set", "env_kwargs.mode=1"], "atari takes none"),
        (["connect4", "--init", "cartpole"], "a model of CartPole-v1"),
        (["go13", "--init", "go9"], "a model of go 9x9, not of go 13x13"),
        (["connect4", "--teacher", "stockfish"], "only chess, go and shogi"),
        (["chess", "--set", "replay.fresh_values=true"], "would replace the labels"),
        (["connect5"], "neither a file nor"),
    ],
)
def test_a_start_up_error_gives_its_cause(tmp_path, arguments, cause):
    with pytest.raises(SetupError, match=cause):
        run_training(*arguments, "--out", tmp_path)


def test_a_credential_in_env_kwargs_is_in_no_file_and_is_needed_to_resume(tmp_path, monkeypatch):
    (tmp_path / "remote_env.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Remote-v0', lambda api_key: gymnasium.make('CartPole-v1').unwrapped)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    directory = tmp_path / "run"
    flags = ["cartpole", "--env", "remote_env:Remote-v0", "--out", directory]
    changes = make_set_flags(*SMALL_RUN, "rounds=1", "env_kwargs.api_key=sk-abc123")
    run_training(*flags, *changes)
    contents = [path.read_bytes() for path in directory.rglob("*") if path.is_file()]
    assert sum(b"api_key" in content for content in contents) >= 3
    assert not any(b"sk-abc123" in content for content in contents)
    with pytest.raises(SetupError, match=r"--set env_kwargs.NAME=VALUE.*api_key"):
        run_training(*flags)


def test_init_starts_from_a_models_weights_and_keeps_its_history(tmp_path):
    run_training(
        "cartpole", "--init", "cartpole", "--out", tmp_path, *make_set_flags(*SMALL_RUN, "rounds=1")
    )
    old = Model.load("cartpole")
    new = Model.load(tmp_path / "model")
    assert new.files[WEIGHTS] == old.files[WEIGHTS]
    assert new.manifest.training["runs"][:-1] == old.manifest.training["runs"]


def test_the_with_init_table_needs_the_init_flag_and_persists_after_a_resume(tmp_path):
    preset = tmp_path / "mine.toml"
    preset.write_text('base = "cartpole"\n[with_init]\nlearner = { batch = 7 }\n')
    for init, batch in (([], 128), (["--init", "cartpole"], 7)):
        directory = tmp_path / str(batch)
        for flags in ([*init, *make_set_flags("rounds=1")], make_set_flags("rounds=2")):
            run_training(preset, "--out", directory, *make_set_flags(*SMALL_RUN), *flags)
            assert checkpoint.load(directory)["preset"]["learner"]["batch"] == batch
    preset.write_text("with_init = 3")
    with pytest.raises(SetupError, match="must be a table"):
        read_preset(str(preset))


def test_a_run_resumes_from_only_its_portable_checkpoint(finished_directory, tmp_path):
    shutil.copy(finished_directory / checkpoint.PORTABLE_FILE_NAME, tmp_path)
    before = checkpoint.load(tmp_path)
    assert "replay" not in before
    assert is_equal(before["learner"], checkpoint.load(finished_directory)["learner"])
    run_training("--out", tmp_path, *make_set_flags("rounds=7"))
    # The first round refills the replay buffer.
    assert checkpoint.load(tmp_path)["learner"]["steps"] == before["learner"]["steps"] + 5


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_ctrl_c_leaves_a_servable_model_for_any_environment(tmp_path):
    command = [sys.executable, "-m", "training.run", "--env", "Acrobot-v1", "--out", str(tmp_path)]
    with subprocess.Popen(
        [*command, "--minutes", "5", *make_set_flags(*SMALL_RUN)], process_group=0
    ) as process:
        wait_until(lambda: (tmp_path / "model").exists(), 120)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 0
    with Engine({"mine": tmp_path / "model"}) as engine:
        assert set(engine.act("mine", {"observation": [0.0] * 6}).policy) == {"0", "1", "2"}


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_to_every_process_saves_without_waiting_for_a_long_round(tmp_path, monkeypatch):
    run_timed_round = launcher.run_timed_round

    def signal_and_run_round(trainer, remaining_fraction):
        run_timed_round(trainer, remaining_fraction)
        trainer.preset = trainer.preset.model_copy(update={"positions": 10**9, "steps": 10**4})
        for pid in (trainer.workers[0].process.pid, os.getpid(), os.getpid()):
            os.kill(pid, signal.SIGTERM)
        return run_timed_round(trainer, remaining_fraction)

    monkeypatch.setattr(launcher, "run_timed_round", signal_and_run_round)
    monkeypatch.setattr(launcher, "STOP_TIMEOUT_SECONDS", 0.1)
    run_training("connect4", "--out", tmp_path, *make_set_flags(*SMALL_RUN, *SMALL_BOARD_RUN))
    state = checkpoint.load(tmp_path)
    assert 0 < state["learner"]["steps"] < 10**4
    assert len(state["actors"]) == 1
    assert Model.load(tmp_path / "model").manifest.training["runs"][0]["positions"] > 0


def test_a_resume_restores_its_model_through_a_symlink(finished_directory, tmp_path):
    directory = shutil.copytree(finished_directory, tmp_path / "run")
    shutil.rmtree(directory / "model")
    (tmp_path / "served").mkdir()
    (tmp_path / "served" / "README.md").write_text("notes")
    (directory / "model").symlink_to(tmp_path / "served")
    run_training("--out", directory)
    assert Model.load(tmp_path / "served").files == Model.load(finished_directory / "model").files
    assert (directory / "model" / "README.md").read_text() == "notes"


def test_connect_four_is_learned_from_scratch_and_search_beats_the_policy(tmp_path):
    changes = ["network.blocks=2", "network.width=16", "self_play.simulations=8", "rounds=14"]
    run_training("connect4", "--out", tmp_path, *make_set_flags(*changes))
    with Engine({"mine": tmp_path / "model"}, threads=1) as engine, serve_in_thread(engine) as url:
        game = engine.load("mine").model.game
        act = partial(Client(url).act, "mine", root_check=False)
        search, policy = (make_model_player(partial(act, simulations=count)) for count in (50, 0))
        openings = sample_openings(game, 30, seed=1)
        assert play_match(game, [search, BASELINES["random"]], openings).score > 0.85
        assert play_match(game, [search, policy], openings).score > 0.6
        # Search alone finds short wins, so the values need a check of their own.
        three_in_a_row = [
            f"{own}{other}" * 3 for own, other in ["12", "23", "34", "45", "56", "67", "41"]
        ]
        assert fmean(act({"moves": moves}, simulations=0).value for moves in three_in_a_row) > 0.1


def test_cartpole_is_learned_from_scratch(tmp_path):
    run_training("cartpole", "--out", tmp_path, *make_set_flags("rounds=30"))
    with Engine({"mine": tmp_path / "model"}, threads=1) as engine:
        info = engine.load("mine").info
        assert (
            fmean(
                measure_returns(partial(make_env, info.env), info, partial(engine.act, "mine"), 4)
            )
            > 150
        )
