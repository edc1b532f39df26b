"""Board games, stepped by their rules."""

from typing import Any

from engine.games.game import Action, BoardGame, BoardPosition
from training.config import Preset
from training.environments.interface import EnvBatch, EnvSlot
from training.replay.trajectory import ONGOING, TERMINATED


class BoardEnvSlot(EnvSlot):
    position: BoardPosition

    def __init__(self, game: BoardGame) -> None:
        self.game = game

    def reset(self, seed: int) -> None:
        self.position = self.game.beginning(seed)
        self.end = ONGOING
        self.final_value = 0.0

    def step(self, action: Action) -> float:
        self.position = self.position.play(action)
        outcome = self.position.outcome()
        if outcome is not None:
            self.end = TERMINATED
            self.final_value = outcome
        return 0.0


class BoardEnvBatch(EnvBatch):
    def __init__(self, game: BoardGame, slot_count: int) -> None:
        self.slots = [BoardEnvSlot(game) for _ in range(slot_count)]

    @staticmethod
    def get_game_options(preset: Preset) -> dict[str, Any]:
        return preset.options
