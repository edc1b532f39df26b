import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
from PIL import Image

from clients import Client
from engine import Engine, SetupError
from engine.games import make_game
from engine.games.gym_env import make_env, play_episode
from engine.model import Model
from tests.helpers.servers import serve_in_thread
from tests.helpers.training_runs import make_set_flags, run_training
from training.config import LearnerSettings, make_preset, read_preset
from training.environments.interface import get_game_options
from training.learning.learner import Learner
from training.learning.loss import compute_losses
from training.learning.one_step_targets import generate_reanalysed_batches
from training.loop import checkpoint
from training.networks import load_network, make_network
from training.networks.frames.motion import MotionHead
from training.replay.buffer import ReplayBuffer, Unrolls, check_memory
from training.replay.trajectory import (
    HISTORY,
    ONGOING,
    TERMINATED,
    concatenate_steps,
    get_observations,
)
from training.sources.self_play import SelfPlaySource

SMALL_ATARI_RUN = ["positions=256", "steps=2", "replay.minimum=200", "replay.capacity=700"]
SMALL_ATARI_RUN += ["self_play.games=2", "learner.batch=16", "self_play.segment=20"]


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("breakout")
    run_training(
        "--env",
        "ALE/Breakout-v5",
        "--out",
        directory,
        *make_set_flags(*SMALL_ATARI_RUN, "rounds=3"),
    )
    return directory


def play_first_episode(model, monkeypatch, *changes):
    """Return a buffer with one episode, played without sticky actions, and its return."""
    monkeypatch.setattr(
        "training.environments.atari.make_env", partial(make_env, repeat_action_probability=0.0)
    )
    preset = make_preset(read_preset("breakout"), [*SMALL_ATARI_RUN, "self_play.games=1", *changes])
    source = SelfPlaySource(model.game, preset, np.random.default_rng(0))
    replay = ReplayBuffer(model.game, 5000)
    returns = []
    while not returns:
        experience = source.generate_experience(model, 1)
        returns = experience.returns
        for trajectory in experience.trajectories:
            replay.add(trajectory)
    return replay, returns[0]


def test_an_episode_replayed_over_http_gives_the_trainers_observations(
    trained_directory, monkeypatch
):
    model = Model.load(trained_directory / "model")
    replay, score = play_first_episode(model, monkeypatch)
    rows = replay.get_start_rows(len(replay))
    rows = rows[replay.steps["end"][rows] == ONGOING]
    actions = iter(replay.steps["action"][rows].tolist())
    served = []
    with Engine({"mine": model}) as engine, serve_in_thread(engine) as url, Client(url) as client:
        network_input = engine.load("mine").dynamics._observations

        def act(state):
            reply = client.act("mine", state, simulations=0, allow_moves=[next(actions)])
            served.append(network_input[0].tobytes())
            return reply

        env = make_env("ALE/Breakout-v5", repeat_action_probability=0.0)
        *_, last = play_episode(env, client.model("mine"), act, seed=0)
    expected = get_observations(model.game, replay.steps, rows)
    assert served == [observation.tobytes() for observation in expected]
    assert len(set(served)) > 50
    assert last.score == score == replay.steps["reward"][rows].sum()
    assert replay.steps["observation"][0].nbytes == 52 * 40
    assert (replay.steps["end"][: len(replay)] == TERMINATED).sum() == 5, "one for each life"


def test_the_screen_of_a_lost_life_is_encoded_only_as_the_start_of_the_next(
    trained_directory, monkeypatch
):
    replay, _ = play_first_episode(Model.load(trained_directory / "model"), monkeypatch)
    terminal_rows = np.flatnonzero(replay.steps["end"][: len(replay)] == TERMINATED)
    assert not np.isin(terminal_rows, replay.get_start_rows(len(replay))).any()
    settings = LearnerSettings(unroll=3)
    unrolls = replay.make_unrolls(terminal_rows - 2, settings, np.random.default_rng(0))
    assert unrolls.has_observation.T.tolist() == [[True, True, False, False]] * 5
    assert unrolls.has_targets.all()
    assert not unrolls.value[2:].any()


def test_lost_lives_need_not_end_returns(trained_directory, monkeypatch):
    replay, _ = play_first_episode(
        Model.load(trained_directory / "model"), monkeypatch, "atari.lives_end_returns=false"
    )
    assert (replay.steps["end"][: len(replay)] == TERMINATED).sum() == 1


def test_a_full_buffer_never_stacks_its_oldest_screens_with_its_newest(
    trained_directory, monkeypatch
):
    model = Model.load(trained_directory / "model")
    reference, _ = play_first_episode(model, monkeypatch)
    small_buffer = ReplayBuffer(model.game, 50)
    steps = reference.steps[: len(reference)]
    small_buffer.add(concatenate_steps([steps]))
    assert HISTORY not in small_buffer.steps["end"][small_buffer.get_start_rows(50)]
    expected = get_observations(model.game, reference.steps, reference.get_start_rows(47))
    actual = get_observations(model.game, small_buffer.steps, small_buffer.get_start_rows(50))
    assert (actual == expected).all()


