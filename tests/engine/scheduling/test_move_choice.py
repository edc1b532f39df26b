import math

import pytest

from engine.games.chess import Chess
from engine.scheduling.move_choice import MoveChoice, select_ending
from engine.scheduling.root_check import RootCheck


@pytest.mark.parametrize(("chosen_q", "expected"), [(0.1, "Kf6"), (-0.1, "Qg6")])
def test_a_stalemate_replaces_only_a_chosen_move_that_is_no_better(chosen_q, expected):
    position = Chess().read({"fen": "7k/8/8/4K3/8/8/8/6Q1 w"})
    stalemate, most_visited, chosen = map(position.parse, ("Qg6", "Qa1", "Kf6"))
    shares = {most_visited: 0.6, chosen: 0.4, stalemate: 0.0}
    qs = {most_visited: -0.2, chosen: chosen_q, stalemate: 0.0}
    choice = MoveChoice(chosen, chosen_q, 0.0, shares, qs)
    select_ending(choice, RootCheck(position, list(shares), 0, math.inf, True), shares)
    assert choice.action == position.parse(expected)
