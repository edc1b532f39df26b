"""Runs the commands of docs/new-game.md in this process, with short training runs."""

import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest

from clients import Client
from engine import Engine
from engine.dynamics import LearnedDynamics
from engine.games import discover_games
from engine.model import Model
from server.settings import read_settings
from tests.helpers.servers import serve_in_thread
from tests.helpers.training_runs import SMALL_RUN, make_set_flags, share_start_up

ROOT = Path(__file__).parents[1]
SERVE_WITHOUT_GYMNASIUM = """
import sys
sys.modules.update(gymnasium=None, maze=None, torch=None)
from engine import Engine
with Engine({"mine": sys.argv[1]}, "cpu") as engine:
    state = {"observation": {"position": [0, 0], "goal": [0, 1]}, "action_mask": [0, 0, 1, 0]}
    print(engine.act("mine", state).action)
"""


class RecipeShell:
    """After `run_recipe`, `url` is the running server's, and `reply` is the last `curl`'s."""

    def __init__(self, monkeypatch, stack):
        self.monkeypatch = monkeypatch
        self.stack = stack

    def run_recipe(self, heading, changes):
        page = (ROOT / "docs" / "new-game.md").read_text()
        for line in re.search(f"## {heading}\n.*?```sh\n(.*?)```", page, re.DOTALL)[1].splitlines():
            # A time limit would override the short run's `rounds`.
            match shlex.split(re.sub(r" --minutes \d+", "", line)):
                case "pip", "install", requirement:
                    self.install_package(requirement)
                case "export", assignment:
                    self.monkeypatch.syspath_prepend(ROOT / assignment.removeprefix("PYTHONPATH="))
                case "python", "-m", "training.run", *flags:
                    self.run_module("training.run", *flags, *make_set_flags(*changes))
                case "python", "-m", module, *flags:
                    self.run_module(module, *flags)
                case "muzero-serve", *flags:
                    directories = read_settings(flags).model_directories
                    engine = self.stack.enter_context(Engine(directories, "cpu", threads=1))
                    self.url = self.stack.enter_context(serve_in_thread(engine))
                case "curl", "localhost:8000/act", "-d", body:
                    response = httpx.post(f"{self.url}/act", json=json.loads(body))
                    self.reply = response.raise_for_status().json()
                case _:
                    pytest.fail(f"unknown command: {line}")

    def run_module(self, module, *flags):
        self.monkeypatch.setattr(sys, "argv", [module, *flags])
        runpy.run_path(str(ROOT / f"{module.replace('.', '/')}.py"))["main"]()

    def install_package(self, requirement):
        """Check a requirement's extras, and write a plugin's entry points as pip would."""
        directory, _, extras = requirement.partition("[")
        project = tomllib.loads((ROOT / directory / "pyproject.toml").read_text())["project"]
        assert set(re.findall(r"[\w-]+", extras)) <= set(project.get("optional-dependencies", []))
        if groups := project.get("entry-points"):
            metadata_directory = Path("plugin-1.dist-info")
            metadata_directory.mkdir()
            (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1")
            (metadata_directory / "entry_points.txt").write_text(
                "".join(
                    f"[{group}]\n{name} = {path}\n"
                    for group in groups
                    for name, path in groups[group].items()
                )
            )
            self.monkeypatch.syspath_prepend(Path.cwd())
            self.monkeypatch.syspath_prepend(ROOT / directory)
            discover_games.cache_clear()


@pytest.fixture
def shell(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    with share_start_up(), ExitStack() as stack:
        stack.callback(discover_games.cache_clear)
        yield RecipeShell(monkeypatch, stack)


def test_the_gymnasium_recipe_learns_a_masked_environment(shell, tmp_path, capsys):
    """The maze raises on a masked action, so no command that ends has taken one."""
    shell.run_recipe("Gymnasium", ["rounds=12", "replay.minimum=1000"])
    assert shell.reply["action"] == 1
    assert set(shell.reply["policy"]) == {"1", "2"}
    # Shortest paths return -3.5 on average, and random actions about -27.
    assert float(re.search(r"mean return (\S+)", capsys.readouterr().out)[1]) > -10

    info = Client(shell.url).model("mine")
    assert info.env_kwargs == {"size": 5}
    assert info.state_schema["required"] == ["observation", "action_mask"]

    directory = tmp_path / "runs" / "Maze-v0" / "model"
    model = Model.load(directory)
    dynamics = LearnedDynamics(model)
    state = {"observation": {"position": [0, 0], "goal": [4, 4]}, "action_mask": [0, 1, 1, 0]}
    dynamics.batch.latent[:2] = dynamics.evaluate_positions([model.game.read(state)]).latent
    dynamics.batch.action[:2] = 1, 2
    dynamics.evaluate_leaves(2)
    is_masked_below_root = np.array([[1, 0, 1, 0], [0, 1, 0, 1]], bool)
    assert dynamics.batch.top_priors[:2][is_masked_below_root].max() < 0.05

    with pytest.raises(SystemExit) as exit_info:
        shell.run_module("training.promote", *[str(directory)] * 2, "--env", "maze:Maze-v0")
    assert exit_info.value.code is True
    assert "+0.0 ± 0.0" in capsys.readouterr().out

    command = [sys.executable, "-c", SERVE_WITHOUT_GYMNASIUM, directory]
    assert subprocess.check_output(command, cwd=ROOT, text=True).strip() == "2"


def test_the_open_spiel_recipe_plays_a_legal_move(shell):
    pytest.importorskip("pyspiel")
    shell.run_recipe("OpenSpiel", [*SMALL_RUN, "rounds=2"])
    assert set(shell.reply["policy"]) == {"b3", "c4", "f5", "e6"}


def test_the_plugin_recipe_learns_to_win_and_to_block(shell):
    shell.run_recipe("A plugin", ["rounds=9"])
    games = [1, 5, 2], [5, 1, 3], [9, 1, 8], [1, 4, 2, 5]
    client = Client(shell.url)
    replies = [client.act("mine", {"moves": moves}, root_check=False) for moves in games]
    assert [reply.move for reply in replies] == ["3", "7", "7", "3"]
