"""A run's complete state, in one file that is replaced atomically."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from engine.errors import SetupError
from engine.files import write_atomically
from training.config import make_preset

FORMAT = 1
FILE_NAME = "checkpoint.pt"
PORTABLE_FILE_NAME = "portable.pt"


def write_state(path: Path, state: dict[str, Any]) -> None:
    """Arrays are stored as tensors, which load without unpickling arbitrary code."""
    state = {
        key: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
        for key, value in state.items()
    }
    with write_atomically(path) as file:
        torch.save({"format": FORMAT, **state}, file)


def save(directory: Path, state: dict[str, Any]) -> None:
    """Also write a portable copy, without the replay buffer and the episodes in progress."""
    write_state(directory / FILE_NAME, state)
    portable = {key: value for key, value in state.items() if not key.startswith("replay")}
    portable["actors"] = [actor | {"tables": []} for actor in state.get("actors", [])]
    write_state(directory / PORTABLE_FILE_NAME, portable)


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """Return `state` with defaults for the keys that older format 1 checkpoints lack."""
    defaults: dict[str, Any] = {"history": {}}
    if "replay" in state:
        defaults |= {"replay_oldest": 0, "replay_errors": torch.empty(0)}
    return defaults | state


def read_state(path: Path) -> dict[str, Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip():  # torch.load does not verify checksums
                raise ValueError("a checksum does not match")
        state: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        version = state["format"]
    except Exception as error:  # a damaged file can raise almost anything
        cause = type(error).__name__
        raise SetupError(f"{path} is damaged or is not a checkpoint ({cause})") from None
    if version != FORMAT:
        raise SetupError(f"{path} has format {version}, and this version reads format {FORMAT}")
    return migrate(state)


def identify_run(state: dict[str, Any]) -> tuple[object, ...]:
    """Return what no resume can change."""
    preset = make_preset(state["preset"])
    return state["origin"], state["seed"], preset.game, preset.env, preset.network


def get_progress(state: dict[str, Any]) -> tuple[int, int]:
    """Return the learner's step count and the round count."""
    return state["learner"]["steps"], state["counters"][0]


def load(directory: Path) -> dict[str, Any] | None:
    """Return the most advanced state of the run in `directory`, or None if there is no run.

    Both files are read, because the next save replaces both.
    """
    paths = [directory / FILE_NAME, directory / PORTABLE_FILE_NAME]
    states = [read_state(path) for path in paths if path.exists()]
    if len(states) > 1 and identify_run(states[0]) != identify_run(states[1]):
        raise SetupError(f"{paths[0]} and {paths[1]} are of different runs; move one of them")
    return max(states, key=get_progress, default=None)  # a tie goes to the complete checkpoint
