"""Tree reuse, on a synthetic game whose every node can be checked against its true state."""

from dataclasses import dataclass

import numpy as np
import pytest

from engine.search import kernels, reuse
from engine.search.kernels import NONE
from engine.search.searcher import Search, Searcher
from engine.search.settings import SearchSettings, get_device_schedule
from tests.helpers.reference import SyntheticDynamics, SyntheticGame, softmax

GAME = SyntheticGame(5, rewards=False, terminal_rate=0.03)
SETTINGS = SearchSettings(leaves=16, ramp=2)


@dataclass(frozen=True)
class SyntheticPosition:
    state: int

    def observation(self):
        return np.array([self.state])

    def is_legal(self, action):
        return True

    def play(self, action):
        return SyntheticPosition(GAME.step(self.state, action))


@pytest.fixture
def searcher():
    return Searcher(SyntheticDynamics(GAME), tree_bytes=200_000, slots=4)


def create_search(state, simulations, actions=range(GAME.actions), **options):
    position = SyntheticPosition(state)
    return Search(state, actions, simulations, SETTINGS, reuse_position=position, **options)


def start_search(searcher, search):
    assert searcher.admit(search)
    searcher.start()
    return search


def finish_search(searcher, search):
    while search not in searcher.run():
        pass
    return searcher.get_result(search)


def follow_best_line(searcher, search, plies):
    """Return the state and the node at the end of the most visited line."""
    state = search.position
    node = search.slot
    for _ in range(plies):
        if children := searcher.get_children(node):
            node = children[0]
            state = GAME.step(state, searcher.pool.nodes["action"].item(node))
    return state, node


def get_child_statistics(searcher, node):
    children = searcher.pool.nodes[searcher.get_children(node)]
    return {int(child["action"]): (child["visits"], child["q"]) for child in children}


def check_subtree(searcher, node, state):
    """Check every node against its true state, and return the number of descendants."""
    record = searcher.pool.nodes[node]
    children = searcher.get_children(node)
    statistics = searcher.pool.nodes[children]
    assert record["value"] == GAME.evaluate_state(state)[1]
    assert record["virtual_visits"] == 0
    assert len(set(statistics["action"])) == len(children)
    assert (statistics["parent"] == node).all()
    if record["state"] != kernels.GAME_OVER:
        assert record["visits"] == 1 + statistics["visits"].sum()
        expected_sum = record["value"] + statistics["q"] @ statistics["visits"]
        assert record["value_sum"] == pytest.approx(expected_sum)
    return sum(
        1 + check_subtree(searcher, child, GAME.step(state, int(action)))
        for child, action in zip(children, statistics["action"], strict=True)
    )


def count_allocated_nodes(searcher):
    counters = searcher.pool.counters[0]
    count = counters["unused_node"] - searcher.slot_count
    node = counters["free_node"]
    while node != NONE:
        count -= 1
        node = searcher.pool.next_node[node]
    return count


@pytest.mark.parametrize("plies", [0, 1, 2])
def test_a_search_inherits_the_statistics_below_its_position(searcher, plies):
    first = start_search(searcher, create_search(1, 300))
    finish_search(searcher, first)
    state, node = follow_best_line(searcher, first, plies)
    expected = {
        action: (visits, q)
        for action, (visits, q) in get_child_statistics(searcher, node).items()
        if visits >= 300 * reuse.MIN_VISIT_FRACTION
    }
    searcher.release(first)
    searcher.trim_memory()

    second = start_search(searcher, create_search(state, 400))
    assert get_child_statistics(searcher, second.slot) == expected != {}
    assert searcher.get_result(second).simulations == 0
    result = finish_search(searcher, second)
    assert result.moves["visits"].sum() == 400
    assert result.simulations == 400 - sum(visits for visits, _ in expected.values())
    assert check_subtree(searcher, second.slot, state) == count_allocated_nodes(searcher)


def test_the_new_root_has_its_own_actions_priors_and_concessions(searcher, monkeypatch):
    monkeypatch.setattr(reuse, "MIN_VISIT_FRACTION", 0)
    first = start_search(searcher, create_search(1, 300))
    finish_search(searcher, first)
    excluded, conceding, *others = get_child_statistics(searcher, first.slot)
    searcher.release(first)

    actions = [action for action in range(GAME.actions) if action != excluded]
    second = start_search(searcher, create_search(1, 300, actions, at_best_drawn=[conceding]))
    assert set(get_child_statistics(searcher, second.slot)) == set(others)
    moves = finish_search(searcher, second).moves
    assert sorted(moves["action"]) == actions
    assert moves["q"][moves["action"] == conceding] <= 0
    priors = dict(zip(actions, softmax(GAME.evaluate_state(1)[0][actions]), strict=True))
    for child in searcher.pool.nodes[searcher.get_children(second.slot)]:
        assert child["prior"] == pytest.approx(priors[child["action"]])


@pytest.mark.parametrize("has_overlapping_steps", [False, True])
def test_interrupted_searches_leak_no_node_and_lose_no_leaf(searcher, has_overlapping_steps):
    if has_overlapping_steps:
        searcher.get_schedule = lambda one: get_device_schedule(one)._replace(overlap_leaves=4)
    rng = np.random.default_rng(0)
    state = 1
    requeued_count = 0
    for _ in range(60):
        search = create_search(state, int(rng.choice([0, 60, 250])))
        assert searcher.admit(search)
        if rng.random() < 0.9:
            searcher.start()
            requeued_count += len(search.inherited.waiting_nodes) if search.inherited else 0
            for _ in range(rng.integers(12)):
                searcher.run(until=0)
            if rng.random() < 0.4:
                finish_search(searcher, search)
                node_count = check_subtree(searcher, search.slot, state)
                assert node_count == count_allocated_nodes(searcher) <= search.simulations
            state, _ = follow_best_line(searcher, search, rng.integers(4))
        searcher.release(search)
    searcher.search([Search(1, [0], 1, SETTINGS)])
    assert requeued_count > 0
    assert count_allocated_nodes(searcher) == 0
    assert searcher.unreserved == searcher.capacity


def test_no_latent_is_inherited_for_more_than_the_maximum_age(searcher):
    has_inherited = []
    state = 1
    for _ in range(reuse.MAX_LATENT_AGE + 3):
        search = start_search(searcher, create_search(state, 400))
        has_inherited.append(search.inherited is not None)
        finish_search(searcher, search)
        state, node = follow_best_line(searcher, search, 1)
        assert not search.inherited or node in search.inherited.children
        searcher.release(search)
    assert has_inherited == [False, *[True] * reuse.MAX_LATENT_AGE, False, True]


def test_a_retained_tree_neither_changes_nor_excludes_another_search(searcher):
    size = searcher.max_simulations
    (expected,) = searcher.search([Search(1, range(GAME.actions), size, SETTINGS)])
    searcher.search([create_search(1, size)])
    (result,) = searcher.search([Search(1, range(GAME.actions), size, SETTINGS)])
    assert result.moves.tolist() == expected.moves.tolist()
