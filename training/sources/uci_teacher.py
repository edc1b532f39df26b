"""A UCI or USI engine as a teacher: the scores of its best few moves give policy and value."""

import numpy as np

from engine.errors import SetupError
from engine.games.game import BoardGame, BoardPosition
from training.config import TeacherSettings
from training.external.engine_process import ScoredMove, UciProgram
from training.external.scores import score_to_centipawns, score_to_targets
from training.games import get_support
from training.sources.teacher import Label, Teacher, compute_weights


class UciTeacher(Teacher):
    program: UciProgram

    def __init__(
        self, game: BoardGame, settings: TeacherSettings, rng: np.random.Generator
    ) -> None:
        multi_pv = {"MultiPV": settings.lines} if settings.lines > 1 else {}
        protocol = str(get_support(game.name).protocol)
        program = UciProgram(settings.engine, {**settings.options, **multi_pv}, protocol)
        super().__init__(game, settings, rng, program)

    def start_round(self) -> None:
        self.program.start_game()  # clears its hash table

    def score_moves(self, position: BoardPosition) -> list[ScoredMove]:
        return self.program.score_moves(position.state(), f"nodes {self.settings.nodes}")

    def compute_targets(self, position: BoardPosition, best: ScoredMove) -> tuple[float, float]:
        """Return the value and the draw probability of `position`, whose best move is `best`."""
        value, _ = score_to_targets(best.centipawns, best.mate, self.game.centipawn_scale)
        return value, 0.0  # right for shogi, where draws are rare

    def label_position(self, position: BoardPosition) -> Label:
        moves = self.score_moves(position)
        try:
            actions = [position.parse(scored.move) for scored in moves]
        except ValueError as error:
            name = self.program.name
            raise SetupError(f"the teacher {name} returned an invalid move: {error}") from None
        scores = [score_to_centipawns(scored.centipawns, scored.mate) for scored in moves]
        weights = compute_weights([score / self.settings.softness for score in scores])
        best = moves[scores.index(max(scores))]
        return Label(position, actions, weights, self.compute_targets(position, best))
