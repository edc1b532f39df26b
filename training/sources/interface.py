"""The interface of a source of trajectories."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from engine.games.game import Array
from engine.model import Model


@dataclass(frozen=True)
class SkipReason:
    """Why a recorded game was not imported. A Counter groups them, and keeps the first number."""

    file_name: str
    cause: str
    game_number: int = field(compare=False)

    def __str__(self) -> str:
        return f"{self.file_name}: {self.cause} (first in game {self.game_number})"


class Experience(NamedTuple):
    trajectories: list[Array]
    returns: list[float]  # of the episodes that ended, in games with rewards
    skip_reasons: list[SkipReason]


class Shard(NamedTuple):
    """An actor's rank among the run's actors, which divide recorded games round-robin."""

    rank: int = 0
    actor_count: int = 1


SINGLE_SHARD = Shard()


class Source(Protocol):
    def generate_experience(self, model: Model, position_count: int) -> Experience:
        """Process about `position_count` positions, and return the completed trajectories."""

    def get_state(self) -> dict[str, Any]:
        """Return plain data from which `restore_state` resumes exactly."""

    def restore_state(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...
