"""The replay buffer, and the batches of unrolls that the learner samples from it."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from engine.errors import SetupError
from engine.games.game import Array, Game
from training.config import LearnerSettings, ReplaySettings
from training.replay.augmentation import SymmetryAugmenter, sample_komi_shifts, shift_komi
from training.replay.trajectory import (
    ONGOING,
    TERMINATED,
    TRUNCATED,
    get_extra_turns,
    get_observations,
    get_step_dtype,
    is_searchable,
)

MIN_RELATIVE_ERROR = 0.01  # a fraction of the mean error, added so that no priority is zero


class Unrolls[T](NamedTuple):
    """Windows of K + 1 steps, as arrays or tensors. Masks are false past a trajectory's end.

    Prediction and representation cost more than dynamics, and adjacent positions are correlated.
    So each runs only on a window's first step and a random subset of the others.
    """

    action: T  # [K, batch], or sampled actions' coordinates [K, batch, dimensions]
    reward: T  # [K, batch]
    has_reward: T  # [K, batch]

    representation_steps: T  # [C, batch] the steps that representation runs on
    observation: T  # [C, batch, ...], or [1, batch, ...] with precomputed `step_targets`
    step_targets: T  # [C - 1, batch, size or 0]
    has_observation: T  # [C, batch] the step is in the trajectory, and not a terminal screen

    prediction_steps: T  # [P, batch] the steps that prediction runs on
    policy_actions: T  # [P, batch, policy size]
    policy: T  # [P, batch, policy size]
    legal: T  # [P, batch, bytes] one bit per action
    value: T  # [P, batch] for the side to move; NaN where unknown
    draw: T  # [P, batch]
    lead: T  # [P, batch] for the side to move; NaN where unknown, and 0 in a game with no score
    ownership: T  # [P, batch, points or 0]
    game_over: T  # [P, batch]
    extra_turn: T  # [P, batch]
    has_targets: T  # [P, batch] the step is in the trajectory, or is an absorbing state

    weight: T  # [batch] importance-sampling weight
    start_row: T  # [batch] in the buffer


class StepTargets(NamedTuple):
    """Precomputed targets for imagined steps, of the rows that unrolls reach."""

    targets: Array  # [steps, size]
    indices: Array  # [capacity] the index in `targets` of each row of the buffer


def sample_steps(count: int, unroll: int, batch_size: int, rng: np.random.Generator) -> Array:
    """Return [1 + count, batch_size]: step 0, then `count` of the steps 1 to `unroll`, sorted."""
    later_steps = np.sort(rng.random((unroll, batch_size)).argsort(axis=0)[:count], axis=0)
    return np.concatenate([np.zeros_like(later_steps[:1]), 1 + later_steps])


def check_memory(game: Game, settings: ReplaySettings) -> None:
    """Raise SetupError at start-up if a full buffer would exceed the memory limits."""
    step_bytes = get_step_dtype(game).itemsize + 4  # with its float32 error
    limits = {"replay.memory_gb": settings.memory_gb * 1e9}
    if hasattr(os, "sysconf"):
        limits["this machine's memory"] = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name, limit in limits.items():
        if settings.capacity * step_bytes > limit:
            raise SetupError(
                f"replay.capacity needs {settings.capacity * step_bytes / 1e9:.1f} GB, and {name} "
                f"is {limit / 1e9:.1f}, which holds {int(limit // step_bytes):,} steps"
            )


class ReplayBuffer:
    """A ring buffer of steps. The oldest are evicted first, so a step's successors are present."""

    def __init__(self, game: Game, capacity: int, komi_shifts: float = 0.0) -> None:
        """`komi_shifts` is that of `ReplaySettings`."""
        self.game = game
        self.komi_shifts = komi_shifts
        self.augmenter = SymmetryAugmenter(game)
        self.steps = np.zeros(capacity, get_step_dtype(game))
        self.errors = np.zeros(capacity, np.float32)  # the last value error; NaN until sampled
        self.size = 0
        self.next_row = 0
        self.steps["end"][-1] = TERMINATED  # row 0 has no history

    def __len__(self) -> int:
        return self.size

    def add(self, steps: Array) -> None:
        """Append complete, concatenated trajectories."""
        capacity = len(self.steps)
        raw_dtype = f"V{steps.itemsize}"  # NumPy copies a structured dtype field by field
        rows = (self.next_row + np.arange(len(steps)))[-capacity:] % capacity
        self.steps.view(raw_dtype)[rows] = steps.view(raw_dtype)[-capacity:]
        self.errors[rows] = np.nan
        self.next_row = (self.next_row + len(steps)) % capacity
        self.size = min(self.size + len(steps), capacity)

    def get_newest_rows(self, count: int) -> Array:
        """Return the rows of up to `count` of the newest steps, oldest first."""
        return np.arange(self.next_row - min(count, self.size), self.next_row) % len(self.steps)

    def get_start_rows(self, window: int) -> Array:
        """Return those of the newest `window` rows that have a complete observation.

        A terminal screen is excluded. After a lost life it also starts the next trajectory, with
        another value, so only the dynamics can tell the two apart.
        """
        if not self.game.frames:
            return self.get_newest_rows(window)
        rows = self.get_newest_rows(min(window, len(self.steps) - self.game.frames + 1))
        return np.asarray(rows[is_searchable(self.steps["end"][rows])])

    def sample_trajectories(
        self, rng: np.random.Generator, step_count: int, window: int
    ) -> list[Array]:
        """Return the rows of random trajectories in the newest `window`: about `step_count`."""
        rows = self.get_newest_rows(window)
        ends = np.flatnonzero(np.isin(self.steps["end"][rows], (TRUNCATED, TERMINATED))) + 1
        order = rng.permutation(max(0, len(ends) - 1))
        order = order[: np.searchsorted(np.diff(ends)[order].cumsum(), step_count) + 1]
        return [rows[ends[index] : ends[index + 1]] for index in order]

    def sample_batches(
        self,
        rng: np.random.Generator,
        batch_count: int,
        settings: LearnerSettings,
        window: int,
        priority: float = 0.0,
        importance: float = 1.0,
    ) -> Iterator[Unrolls[Array]]:
        """Yield `batch_count` batches of unrolls that start in the newest `window` steps.

        A step's probability is proportional to its last error ** `priority`, and its weight to
        that probability ** -`importance`. A step without an error gets the 90th percentile.
        """
        rows = self.get_start_rows(window)
        probabilities = None
        if priority and not np.isnan(errors := self.errors[rows]).all():
            errors = np.nan_to_num(errors, nan=float(np.nanquantile(errors, 0.9)))
            offset = MIN_RELATIVE_ERROR * errors.mean(dtype=float)
            probabilities = (errors + offset + 1e-12) ** priority
            probabilities /= probabilities.sum()
        for indices in rng.choice(len(rows), (batch_count, settings.batch), p=probabilities):
            unrolls = self.make_unrolls(rows[indices], settings, rng)
            if probabilities is not None:
                weights = probabilities[indices] ** -importance
                unrolls.weight[:] = weights / weights.mean()
            yield unrolls

    def make_unrolls(
        self,
        start_rows: Array,
        settings: LearnerSettings,
        rng: np.random.Generator,
        precomputed: StepTargets | None = None,
    ) -> Unrolls[Array]:
        """Return an augmented unroll from each of `start_rows` [batch].

        `precomputed` replaces the observations after the first.
        """
        steps = self.steps
        batch_size = len(start_rows)
        rows = (start_rows + np.arange(settings.unroll + 1)[:, None]) % len(steps)
        end = steps["end"][rows]
        in_trajectory = np.cumsum(end != ONGOING, axis=0) == (end != ONGOING)
        is_terminal = in_trajectory & (end == TERMINATED)
        # With rewards, termination leads to absorbing states: any action, zero reward and value.
        # A board game's unroll stops there, as its search does.
        has_targets = in_trajectory | (is_terminal.any(axis=0) & (self.game.board is None))
        has_observation = in_trajectory & ~is_terminal if self.game.frames else in_trajectory
        has_action = in_trajectory[1:]
        actions = self._sample_random_actions(has_action.shape, rng)
        actions[has_action] = steps["action"][rows[:-1][has_action]]
        representation_steps, prediction_steps = (
            sample_steps(count or settings.unroll, settings.unroll, batch_size, rng)
            for count in (settings.comparisons, settings.predictions)
        )
        columns = np.arange(batch_size)
        target_rows = rows[prediction_steps, columns]
        is_stored = in_trajectory[prediction_steps, columns]
        observed_rows = rows[representation_steps, columns]
        step_targets = np.zeros((*observed_rows[1:].shape, 0), np.float32)
        if precomputed:
            step_targets = precomputed.targets[precomputed.indices[observed_rows[1:]]]
            observed_rows = observed_rows[:1]
        observations = get_observations(self.game, steps, observed_rows)
        transform = self.augmenter.sample_transform(observations[0], rng)
        unrolls = Unrolls(
            action=transform.map_actions(actions),
            reward=steps["reward"][rows[:-1]] * has_action,
            has_reward=has_targets[1:],
            representation_steps=representation_steps,
            observation=transform.map_observations(observations),
            step_targets=step_targets,
            has_observation=has_observation[representation_steps, columns],
            prediction_steps=prediction_steps,
            policy_actions=transform.map_actions(steps["policy_actions"][target_rows]),
            policy=np.where(is_stored[..., None], steps["policy"][target_rows], np.float16(0)),
            legal=transform.map_legal_masks(steps["legal"][target_rows] * is_stored[..., None]),
            value=np.where(is_stored, steps["value"][target_rows], 0),
            draw=np.where(is_stored, steps["draw"][target_rows], 0),
            lead=np.zeros(target_rows.shape, np.float32),
            ownership=np.zeros((*target_rows.shape, 0), np.int8),
            game_over=is_terminal[prediction_steps, columns],
            extra_turn=get_extra_turns(steps)[target_rows],
            has_targets=has_targets[prediction_steps, columns],
            weight=np.ones(batch_size, np.float32),
            start_row=start_rows,
        )
        if not self.game.ownership_size:
            return unrolls
        unrolls = unrolls._replace(
            lead=np.where(is_stored, steps["lead"][target_rows], np.float32("nan")),
            ownership=transform.map_ownership(steps["ownership"][target_rows]),
        )
        self._shift_komis(unrolls, steps["observation"][target_rows, -1], rng)
        return unrolls

    def _shift_komis(self, unrolls: Unrolls[Array], codes: Array, rng: np.random.Generator) -> None:
        """Change the komi of some unrolls with a known score, in place, and their targets with it.

        `codes` [P, batch] are the komi codes at the prediction steps.
        """
        assert self.game.board
        komi_codes = self.game.board.komi_codes
        assert komi_codes
        shifts = sample_komi_shifts(codes.shape[1], self.komi_shifts, rng)
        shifts[unrolls.lead[0] % 0.5 != 0] = 0  # unknown, or a teacher's estimate and not a count
        unrolls.observation[..., -1] = shift_komi(komi_codes, unrolls.observation[..., -1], shifts)
        bonuses = komi_codes.compute_bonuses()
        unrolls.lead[:] += bonuses[shift_komi(komi_codes, codes, shifts)] - bonuses[codes]
        is_shifted = shifts != 0
        unrolls.value[:, is_shifted] = np.sign(unrolls.lead[:, is_shifted])
        unrolls.draw[:, is_shifted] = unrolls.lead[:, is_shifted] == 0
        unrolls.policy[:, is_shifted] = 0  # those moves were chosen for the original komi

    def _sample_random_actions(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        if space := self.game.sampled_actions:
            return space.sample_coordinates(rng, shape)
        return rng.integers(len(self.game.action_names), size=shape)

    def get_state(self) -> dict[str, Any]:
        """Return views of the ring in storage order: reordering would double the memory use."""
        return {
            "replay": self.steps[: self.size].view(np.uint8),
            "replay_errors": self.errors[: self.size],
            "replay_oldest": self.next_row % self.size if self.size else 0,
        }

    def restore_state(self, state: dict[str, Any]) -> None:
        """`state` may come from a buffer of another capacity."""
        steps = np.frombuffer(np.asarray(state["replay"]), self.steps.dtype)
        oldest_row = state["replay_oldest"]
        self.next_row = oldest_row if len(steps) == len(self.steps) else 0
        self.add(steps[oldest_row:])
        self.add(steps[:oldest_row])
        errors = np.roll(np.asarray(state["replay_errors"]), -oldest_row)
        self.errors[self.get_newest_rows(len(errors))] = errors[-self.size :]
