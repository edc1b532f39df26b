"""The batches of one round: from one-step Reanalyse, or with the targets that are stored."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from engine.games.game import Array
from training.config import Preset
from training.learning.learner import Learner
from training.learning.one_step_targets import generate_reanalysed_batches
from training.replay.buffer import ReplayBuffer, Unrolls


def generate_batches(
    learner: Learner,
    replay: ReplayBuffer,
    preset: Preset,
    window: int,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Unrolls[Array]]:
    """Return `count` batches of unrolls that start in the newest `window` steps."""
    settings = preset.replay
    if settings.one_step_interval:  # its targets need the current weights, so it cannot prefetch
        network = learner.average_network if settings.averaged_targets else learner.network
        return islice(generate_reanalysed_batches(network, replay, preset, window, rng), count)
    batches = replay.sample_batches(
        rng, count, preset.learner, window, settings.priority, settings.importance
    )
    return learner.prefetch_batches(batches)
