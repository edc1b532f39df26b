"""Conversions of values to and from centipawns, and to win, draw and loss probabilities."""

import math

MAX_NON_MATE_VALUE = 0.95  # the limit of centipawn scores; higher values denote mates


def centipawns_to_value(centipawns: float, scale: float) -> float:
    return MAX_NON_MATE_VALUE * math.tanh(centipawns / scale)


def value_to_centipawns(value: float, scale: float) -> int:
    return round(scale * math.atanh(max(-0.999, min(value / MAX_NON_MATE_VALUE, 0.999))))


def compute_wdl(value: float, draw: float) -> tuple[float, float, float]:
    """Return win, draw and loss probabilities whose expectation is `value`, clamping `draw`."""
    draw = max(0.0, min(float(draw), 1 - abs(value)))
    upset = max(0.0, (1 - abs(value) - draw) / 2)  # exactly 0 if `draw` was clamped
    return upset + max(0.0, value), draw, upset + max(0.0, -value)
