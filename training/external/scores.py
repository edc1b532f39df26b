"""Chess and shogi engines' scores as training targets."""

import math

from engine.games.scores import MAX_NON_MATE_VALUE, centipawns_to_value


def score_to_targets(
    centipawns: float | None, mate: int | None, scale: float
) -> tuple[float, float]:
    """Return the value and the draw probability for a score. `scale` is in centipawns.

    A shorter mate has a higher value, so that the search makes progress in won positions. Scores
    carry no draw information, so the draw probability is a fixed function of the value.
    """
    if mate is not None:
        value = math.copysign(
            MAX_NON_MATE_VALUE + (1 - MAX_NON_MATE_VALUE) * 0.85 ** abs(mate), mate
        )
    else:
        value = centipawns_to_value(centipawns or 0, scale)
    return value, estimate_draw(value)


def estimate_draw(value: float) -> float:
    """Return a draw probability that leaves the weaker side little chance to win."""
    remainder = 1 - abs(value)
    return remainder - 0.4 * remainder**3


def score_to_centipawns(centipawns: float | None, mate: int | None) -> float:
    """Return a number that orders scores. Each move until mate costs 100 centipawns."""
    if mate is not None:
        return math.copysign(100_000 - 100 * abs(mate), mate)
    return centipawns or 0
