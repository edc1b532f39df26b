"""Reanalyse: replace the policy and value of stored steps with the newest model's search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.games.game import Action, Array, BoardGame, Game
from training.replay.trajectory import (
    ONGOING,
    TERMINATED,
    get_observations,
    is_searchable,
    set_policy,
)
from training.sources.target_search import TargetSearch, get_policy_target

BATCH_SIZE = 256  # positions


class StoredPosition(NamedTuple):
    """The part of the `BoardPosition` interface that a latent search uses."""

    game: Game
    stored_observation: Array
    actions: Sequence[Action]
    known_endings: dict[Action, float]

    def observation(self) -> Array:
        return self.stored_observation

    def legal_actions(self) -> Sequence[Action]:
        return self.actions

    def taught_actions(self) -> Sequence[Action]:
        assert isinstance(self.game, BoardGame)
        return self.game.find_taught_actions(self.stored_observation, self.actions)

    def endings(self) -> dict[Action, float]:
        return self.known_endings


def find_known_endings(game: Game, steps: Array, row: int) -> dict[Action, float]:
    """Return the action played at `row` with its outcome, if that ended a board game."""
    if not game.board or steps["end"][row] != ONGOING or steps["end"][row + 1] != TERMINATED:
        return {}
    return {int(steps["action"][row]): -float(steps["value"][row + 1])}


def reanalyse(game: Game, steps: Array, search: TargetSearch) -> None:
    """Update concatenated trajectories in place. Their values become search values, not targets."""
    searchable_rows = np.flatnonzero(is_searchable(steps["end"]))
    for offset in range(0, len(searchable_rows), BATCH_SIZE):
        rows = searchable_rows[offset : offset + BATCH_SIZE]
        legal_masks = np.unpackbits(steps["legal"][rows], axis=1)
        legal_actions = [mask.nonzero()[0].tolist() for mask in legal_masks]
        observations = get_observations(game, steps, rows)
        positions = [
            StoredPosition(game, observation, actions, find_known_endings(game, steps, row))
            for row, observation, actions in zip(rows, observations, legal_actions, strict=True)
        ]
        results = search(positions)
        steps["value"][rows] = [result.value for result in results]
        steps["draw"][rows] = [result.draw for result in results]
        for row, result in zip(rows, results, strict=True):
            set_policy(steps[row], *get_policy_target(game, result))
