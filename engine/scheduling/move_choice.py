"""The move to play: the search's, unless the root check knows better."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

from engine.endings.proof import Proof
from engine.games.game import NO_ACTION, Action
from engine.games.referee import Referee
from engine.scheduling.request_state import RequestState
from engine.scheduling.root_check import RootCheck
from engine.scheduling.tasks import SearchReport

POINTS_PER_VALUE = 10  # the scale of a value that is derived from a lead


@dataclass
class MoveChoice:
    """Values are for the side to move. The dictionaries hold every allowed action."""

    action: Action
    value: float
    draw: float
    shares: dict[Action, float]  # the search policy
    qs: dict[Action, float]
    mate: int | None = None
    proof: Proof = field(default_factory=Proof)
    leads: dict[Action, float] = field(default_factory=dict)  # in points; empty without a referee

    def rank_actions(self) -> list[Action]:
        """Return `action`, then the others by falling share."""
        order = sorted(self.shares, key=self.shares.__getitem__, reverse=True)
        order.remove(self.action)
        return [self.action, *order]

    def force_action(self, action: Action) -> None:
        """Play `action`, whose Q is exact."""
        self.action = action
        self.value = self.qs[action]
        self.draw = float(self.value == 0)
        self.shares = {other: float(other == action) for other in self.shares}

    def restrict_actions(self, actions: list[Action]) -> None:
        """Play the first of `actions`, and spread the policy over them alone."""
        self.action = actions[0]
        total = sum(self.shares[action] for action in actions)
        kept = {action: self.shares[action] / total for action in actions} if total else {}
        self.shares = dict.fromkeys(self.shares, 0.0) | (kept or {self.action: 1.0})
        self.value = sum(share * self.qs[action] for action, share in self.shares.items())


def choose_move(
    state: RequestState, report: SearchReport, priors: dict[Action, float]
) -> MoveChoice:
    result = report.result
    actions = result.moves["action"].tolist()
    shares = dict(zip(actions, result.moves["policy"].tolist(), strict=True))
    qs = dict(zip(actions, result.moves["q"].tolist(), strict=True))
    choice = MoveChoice(result.action, result.value, result.draw, shares, qs)
    if state.referee:
        apply_leads(choice, state.referee, result.moves["lead"].tolist(), state.exact_values)
    if not (check := state.root_check):
        return choice

    if check.excluded:
        add_excluded_actions(choice, check.excluded)
    apply_bounds(choice, check)
    select_ending(choice, check, priors)
    if state.sampler and 1.0 not in check.exact_values.values():
        return choice  # a level's mistakes stand
    best_line = [action for action in report.lines[result.choice].tolist() if action != NO_ACTION]
    choice.proof = check.prove(
        choice.rank_actions(),
        best_line,
        choice.qs[choice.action],
        result.simulations,
        result.simulations == state.simulation_budget,
    )
    apply_proof(choice, check, priors)
    return choice


def apply_leads(
    choice: MoveChoice, referee: Referee, leads: list[float], counted: Collection[Action]
) -> None:
    """Set `choice.leads` from the search's `leads`, and from the count for `counted` actions."""
    offset = referee.lead_offset
    choice.leads = {action: lead + offset for action, lead in zip(choice.qs, leads, strict=True)}
    if abs(offset) >= 1:  # the network's values are for another komi
        choice.qs = {one: math.tanh(lead / POINTS_PER_VALUE) for one, lead in choice.leads.items()}
        choice.value = choice.qs[choice.action]
        choice.draw = 0.0
    if not referee.can_draw:
        choice.draw = 0.0
    if counted:
        choice.leads |= dict.fromkeys(counted, referee.count_final_score().lead)


def add_excluded_actions(choice: MoveChoice, excluded: list[Action]) -> None:
    """They were not searched, so each gets the lowest estimate of any action."""
    choice.shares |= dict.fromkeys(excluded, 0.0)
    choice.qs |= dict.fromkeys(excluded, min(choice.qs.values()))
    choice.leads |= dict.fromkeys(excluded, min(choice.leads.values()))


def apply_bounds(choice: MoveChoice, check: RootCheck) -> None:
    """Make each Q possible under the rules, and add the actions that end the game."""
    if (check.min_value, check.max_value) != (-1, 1):
        choice.value = check.clamp_value(choice.value)
        choice.qs = {action: check.clamp_value(q) for action, q in choice.qs.items()}
    # The search caps the Q of a concession only once it has visited it.
    overrated = [action for action in check.concessions if choice.qs.get(action, 0) > 0]
    choice.qs |= dict.fromkeys(overrated, 0.0)
    if choice.action in overrated:
        ranked = choice.rank_actions()
        choice.restrict_actions([action for action in ranked if choice.qs[action] > 0] or ranked)
    choice.qs |= check.exact_values
    choice.shares |= dict.fromkeys(check.exact_values, 0.0)


def select_ending(choice: MoveChoice, check: RootCheck, priors: dict[Action, float]) -> None:
    """Play the best move that ends the game, unless the chosen or most visited move is better."""
    losses = choice.proof.losses
    exact = {action: q for action, q in check.exact_values.items() if action not in losses}
    if not exact:
        return
    ending = max(exact, key=lambda action: (exact[action], priors[action]))
    solved = {*exact, *losses, *check.excluded}
    searched = [action for action in choice.shares if action not in solved]
    candidates = [max(searched, key=choice.shares.__getitem__)] if searched else []
    if choice.action in searched:
        candidates.append(choice.action)
    searched_q = min(max((choice.qs[action] for action in candidates), default=-1.0), 1.0)
    if choice.action in exact or exact[ending] + check.tolerance >= searched_q:
        choice.force_action(ending)


def apply_proof(choice: MoveChoice, check: RootCheck, priors: dict[Action, float]) -> None:
    """Play the shortest mate. Otherwise avoid the mated actions, or resist longest."""
    wins = choice.proof.wins
    losses = choice.proof.losses
    choice.qs |= dict.fromkeys(wins, 1.0) | dict.fromkeys(losses, -1.0)
    if wins:
        choice.force_action(min(wins, key=lambda action: len(wins[action])))
        choice.mate = choice.proof.get_mate(choice.action)
    elif len(losses) == len(choice.qs):
        choice.force_action(max(losses, key=lambda action: len(losses[action])))
        if check.cursor and not check.cursor.can_avoid_mate_by_claim():
            choice.mate = choice.proof.get_mate(choice.action)
    elif losses:
        choice.restrict_actions([one for one in choice.rank_actions() if one not in losses])
        select_ending(choice, check, priors)
