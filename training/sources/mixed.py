"""Records combined with a teacher or self-play, or a teacher alone.

A teacher's games start from positions in the records.
"""

from pathlib import Path
from typing import Any

import numpy as np

from engine.dynamics import LearnedDynamics
from engine.errors import SetupError
from engine.games.game import BoardGame, BoardPosition
from engine.model import Model
from training.config import Preset
from training.sources.interface import Experience, Shard
from training.sources.records.playout import label_scores
from training.sources.records.stream import RecordStream
from training.sources.self_play import SelfPlaySource
from training.sources.target_search import TargetSearchFactory
from training.sources.teacher import make_teacher


class MixedSource:
    def __init__(
        self, game: BoardGame, preset: Preset, rng: np.random.Generator, shard: Shard
    ) -> None:
        self.rng = rng
        self.record_fraction = preset.record_fraction
        self.streams = {
            name: RecordStream(game, Path(name), preset.records.keep, rng, shard)
            for name in preset.records.files
        }
        self.teacher = make_teacher(game, preset.teacher, rng) if preset.teacher else None
        has_self_play = "self-play" in preset.source_names
        self.search_factory = TargetSearchFactory(preset.self_play, rng)
        self.self_play = (
            SelfPlaySource(game, preset, rng, self.search_factory) if has_self_play else None
        )

    def generate_experience(self, model: Model, position_count: int) -> Experience:
        experience = Experience([], [], [])
        generated_count = 0
        start_positions: list[BoardPosition] = []
        records = []
        while generated_count < self.record_fraction * position_count:
            if record := self._select_stream().read_record(experience.skip_reasons):
                experience.trajectories.append(record.trajectory)
                records.append(record)
                start_positions += record.positions[:-1]
                generated_count += len(record.trajectory)
        if records and model.game.ownership_size:
            dynamics = self.search_factory.load_dynamics(model)
            label_scores(records, model, dynamics)
        if self.self_play:
            self_play_count = round((1 - self.record_fraction) * position_count)
            played = self.self_play.generate_experience(model, self_play_count)
            experience.trajectories.extend(played.trajectories)
        if self.teacher:
            self.teacher.start_round()
            student = LearnedDynamics(model).evaluate_positions
            while generated_count < position_count:
                trajectory = self.teacher.play_game(student, start_positions)
                experience.trajectories.append(trajectory)
                generated_count += len(trajectory)
        return experience

    def _select_stream(self) -> RecordStream:
        """Return the usable stream that has produced the fewest positions."""
        usable = [stream for stream in self.streams.values() if stream.is_usable]
        if not usable:
            cause = next(iter(self.streams.values())).last_error
            raise SetupError(f"no game in the records can be used ({cause})")
        return min(usable, key=lambda stream: stream.position_count)

    def get_state(self) -> dict[str, Any]:
        files = {name: stream.get_state() for name, stream in self.streams.items()}
        self_play_state = self.self_play.get_state() if self.self_play else {}
        return self_play_state | {"rng": self.rng.bit_generator.state, "files": files}

    def restore_state(self, state: dict[str, Any]) -> None:
        if self.self_play:
            self.self_play.restore_state(state)
        self.rng.bit_generator.state = state["rng"]
        for name in self.streams.keys() & state.get("files", {}):  # --data may have changed
            self.streams[name].restore_state(state["files"][name])

    def close(self) -> None:
        for stream in self.streams.values():
            stream.close()
        if self.teacher:
            self.teacher.program.close()
