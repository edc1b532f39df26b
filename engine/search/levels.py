"""Levels of play: a small search, and a random choice among the moves that it finds acceptable.

A mistake is therefore a move that the policy considers natural, and that looks little worse than
the best one at the depth searched.
"""

import math
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from engine.contract import MAX_LEVEL
from engine.search.kernels import Array

VALUE_LIMIT = 0.95  # a loss is measured on atanh(VALUE_LIMIT * Q), which is finite at Q = 1


class LevelSettings(NamedTuple):
    max_simulations: float
    prior_exponent: float  # below 1 flattens the policy
    loss_scale: float  # the loss that divides a move's probability by e
    max_loss: float
    min_prior: float  # as a fraction of the highest


# Both tables are tuned by matches, and have a row for each level. MAX_LEVEL itself is the default
# search: its row is the limit that fractional levels approach.
WIDE_GAME_LEVELS = (
    LevelSettings(8, 0.4, 1.0, 2.0, 1e-3),
    LevelSettings(8, 0.6, 0.55, 1.5, 3e-3),
    LevelSettings(8, 0.8, 0.3, 1.0, 1e-2),
    LevelSettings(12, 1.0, 0.2, 0.6, 1e-2),
    LevelSettings(16, 1.1, 0.1, 0.26, 2e-2),
    LevelSettings(24, 1.2, 0.08, 0.2, 2e-2),
    LevelSettings(40, 1.4, 0.05, 0.12, 2e-2),
    LevelSettings(72, 1.6, 0.03, 0.07, 2e-2),
    LevelSettings(144, 1.8, 0.015, 0.04, 2e-2),
    LevelSettings(400, 2.0, 0.005, 0.01, 2e-2),
)
# With few moves to choose from, the policy alone is nearly perfect and games are short, so the
# same steps in strength take larger mistakes.
NARROW_GAME_LEVELS = (
    LevelSettings(7, 0.09, 12.0, 4.0, 1e-6),
    LevelSettings(7, 0.155, 6.5, 4.0, 1e-6),
    LevelSettings(7, 0.22, 3.4, 4.0, 1e-6),
    LevelSettings(7, 0.28, 1.85, 3.7, 8e-6),
    LevelSettings(8, 0.38, 1.2, 2.4, 3e-4),
    LevelSettings(10, 0.5, 0.68, 1.6, 1.4e-3),
    LevelSettings(15, 0.7, 0.35, 0.95, 5e-3),
    LevelSettings(22, 0.95, 0.17, 0.48, 1e-2),
    LevelSettings(36, 1.25, 0.075, 0.22, 1e-2),
    LevelSettings(200, 2.0, 0.005, 0.01, 1e-2),
)
MAX_NARROW_GAME_ACTIONS = 16


@lru_cache(maxsize=64)
def compute_level_settings(level: float, max_legal_actions: int) -> LevelSettings:
    """Interpolate geometrically between the rows of the game's table."""
    is_narrow = max_legal_actions <= MAX_NARROW_GAME_ACTIONS
    columns = np.log(NARROW_GAME_LEVELS if is_narrow else WIDE_GAME_LEVELS).T
    levels = np.arange(1, MAX_LEVEL + 1)
    return LevelSettings._make(math.exp(np.interp(level, levels, column)) for column in columns)


class MoveSampler(NamedTuple):
    """Chooses a level's move. It is plain data, and gives the same move for the same tree."""

    settings: LevelSettings
    seed: tuple[int, int]

    def select_move(self, moves: Array, best: int, logits: Array) -> int:
        """Return an index into `moves` [searched actions] MOVE, of which the search prefers `best`.

        `logits` [actions] are the network's, at the root.
        """
        settings = self.settings
        log_priors = logits[moves["action"]].astype(np.float64)
        log_priors -= log_priors.max()
        scores = np.arctanh(VALUE_LIMIT * moves["q"].clip(-1, 1))
        losses = np.maximum(scores[best] - scores, 0)
        is_acceptable = (losses <= settings.max_loss) & (log_priors >= np.log(settings.min_prior))
        if moves["visits"].any():  # an unvisited move's loss is unknown
            is_acceptable &= moves["visits"] > 0
        is_acceptable[best] = True
        log_weights = settings.prior_exponent * log_priors - losses / settings.loss_scale
        noise = np.random.default_rng(self.seed).gumbel(size=len(moves))
        return int(np.where(is_acceptable, log_weights + noise, -np.inf).argmax())


def create_move_sampler(
    level: float, max_legal_actions: int, seed: int | None, observation: Array
) -> MoveSampler:
    """The position is part of the seed, so that one `seed` can serve a whole game."""
    if seed is None:
        seed = int(np.random.default_rng().integers(1 << 63))
    settings = compute_level_settings(level, max_legal_actions)
    return MoveSampler(settings, (seed, zlib.crc32(observation.tobytes())))
