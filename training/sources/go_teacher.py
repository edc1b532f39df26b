"""The Go teacher: KataGo's network labels the policy, value, lead and ownership.

Games are played in segments, and most segments get a komi that makes the result uncertain, because
a decided position teaches the value little.
"""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from engine.dynamics import RootEvaluator
from engine.games.game import Action, Array, BoardPosition, FinalScore
from engine.games.go import Go
from engine.games.go.position import GoPosition
from engine.games.go.referee import SYMMETRY_COUNT
from engine.games.go.scoring import Scoring
from training.config import TeacherSettings
from training.external.katago import Evaluation, KataGoProgram
from training.sources import go_walls
from training.sources.teacher import Label, Teacher

CONTINUE_PROBABILITY = 0.55  # that a segment starts where the previous one ended
LATE_FILLED_FRACTION = 0.6  # of the points; a fuller board is played to the end of its game
NEW_GAME_PROBABILITY = 0.45  # otherwise, that it starts a game instead of using a record
BALANCE_PROBABILITY = 0.8  # that a segment's komi is replaced by a nearly fair one
MEAN_KOMI_ERROR = 2.0  # points between that komi and the fair one
MIN_PRIOR = 1e-7  # KataGo prints six decimals
MIN_SCORE_DEVIATION = 0.1  # points


def estimate_draw(position: GoPosition, evaluation: Evaluation) -> float:
    """KataGo counts a draw as half a win, so take its probability from a normal distribution.

    Except after a seki, area scores are two points apart and have the parity of the point count.
    """
    if (position.get_area_komi() - len(position.game.grid.points)) % 2:
        return 0.0
    scores = NormalDist(evaluation.lead, max(evaluation.score_deviation, MIN_SCORE_DEVIATION))
    return min(scores.cdf(1) - scores.cdf(-1), 1 - abs(evaluation.value))


def is_late(position: GoPosition) -> bool:
    stone_count = (position.mover | position.opponent).bit_count()
    return stone_count >= LATE_FILLED_FRACTION * len(position.game.grid.points)


class GoTeacher(Teacher):
    game: Go
    program: KataGoProgram

    def __init__(self, game: Go, settings: TeacherSettings, rng: np.random.Generator) -> None:
        program = KataGoProgram(settings.engine, settings.options, game.grid.size)
        super().__init__(game, settings, rng, program)
        self.last_position: GoPosition | None = None  # None once its game has ended

    def start_round(self) -> None:
        self.last_position = None

    def play_game(self, student: RootEvaluator, start_positions: list[BoardPosition]) -> Array:
        if self.game.predicts_ownership and self.rng.random() < self.settings.endings:
            return go_walls.sample_trajectory(self.game, self.rng)
        return super().play_game(student, start_positions)

    def sample_start(self, start_positions: list[BoardPosition]) -> tuple[BoardPosition, int]:
        rng = self.rng
        if self.last_position and (
            is_late(self.last_position) or rng.random() < CONTINUE_PROBABILITY
        ):
            position: BoardPosition = self.last_position
        elif start_positions and rng.random() >= NEW_GAME_PROBABILITY:
            position, _ = super().sample_start(start_positions)
        else:
            position = self.game.beginning(int(rng.integers(2**63)))
        assert isinstance(position, GoPosition)
        position = replace(position, passes=0)  # the program gets no history
        self.program.set_position(position)
        if rng.random() < BALANCE_PROBABILITY:
            position = self._balance_komi(position)
            self.program.set_position(position)
        return position, self.settings.plies

    def _balance_komi(self, position: GoPosition) -> GoPosition:
        lead = self.program.evaluate_position(0).lead
        komi = position.get_area_komi() + (lead if position.first_player else -lead)
        komi = round(2 * self.rng.laplace(komi, MEAN_KOMI_ERROR)) / 2
        return replace(position, scoring=Scoring("tromp-taylor", self.game.find_nearest_komi(komi)))

    def play_action(self, position: BoardPosition, action: Action) -> BoardPosition:
        assert isinstance(position, GoPosition)
        self.program.play(position, action)
        successor = position.play(action)
        self.last_position = successor if successor.outcome() is None else None
        return successor

    def label_position(self, position: BoardPosition) -> Label:
        assert isinstance(position, GoPosition)
        evaluation = self.program.evaluate_position(int(self.rng.integers(SYMMETRY_COUNT)))
        # KataGo passes without capturing the stones in territory that cannot be lost.
        actions = position.taught_actions()
        weights = (evaluation.priors[actions] + MIN_PRIOR).tolist()
        targets = evaluation.value, estimate_draw(position, evaluation)
        if not self.game.predicts_ownership:
            return Label(position, actions, weights, targets)
        # A step stores -1, 0 or 1 per point, so the rounding is stochastic, which is unbiased.
        ownership = np.floor(evaluation.ownership + self.rng.random(len(evaluation.ownership)))
        return Label(position, actions, weights, targets, FinalScore(evaluation.lead, ownership))
