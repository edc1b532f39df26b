"""KataGo as a teacher: its network's outputs without a search, through `kata-raw-nn`."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from engine.errors import SetupError, quote
from engine.games.game import Action, Array
from engine.games.go.position import GoPosition
from training.external.engine_process import GtpProgram

RULES = {
    "ko": "POSITIONAL",
    "scoring": "AREA",
    "tax": "NONE",
    "suicide": False,
    "hasButton": False,
    "whiteHandicapBonus": "0",
    "friendlyPassOk": False,
}
# These replace KataGo's configuration file.
DEFAULT_OPTIONS = {
    "rules": "tromp-taylor",
    "numSearchThreads": 1,
    "ponderingEnabled": False,
    "logAllGTPCommunication": False,
    "logSearchInfo": False,
    "startupPrintMessageToStderr": False,
    "nnCacheSizePowerOfTwo": 8,  # kata-raw-nn bypasses the cache
}
FIELD_NAME = re.compile(r"\b([a-z]\w+)\s")


class Evaluation(NamedTuple):
    """Every field is for the side to move."""

    priors: Array  # [actions] 0 for an illegal move
    value: float
    lead: float
    score_deviation: float  # the standard deviation of the final score
    ownership: Array  # [points]


class KataGoProgram(GtpProgram):
    def __init__(self, command: str, options: Mapping[str, object], size: int) -> None:
        """`options` are `model`, the path of a network, and keys of KataGo's configuration."""
        options = DEFAULT_OPTIONS | {"defaultBoardSize": size, **options}
        arguments = ["gtp", "-config", os.devnull]
        if model_path := options.pop("model", None):
            if not Path(str(model_path)).is_file():
                raise SetupError(f"teacher.options.model: there is no file {quote(model_path)}")
            arguments += ["-model", str(model_path)]
        overrides = ",".join(f"{name}={value}" for name, value in options.items())
        super().__init__(command, [*arguments, "-override-config", overrides])
        self.send_command(f"kata-set-rules {json.dumps(RULES)}")
        self.is_black_to_play = True

    def set_position(self, position: GoPosition) -> None:
        """KataGo gives Black the move after `set_position`, so the mover's stones become black."""
        stones = [f"B {point}" for point in position.spell_points(position.mover)]
        stones += [f"W {point}" for point in position.spell_points(position.opponent)]
        komi = position.get_area_komi()
        self.send_command(" ".join(["set_position", *stones]))
        self.send_command(f"komi {komi if position.first_player else -komi}")
        self.is_black_to_play = True

    def play(self, position: GoPosition, action: Action) -> None:
        self.send_command(f"play {'B' if self.is_black_to_play else 'W'} {position.spell(action)}")
        self.is_black_to_play = not self.is_black_to_play

    def evaluate_position(self, symmetry_index: int) -> Evaluation:
        response = self.send_command(f"kata-raw-nn {symmetry_index}")
        _, *parts = FIELD_NAME.split(response)
        sign = -1 if self.is_black_to_play else 1
        try:
            fields = {
                name: np.array(numbers.split(), float)
                for name, numbers in zip(parts[::2], parts[1::2], strict=True)
            }
            variance = fields["whiteScoreSelfplaySq"] - fields["whiteScoreSelfplay"] ** 2
            return Evaluation(
                priors=np.nan_to_num(np.append(fields["policy"], fields["policyPass"])),
                value=sign * (fields["whiteWin"] - fields["whiteLoss"]).item(),
                lead=sign * fields["whiteLead"].item(),
                score_deviation=max(variance.item(), 0) ** 0.5,
                ownership=sign * fields["whiteOwnership"],
            )
        except KeyError, ValueError:
            raise SetupError(f"{self.name} gave an invalid evaluation: {quote(response)}") from None
