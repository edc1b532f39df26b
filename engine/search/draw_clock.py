"""A count of plies that ends the game in a draw, such as chess's fifty-move rule.

The network does not see the count. This describes it as data, so that a latent search can follow
it along a line of actions without a position.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

FADE_PLIES = 60  # values fall linearly to 0 over the last plies of a clock


class DrawClock(NamedTuple):
    """Side 0 is to move at the root, and squares are numbered from its view."""

    plies_left: int  # at least 1; the game is drawn after that many, unless the last one mates
    moves: NDArray[Any]  # uint8 [side, action, (origin, target)]
    # bool [square, side, (origin, target)]: whether a move by that side resets the clock, if the
    # piece that is now on the square is then on the move's origin, or on its target.
    resets: NDArray[Any]

    @property
    def scale(self) -> float:
        """The factor for the value of a line that neither resets the clock nor ends the game."""
        return min(1.0, self.plies_left / FADE_PLIES)

    def can_reset(self, actions: NDArray[Any]) -> bool:
        """Return whether one of the root's `actions` resets the clock."""
        return bool(self.resets[self.moves[0, actions], 0, [0, 1]].any())