def test_a_run_resumes_and_its_model_plays_and_records(trained_directory, tmp_path):
    run_training("--out", trained_directory, *make_set_flags("rounds=4"))
    assert checkpoint.load(trained_directory)["learner"]["steps"] == 6
    manifest = Model.load(trained_directory / "model").manifest
    assert manifest.action_names == ["NOOP", "FIRE", "RIGHT", "LEFT"]
    with pytest.raises(SetupError, match="observation format"):
        run_training("--out", trained_directory, *make_set_flags("atari.frames=2"))

    script = (
        "import clients.play as p, engine.games.gym_env as e; e.MAX_EPISODE_STEPS = 90; p.main()"
    )
    command = [sys.executable, "-c", script, "pong", "--episodes", "1", "--simulations", "0"]
    output = subprocess.check_output([*command, "--record", tmp_path / "a.gif"], text=True)
    assert "in 90 steps" in output
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.size, gif.n_frames > 50) == ((160, 210), True)


def test_a_buffer_that_exceeds_memory_is_rejected_at_start_up(trained_directory):
    game = Model.load(trained_directory / "model").game
    for changes, cause in [([], "memory_gb is 8.0"), (["replay.memory_gb=1e9"], "this machine")]:
        preset = make_preset(read_preset("pong"), ["replay.capacity=2_000_000_000", *changes])
        with pytest.raises(SetupError, match=cause):
            check_memory(game, preset.replay)


def test_rewards_of_any_size_fit_the_bins(trained_directory):
    preset = make_preset(read_preset("pong"))
    game = Model.load(trained_directory / "model").game
    network = make_network(preset.network, game)
    for rewards in ([0.0, 0.0], [0.0, 200.0, -200.0, 800.0], [1.0]):
        network.calibrate_rewards(torch.tensor(rewards))
    value = torch.tensor([20_000.0])
    assert network.reward_unit == 200
    assert network.decode(network.encode(value, value).log())[0] == pytest.approx(value, rel=1e-3)


def test_the_paper_preset_fits_in_memory_and_a_narrow_version_takes_a_step():
    preset = make_preset(read_preset("atari-paper"), ["network.channels=8", "learner.batch=2"])
    game = make_game("atari", get_game_options(preset))
    assert preset.replay.capacity * ReplayBuffer(game, 1).steps.itemsize < 8e9
    replay = ReplayBuffer(game, 100)
    rng = np.random.default_rng(0)
    replay.add(np.zeros(60, replay.steps.dtype))
    learner = Learner(make_network(preset.network, game), preset.learner, "cpu")
    losses = learner.step(next(replay.sample_batches(rng, 1, preset.learner, 60)))
    assert losses.terms["reward"].item() == pytest.approx(np.log(601), rel=1e-3)


def test_precomputed_step_targets_give_the_losses_of_the_screens(trained_directory, monkeypatch):
    model = Model.load(trained_directory / "model")
    replay, _ = play_first_episode(model, monkeypatch)
    network = load_network(model)
    preset = make_preset(read_preset("breakout"), [*SMALL_ATARI_RUN, "learner.predictions=3"])
    rng = np.random.default_rng(0)
    reanalysed = next(generate_reanalysed_batches(network, replay, preset, len(replay), rng))
    encoded = replay.make_unrolls(reanalysed.start_row, preset.learner, rng)
    assert (len(reanalysed.observation), len(encoded.observation)) == (1, 4)
    assert not np.isin(replay.steps["end"][reanalysed.start_row], (HISTORY, TERMINATED)).any()
    actual, expected = (
        compute_losses(network, Unrolls._make(map(torch.from_numpy, unrolls))).terms
        for unrolls in (reanalysed, encoded)
    )
    assert "motion" in actual
    torch.testing.assert_close(actual, expected)


def test_motion_targets_mark_the_column_and_row_of_a_change_in_its_bands():
    observation = torch.zeros(1, 3, 6, 4, dtype=torch.uint8)
    observation[0, 0, 0, 0] = 9  # not in the last two screens
    observation[0, 1, 4, 1] = 200
    targets = MotionHead(1, 1, 2, (6, 4)).extract_targets(observation)
    columns, rows = targets[0].split([2 * 4, 2 * 6])
    assert columns.view(2, 4).tolist() == [[0, 0, 0, 0], [0, 1, 0, 0]]
    assert rows.view(2, 6).tolist() == [[0, 0, 0, 0, 1, 0], [0, 0, 0, 0, 0, 0]]
