"""Atari games on ale-py's vectorized emulators."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from engine.errors import SetupError
from engine.games.atari import WIDTH, Atari, AtariPosition
from engine.games.formats.images import to_png
from engine.games.game import Action
from engine.games.gym_env import make_env
from training.config import Preset
from training.environments.interface import EnvBatch, EnvSlot
from training.games import ATARI_ENV_PREFIX
from training.replay.trajectory import ONGOING, encode_end


class AtariEnvSlot(EnvSlot):
    position: AtariPosition

    def __init__(self, batch: AtariEnvBatch, index: int) -> None:
        self.batch = batch
        self.index = index
        self.is_seeded = False

    def reset(self, seed: int) -> None:
        """Only the first `seed` is used: seeding reloads the ROM, which is slow."""
        emulators = self.batch.emulators
        frames, info = emulators.reset(
            seed=None if self.is_seeded else np.array([seed % 2**31]),
            options={"reset_mask": np.arange(emulators.num_envs) == self.index},
        )
        self.position = AtariPosition(self.batch.game).after(frames[self.index, 0])
        self.is_seeded = True
        self.end = ONGOING
        self.lives = info["lives"][self.index]


class AtariEnvBatch(EnvBatch):
    """The emulators match what `gymnasium.make` gives a client: raw frames, sticky actions."""

    slots: list[AtariEnvSlot]

    def __init__(self, game: Atari, slot_count: int) -> None:
        with make_env(game.env) as env:
            env_options = env.spec.kwargs
        from ale_py.vector_env import AtariVectorEnv  # make_env reports a missing ale-py

        self.game = game
        self.emulators = AtariVectorEnv(
            env_options["game"],
            slot_count,
            num_threads=1,  # an actor has one core
            frameskip=env_options["frameskip"],
            repeat_action_probability=env_options["repeat_action_probability"],
            max_num_frames_per_episode=env_options["max_num_frames_per_episode"],
            img_height=game.height,
            img_width=WIDTH,
            grayscale=False,
            stack_num=1,
            maxpool=False,
            noop_max=0,
            reward_clipping=False,
            use_fire_reset=False,
        )
        self.emulators.reset()
        self.slots = [AtariEnvSlot(self, index) for index in range(slot_count)]

    @staticmethod
    def get_game_options(preset: Preset) -> dict[str, Any]:
        env_id = str(preset.env)
        if not env_id.startswith(ATARI_ENV_PREFIX):
            raise SetupError(f"an Atari preset needs an id such as ALE/Pong-v5, not {env_id}")
        with make_env(env_id) as env:
            frame = env.reset(seed=0)[0]
            return {
                "env": env.spec.id,
                "actions": env.unwrapped.get_action_meanings(),
                "height": len(frame),
                "frames": preset.atari.frames,
                "shrink": preset.atari.shrink,
                "start": to_png(frame),
            }

    def step(self, actions: Sequence[Action]) -> list[float]:
        frames, rewards, terminated, truncated, info = self.emulators.step(np.array(actions))
        for index, (slot, lives) in enumerate(zip(self.slots, info["lives"], strict=True)):
            slot.position = slot.position.after(frames[index, 0])
            slot.end = encode_end(terminated[index], truncated[index])
            slot.life_lost = lives < slot.lives
            slot.lives = lives
        return [float(reward) for reward in rewards]
