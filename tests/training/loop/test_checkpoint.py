import os
import subprocess
import sys
from pathlib import Path

import pytest

from engine import SetupError
from training.loop import checkpoint

STORED_RUN = Path(__file__).parents[2] / "formats" / "1" / "cartpole"
SAVE_LOOP_SCRIPT = """
import os, signal, sys, time
from pathlib import Path
import torch
from engine.model import Model
from training.loop import checkpoint

directory = Path(sys.argv[1])
stored = checkpoint.load(Path(sys.argv[2]))
models = [Model.load("cartpole"), Model.load("connect4")]
for trial in range(20):
    child = os.fork()
    while not child:
        for number, model in enumerate(models):
            data = torch.full((50_000,), number)
            checkpoint.save(directory, stored | {"number": number, "data": data})
            model.save(directory / "model")
    while not (directory / "model" / "manifest.json").exists():
        time.sleep(0.001)
    time.sleep(0.0037 * trial)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    state = checkpoint.load(directory)
    assert (state["data"] == state["number"]).all()
    assert Model.load(directory / "model") in models
"""


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_sigkill_during_a_save_leaves_complete_files(tmp_path):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", SAVE_LOOP_SCRIPT, str(tmp_path), str(STORED_RUN)]
    assert subprocess.run(command, env=environment, timeout=120).returncode == 0


@pytest.mark.parametrize(("extra_steps", "expected"), [(-1, "full"), (0, "full"), (1, "portable")])
def test_the_checkpoint_with_more_steps_is_loaded(tmp_path, extra_steps, expected):
    state = checkpoint.load(STORED_RUN)
    checkpoint.write_state(tmp_path / "checkpoint.pt", state | {"label": "full"})
    state["learner"]["steps"] += extra_steps
    checkpoint.write_state(tmp_path / "portable.pt", state | {"label": "portable"})
    assert checkpoint.load(tmp_path)["label"] == expected


def test_a_portable_file_that_is_not_of_this_run_is_refused(tmp_path):
    state = checkpoint.load(STORED_RUN)
    checkpoint.save(tmp_path, state)
    checkpoint.write_state(tmp_path / "portable.pt", state | {"seed": 99})
    with pytest.raises(SetupError, match=r"checkpoint\.pt and .*portable\.pt are of different"):
        checkpoint.load(tmp_path)
    (tmp_path / "portable.pt").write_text("another program's file")
    with pytest.raises(SetupError, match=r"portable\.pt is damaged or is not a checkpoint"):
        checkpoint.load(tmp_path)
