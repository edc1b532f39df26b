"""Streams the games of one file, in repeated passes."""

import importlib
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from engine.errors import ActError, SetupError
from engine.games.game import Game
from training.games import get_support
from training.sources.interface import SINGLE_SHARD, Shard, SkipReason
from training.sources.records.record import Record


class RecordReader(Protocol):
    """The functions of a game's reader module."""

    def read_file(self, path: Path) -> Generator[Any]:
        """Yield an entry for each game. Parsing is deferred, since most entries are skipped."""

    def import_game(self, game: Any, entry: Any) -> Record:
        """Raise ValueError or ActError, with the cause, if `entry` cannot be used."""


class RecordStream:
    def __init__(
        self,
        game: Game,
        path: Path,
        keep_probability: float,
        rng: np.random.Generator,
        shard: Shard = SINGLE_SHARD,
    ) -> None:
        self.game = game
        self.path = path
        self.keep_probability = keep_probability
        self.rng = rng
        self.shard = shard
        reader_name = str(get_support(game.name).record_reader)
        self.reader = cast(RecordReader, importlib.import_module(reader_name))
        self.entries = self.reader.read_file(path)
        self.entry_count = 0  # read in the current pass
        self.pass_count = 0
        self.position_count = 0
        self.last_error = ""

    @property
    def is_usable(self) -> bool:
        """False once a complete pass has found no usable game."""
        return self.position_count > 0 or self.pass_count == 0

    def read_record(self, skip_reasons: list[SkipReason]) -> Record | None:
        """Return the next usable game, if any. The first pass appends to `skip_reasons`."""
        while self.is_usable:
            for entry in self.entries:
                rank = (self.entry_count + self.pass_count) % self.shard.actor_count
                in_shard = rank == self.shard.rank
                self.entry_count += 1
                # Every game is tried until one has been imported.
                if self.position_count and (
                    not in_shard or self.rng.random() >= self.keep_probability
                ):
                    continue
                try:
                    record = self.reader.import_game(self.game, entry)
                except (ValueError, ActError) as error:
                    cause = error.cause if isinstance(error, ActError) else str(error)
                    reason = SkipReason(self.path.name, cause, self.entry_count)
                    self.last_error = str(reason)
                    if in_shard and not self.pass_count:
                        skip_reasons.append(reason)
                else:
                    self.position_count += len(record.trajectory)
                    return record
            if not self.entry_count:
                raise SetupError(f"no game in {self.path} can be used (it is empty)")
            self.entries = self.reader.read_file(self.path)
            self.entry_count = 0
            self.pass_count += 1
        return None

    def get_state(self) -> tuple[int, int, int]:
        return self.entry_count, self.pass_count, self.position_count

    def restore_state(self, state: tuple[int, int, int]) -> None:
        self.entry_count, self.pass_count, self.position_count = state
        for _ in islice(self.entries, self.entry_count):
            pass

    def close(self) -> None:
        self.entries.close()
