"""The trajectory format that every source produces.

A trajectory is a structured array of steps. Its last step is the final position: it has no
action, and its `end` is TERMINATED or TRUNCATED.

Where an observation is a stack of screens, a step stores only the newest. A trajectory that starts
in mid-episode then begins with HISTORY steps, which hold only the preceding screens.
"""

from collections.abc import Sequence
from functools import cache
from typing import cast

import numpy as np

from engine.games.game import Action, Array, BoardPosition, FinalScore, Game, Position

ONGOING, TRUNCATED, TERMINATED, HISTORY = range(4)  # values of `end`, stored in checkpoints
MAX_POLICY_ACTIONS = 24  # a policy target keeps this many of its most probable actions


def encode_end(terminated: bool, truncated: bool) -> int:
    if terminated:
        return TERMINATED
    return TRUNCATED if truncated else ONGOING


@cache
def get_step_dtype(game: Game) -> np.dtype:
    """Checkpoints store steps as raw bytes, so this layout is part of their format."""
    policy_size = min(MAX_POLICY_ACTIONS, game.max_legal_actions)
    action_type: np.dtype = np.dtype("i2")
    if space := game.sampled_actions:  # a policy is over bins, and an action is its coordinates
        policy_size = len(space.low) * min(space.max_bins, space.samples)
        action_type = np.dtype(("f4", (len(space.low),)))
    score_fields = [
        ("lead", "f4"),  # at the game's end, for the side to move here; NaN where unknown
        ("ownership", "i1", (game.ownership_size,)),  # likewise; 0 where unknown
    ]
    return np.dtype(
        [
            ("observation", game.observation_type, game.observation_shape[bool(game.frames) :]),
            ("legal", "u1", (-(-len(game.action_names) // 8),)),  # one bit per action
            ("policy_actions", "i2", (policy_size,)),
            ("policy", "f2", (policy_size,)),  # all zero where there is no policy target
            ("value", "f4"),  # for the side to move; NaN where the source has no estimate
            ("draw", "f4"),  # probability
            ("action", action_type),
            ("reward", "f4"),  # for taking `action`
            ("stops_return", "?"),  # stop the n-step return here: teacher label or random action
            ("end", "u1"),
            *([("is_extra_turn", "?")] if game.has_extra_turns else []),
            *(score_fields if game.ownership_size else []),
        ]
    )


def make_step(
    game: Game,
    position: Position,
    value: float,
    draw: float = 0.0,
    policy: tuple[Sequence[Action] | Array, Sequence[float] | Array] = ((), ()),
    end: int = ONGOING,
) -> Array:
    """Return a trajectory [1] of one step. `policy` is actions and their weights."""
    step = np.zeros(1, get_step_dtype(game))
    step["observation"] = position.observation()[-1] if game.frames else position.observation()
    step["value"] = value
    step["draw"] = draw
    step["end"] = end
    if game.has_extra_turns:
        step["is_extra_turn"] = cast(BoardPosition, position).is_extra_turn
    if game.ownership_size:
        step["lead"] = np.nan
    if end != TERMINATED:
        legal_mask = np.zeros(len(game.action_names), bool)
        legal_mask[position.legal_actions()] = True
        step["legal"] = np.packbits(legal_mask)
    if len(policy[0]):
        set_policy(step[0], *map(np.asarray, policy))
    return step


def is_searchable(end: Array) -> Array:
    """Return whether each value of `end` is that of a position with legal actions."""
    return np.isin(end, (ONGOING, TRUNCATED))


def get_extra_turns(steps: Array) -> Array:
    """Return whether each step is an extra turn. Only games with extra turns store that."""
    if "is_extra_turn" in (steps.dtype.names or ()):
        return steps["is_extra_turn"]
    return np.broadcast_to(False, steps.shape)


def set_policy(step: np.void, actions: Array, weights: Array) -> None:
    """Store the highest of `weights` [actions], normalized, in descending order."""
    top_indices = (-weights).argsort(kind="stable")[: len(step["policy"])]
    weights = weights[top_indices]
    step["policy_actions"][: len(top_indices)] = actions[top_indices]
    step["policy"][: len(top_indices)] = weights / weights.sum()


def set_score_targets(steps: Array, score: FinalScore) -> None:
    """Store `score`, which is for the side to move in the last of the consecutive `steps`."""
    signs = (-1) ** np.arange(len(steps))[::-1]
    steps["lead"] = signs * score.lead
    steps["ownership"] = np.outer(signs, score.ownership)


def make_history_steps(game: Game, position: Position) -> list[Array]:
    """Return the HISTORY steps of a trajectory that starts at `position`."""
    screens = getattr(position, "screens", ())[:-1]
    steps = np.zeros((len(screens), 1), get_step_dtype(game))
    for step, screen in zip(steps, screens, strict=True):
        step["observation"] = screen
        step["end"] = HISTORY
    return list(steps)


def get_observations(game: Game, steps: Array, rows: Array) -> Array:
    """Return [*rows.shape, *observation_shape]. `steps` is a ring of concatenated trajectories."""
    if not game.frames:
        return np.asarray(steps["observation"][rows])
    stack = [rows]
    while len(stack) < game.frames:
        previous_rows = stack[-1] - 1
        end = steps["end"][previous_rows]
        stack.append(np.where((end == TRUNCATED) | (end == TERMINATED), stack[-1], previous_rows))
    return np.asarray(steps["observation"][np.stack(stack[::-1], axis=-1)])


def concatenate_steps(steps: Sequence[Array]) -> Array:
    # np.concatenate compares the dtypes field by field, which is much slower than copying.
    return np.frombuffer(bytearray().join(step.tobytes() for step in steps), steps[0].dtype)
