"""An external engine labels the positions of games that include deliberate mistakes.

A search evaluates far more bad moves than good ones, so the training data must contain them.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from engine.dynamics import RootEvaluator
from engine.games.game import Action, Array, BoardGame, BoardPosition, FinalScore
from training.config import TeacherSettings
from training.external.engine_process import Program
from training.games import get_support
from training.replay.trajectory import (
    TERMINATED,
    TRUNCATED,
    concatenate_steps,
    make_step,
    set_score_targets,
)

MAX_GAME_PLIES = 200  # from the initial position
CAPTURE_PROBABILITY = 1 / 3  # that a random move is drawn from the captures, if there are any


class Label(NamedTuple):
    position: BoardPosition
    actions: list[Action]
    weights: list[float]  # [actions] the policy, not normalized
    targets: tuple[float, float]  # the value for the side to move, and the draw probability
    score: FinalScore | None = None  # the expected one, for the side to move


def compute_weights(logits: list[float]) -> list[float]:
    """Return an unnormalized softmax. On so few items, NumPy's overhead would dominate."""
    max_logit = max(logits)
    return [math.exp(logit - max_logit) for logit in logits]


class Teacher(ABC):
    def __init__(
        self, game: BoardGame, settings: TeacherSettings, rng: np.random.Generator, program: Program
    ) -> None:
        self.game = game
        self.settings = settings
        self.rng = rng
        self.program = program

    @abstractmethod
    def start_round(self) -> None:
        """Discard any state that no checkpoint holds."""

    @abstractmethod
    def label_position(self, position: BoardPosition) -> Label:
        """`position` is the last result of `sample_start` or `play_action`."""

    def sample_start(self, start_positions: list[BoardPosition]) -> tuple[BoardPosition, int]:
        """Return a start and a ply limit: one popped from `start_positions`, or a new game."""
        if start_positions:
            return start_positions.pop(self.rng.integers(len(start_positions))), self.settings.plies
        return self.game.read({}), MAX_GAME_PLIES

    def play_action(self, position: BoardPosition, action: Action) -> BoardPosition:
        return position.play(action)

    def play_game(self, student: RootEvaluator, start_positions: list[BoardPosition]) -> Array:
        """Return the labelled trajectory of a game of teacher, student and random moves."""
        rng = self.rng
        position, max_plies = self.sample_start(start_positions)
        # Each game draws its own rates, so that games range from nearly correct to very noisy.
        mean_rates = self.settings.random_moves, self.settings.model_moves
        random_rate, student_rate = 2 * rng.random(2) * mean_rates

        labels: list[Label] = []
        actions: list[Action] = []
        while (outcome := position.outcome(claim_draw=False)) is None:
            labels.append(self.label_position(position))
            if len(labels) > max_plies:
                break
            if rng.random() < random_rate:
                action = self._sample_random_action(position)
            elif rng.random() < student_rate:
                legal_actions = position.legal_actions()
                logits = student([position]).logits[0].take(legal_actions)
                action = self._sample_action(legal_actions, compute_weights(logits.tolist()))
            else:
                action = self._sample_action(labels[-1].actions, labels[-1].weights)
            actions.append(action)
            position = self.play_action(position, action)

        # Encoding is faster here than between queries, each of which evicts the CPU's caches.
        steps = [
            make_step(self.game, label.position, *label.targets, (label.actions, label.weights))
            for label in labels
        ]
        scores = [label.score for label in labels]
        if outcome is not None:
            steps.append(make_step(self.game, position, outcome, outcome == 0, end=TERMINATED))
            scores.append(position.count_final_score())
        for step, score in zip(steps, scores, strict=True):
            if score:
                set_score_targets(step, score)
        trajectory = concatenate_steps(steps)
        trajectory["action"][:-1] = actions
        trajectory["stops_return"][: len(labels)] = True
        trajectory["end"][-1] = TRUNCATED if outcome is None else TERMINATED
        return trajectory

    def _sample_action(self, actions: Sequence[Action], weights: list[float]) -> Action:
        totals = list(accumulate(weights))
        return actions[bisect(totals, self.rng.random() * totals[-1])]

    def _sample_random_action(self, position: BoardPosition) -> Action:
        """Captures are oversampled, because they change the position the most."""
        captures = position.captures()
        is_capture = captures and self.rng.random() < CAPTURE_PROBABILITY
        actions = captures if is_capture else position.legal_actions()
        return actions[int(self.rng.integers(len(actions)))]


def make_teacher(game: BoardGame, settings: TeacherSettings, rng: np.random.Generator) -> Teacher:
    teacher: Teacher = resolve_name(str(get_support(game.name).teacher))(game, settings, rng)
    return teacher
