"""Atari 2600 games, from the frames that `gymnasium.make("ALE/Pong-v5")` returns.

Encoding 1. A frame becomes a screen: grey, with each block of `shrink` x `shrink` pixels averaged.
An observation is the last `frames` screens, oldest first. Where an episode has had fewer, its first
is repeated. Actions are the game's minimal set, so an index means different things in each game.
"""

from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numba
import numpy as np
from pydantic import Field, field_validator

from engine.contract import LIMITS, MAX_FRAMES, Limits, Schema
from engine.errors import InvalidRequest, quote
from engine.games.formats.images import read_image
from engine.games.game import Action, Array, Game, Position
from engine.time_sharing import yield_turn

WIDTH = 160
MAX_CACHED_PNG_LENGTH = 16_384  # characters of base64
FRAME_TYPE = numba.types.Array(numba.uint8, 3, "C", readonly=True)


@numba.njit((FRAME_TYPE, numba.int64), cache=True, nogil=True)
def preprocess_frame(frame: Array, shrink: int) -> Array:
    """Return the screen [height // shrink, width // shrink] of `frame` [height, width, channels].

    Integer arithmetic makes the result identical on every platform.
    """
    height, width, channels = frame.shape
    screen = np.empty((height // shrink, width // shrink), np.uint8)
    sums = np.empty(width, np.uint32)
    for row in range(len(screen)):
        sums[:] = 0
        for line in frame[row * shrink : (row + 1) * shrink]:
            if channels < 3:
                sums += line[:, 0]
                continue
            for x in range(width):  # ITU-R BT.601 luma, in 16-bit fixed point
                sums[x] += (
                    19595 * line[x, 0] + 38470 * line[x, 1] + 7471 * line[x, 2] + 32768
                ) >> 16
        for column in range(screen.shape[1]):
            total = shrink * shrink // 2
            for x in range(column * shrink, (column + 1) * shrink):
                total += sums[x]
            screen[row, column] = np.uint32(total) // np.uint32(shrink * shrink)
    return screen


def read_screen(frame: Any, height: int, shrink: int) -> Array:
    return preprocess_frame(read_image(frame, height, WIDTH), shrink)


# Consecutive requests share all frames but one, and decoding them takes longer than the search.
read_cached_screen = lru_cache(512)(read_screen)


@dataclass(frozen=True)
class AtariPosition(Position):
    game: Atari
    screens: tuple[Array, ...] = ()  # oldest first

    def after(self, frame: object) -> Self:
        """Return the position after `frame`, in any form that `read_image` accepts."""
        is_cacheable = isinstance(frame, str) and len(frame) < MAX_CACHED_PNG_LENGTH
        read = read_cached_screen if is_cacheable else read_screen
        screens = *self.screens, read(frame, self.game.height, self.game.shrink)
        return type(self)(self.game, screens[-self.game.frames :])

    def observation(self) -> Array:
        return np.array(self.screens[:1] * (self.game.frames - len(self.screens)) + self.screens)

    def legal_actions(self) -> range:
        return range(self.game.max_legal_actions)

    def spell(self, action: Action) -> str:
        return self.game.action_names[action]

    def parse(self, move: str) -> Action:
        for action, name in enumerate(self.game.action_names):
            if move.strip().upper() in (name, str(action)):
                return action
        raise ValueError(f"{quote(move)} is not one of {', '.join(self.game.action_names)}")


class AtariState(Schema):
    frames: list[Any] = Field(
        min_length=1,
        max_length=MAX_FRAMES,
        description="What the emulator returned, oldest first: base64 PNGs or nested arrays.",
    )

    @field_validator("frames", mode="before")
    @classmethod
    def convert_sequence(cls, frames: object) -> object:
        """Accept a deque, a tuple or a stacked array from Python callers."""
        return list(frames) if isinstance(frames, deque | tuple | np.ndarray) else frames


class Atari(Game):
    name = "atari"
    encoding = 1
    observation_type = np.uint8
    state_schema = AtariState
    board = None
    env: str
    frames: int

    def __init__(
        self, env: str, actions: list[str], height: int, frames: int, shrink: int, start: str
    ) -> None:
        """`start` is the game's first frame, as a PNG: the default state."""
        self.env = env
        self.height = height
        self.frames = frames
        self.shrink = shrink
        self.start = start
        self.action_names = actions
        self.max_legal_actions = len(actions)
        self.observation_shape = (frames, height // shrink, WIDTH // shrink)

    def read(self, state: dict[str, Any], limits: Limits = LIMITS) -> AtariPosition:
        frames = AtariState.read(state, "state").frames if state else [self.start]
        if len(frames) > limits.max_frames:
            raise InvalidRequest("state.frames", f"the limit is {limits.max_frames} frames")
        position = AtariPosition(self)
        for index, frame in list(enumerate(frames))[-self.frames :]:
            yield_turn()
            try:
                position = position.after(frame)
            except ValueError as error:
                raise InvalidRequest(f"state.frames[{index}]", str(error)) from None
        return position

    def sample_observations(self, count: int, rng: np.random.Generator) -> Array:
        """Return [count, frames, height, width]: the start observation, shifted by 0 to 2 rows."""
        start = self.read({}).observation()
        shifted = [np.roll(start, rng.integers(3), axis=1) for _ in range(count)]
        return np.array(shifted, self.observation_type)
