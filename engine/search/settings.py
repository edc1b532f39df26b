"""A model's search settings, and the number of leaves that a search has in flight."""

from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from engine.contract import MAX_SIMULATIONS, Algorithm, Schema
from engine.search.kernels import GUMBEL_ACTIONS, MAX_LOOKAHEAD_DEPTH

DEFAULT_LEAVES = 16
MAX_LEAVES = 64
MAX_DEVICE_ROWS = 1024
LOOKAHEAD_NEEDS_REWARDS = "lookahead is for games with rewards; use puct or gumbel"


class SearchSettings(Schema):
    """Stored in a model's manifest. Q is on a scale of 0..1 throughout."""

    simulations: int = Field(50, ge=0, le=MAX_SIMULATIONS)
    algorithm: Algorithm = "puct"  # of a request that names none
    discount: float = Field(-1.0, ge=-1, le=1)  # negative where players alternate
    exploration: float = Field(1.25, ge=0)  # PUCT's c1
    reduction: float = Field(0.15, ge=0)  # PUCT: how far below its parent an unvisited move starts
    prior_temperature: float = Field(1.0, ge=1)  # PUCT: above 1 flattens the priors
    # PUCT at temperature 0: the move has the highest ln(visits) + choice_scale * Q.
    choice_scale: float = Field(0.0, ge=0)
    value_scale: float = Field(1.0, ge=0)  # Gumbel's c_scale
    smallest_range: float = Field(0.01, gt=0)  # closer Qs are noise, and are not stretched to 0..1
    # Board games with a score: the most that a larger lead adds to a move's Q in selection.
    lead_weight: float = Field(0.0, ge=0, le=0.5)
    leaves: int = Field(DEFAULT_LEAVES, ge=1, le=MAX_LEAVES)  # see LeafSchedule
    ramp: int = Field(8, ge=1, le=MAX_SIMULATIONS)
    # How many actions lookahead expands at each node, by depth from the root.
    lookahead_widths: list[Annotated[int, Field(ge=1, le=GUMBEL_ACTIONS)]] = Field(
        [6, 2, 1, 1], min_length=1, max_length=MAX_LOOKAHEAD_DEPTH
    )
    lookahead_lambda: float = Field(0.8, ge=0, le=1)  # 0 is the one-step return, 1 the longest

    @model_validator(mode="after")
    def check_algorithm(self) -> Self:
        if not self.supports_algorithm(self.algorithm):
            raise ValueError(f"algorithm: {LOOKAHEAD_NEEDS_REWARDS}")
        return self

    def supports_algorithm(self, algorithm: Algorithm) -> bool:
        return algorithm != "lookahead" or self.discount >= 0


class LeafSchedule(NamedTuple):
    """After n simulations, a search's leaves in flight are the larger of

    min(initial_leaves + n / ramp, leaves) and min(n / large_ramp, max_leaves).
    """

    initial_leaves: int
    ramp: int
    leaves: int
    large_ramp: int
    max_leaves: int
    max_visits_per_leaf: int  # bounds the collisions of a step
    overlap_leaves: int  # above this, the leaves form two steps that overlap


def get_host_schedule(settings: SearchSettings) -> LeafSchedule:
    """On a CPU, time grows with the rows of a batch, so small steps cost little."""
    return LeafSchedule(
        initial_leaves=1,
        ramp=settings.ramp,
        leaves=settings.leaves,
        large_ramp=128,
        max_leaves=1 if settings.leaves == 1 else DEFAULT_LEAVES,
        max_visits_per_leaf=3,
        overlap_leaves=MAX_LEAVES,
    )


def get_device_schedule(settings: SearchSettings) -> LeafSchedule:
    """On a GPU, any batch costs as much as hundreds of rows, so steps grow with the tree."""
    if settings.leaves == 1:
        return get_host_schedule(settings)
    leaves = max(settings.leaves, DEFAULT_LEAVES)
    return LeafSchedule(
        initial_leaves=leaves // 2,
        ramp=1,
        leaves=leaves * 7 // 4,
        large_ramp=64,
        max_leaves=2 * MAX_DEVICE_ROWS,
        max_visits_per_leaf=16,
        overlap_leaves=MAX_DEVICE_ROWS // 2,
    )
