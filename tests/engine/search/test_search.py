from collections import Counter

import numpy as np
import pytest

from engine.search import kernels
from engine.search.interface import create_batch
from engine.search.searcher import NonFiniteOutputError, Search, Searcher
from engine.search.settings import SearchSettings, get_device_schedule
from tests.helpers.reference import Reference, SyntheticDynamics, SyntheticGame, softmax


def index_by_action(result, column):
    return dict(zip(result.moves["action"].tolist(), result.moves[column].tolist(), strict=True))


def sample_legal_actions(game, state):
    rng = np.random.default_rng(state)
    return sorted(rng.permutation(game.actions)[: rng.integers(1, game.actions + 1)].tolist())


@pytest.mark.parametrize("algorithm", ["puct", "gumbel"])
@pytest.mark.parametrize(("discount", "lead_weight"), [(-1.0, 0), (-1.0, 0.2), (0.9, 0)])
@pytest.mark.parametrize(("actions", "top_k"), [(3, None), (7, None), (24, 5)])
def test_a_batch_of_different_searches_equals_the_reference(
    algorithm, discount, lead_weight, actions, top_k
):
    game = SyntheticGame(actions, rewards=discount > 0)
    settings = SearchSettings(
        discount=discount,
        lead_weight=lead_weight,
        leaves=1,
        value_scale=0.3,
        prior_temperature=1.5 if top_k else 1.0,
    )
    budgets = dict(enumerate([1, 2, 5, 16, 17, 33, 50, 50, 120, 120]))
    searches = [
        Search(state, sample_legal_actions(game, state), budget, settings, algorithm)
        for state, budget in budgets.items()
    ]
    for search in searches[::2]:
        if algorithm == "gumbel":
            search.temperature = 1.0
            search.rng = np.random.default_rng(search.position)

    results = Searcher(SyntheticDynamics(game, top_k)).search(searches)

    for search, result in zip(searches, results, strict=True):
        reference = Reference(game, search.position, search.actions, settings, top_k)
        root = reference.root
        if algorithm == "puct":
            move, policy = reference.run_puct(search.simulations)
        else:
            rng = np.random.default_rng(search.position)
            draws = rng.gumbel(scale=search.temperature, size=len(search.actions))
            noise = dict(zip(sorted(root.priors, key=root.priors.get)[::-1], draws, strict=True))
            move, policy = reference.run_gumbel(search.simulations, noise)
        assert index_by_action(result, "visits") == {
            action: root.n(action) for action in root.priors
        }
        assert index_by_action(result, "policy") == pytest.approx(policy, abs=1e-5)
        for action in root.returns:
            assert index_by_action(result, "q")[action] == pytest.approx(root.q(action), abs=1e-6)
            if lead_weight:
                lead = -np.mean(root.children[action].leads)
                assert index_by_action(result, "lead")[action] == pytest.approx(lead, abs=1e-4)
        assert result.action == move


class DecidedGame(SyntheticGame):
    """Each action ends the game. Action 0 is the likeliest, and 3 has the largest lead."""

    def __init__(self, outcomes):
        super().__init__(actions=4, rewards=False)
        self.outcomes = outcomes

    def step(self, state, action):
        return 1 + action

    def get_lead(self, state):
        return -5 * state

    def evaluate_state(self, state):
        return np.array([0.3, 0.2, 0.1, 0]), -self.outcomes[state - 1] * bool(state), 0, 0, True


@pytest.mark.parametrize("algorithm", ["puct", "gumbel"])
@pytest.mark.parametrize(
    ("outcomes", "lead_weight", "action"),
    [([1, 1, 1, 1], 0, 0), ([1, 1, 1, 1], 0.1, 3), ([1, 1, 1, 0.6], 0.1, 2)],
)
def test_a_larger_lead_decides_only_between_equal_outcomes(
    algorithm, outcomes, lead_weight, action
):
    search = Search(0, range(4), 800, SearchSettings(lead_weight=lead_weight), algorithm)
    (result,) = Searcher(SyntheticDynamics(DecidedGame(outcomes))).search([search])
    assert result.action == action
    assert index_by_action(result, "q") == pytest.approx(dict(enumerate(outcomes)))
    assert result.value <= 1 + 1e-9


@pytest.mark.parametrize(
    ("choice_scale", "temperature", "action"), [(0, 0, 0), (12, 0, 3), (12, 0.001, 0)]
)
def test_choice_scale_prefers_a_higher_q_to_slightly_more_visits_at_temperature_0(
    choice_scale, temperature, action
):
    settings = SearchSettings(exploration=20, choice_scale=choice_scale, leaves=1)
    search = Search(0, range(4), 100, settings, "puct", temperature, rng=np.random.default_rng(0))
    (result,) = Searcher(SyntheticDynamics(DecidedGame([0, 0, 0, 0.2]))).search([search])
    visits = index_by_action(result, "visits")
    assert max(visits, key=visits.get) == 0
    assert result.action == action


@pytest.mark.parametrize("algorithm", ["puct", "gumbel"])
def test_a_lone_search_fills_batches_and_other_traffic_does_not_change_it(algorithm):
    game = SyntheticGame(7, rewards=False, terminal_rate=0.02)
    settings = SearchSettings(leaves=16)
    dynamics = SyntheticDynamics(game)
    searcher = Searcher(dynamics)

    def search(state, simulations=400):
        return Search(state, range(7), simulations, settings, algorithm)

    (alone,) = searcher.search([search(1)])
    assert 16 <= max(dynamics.batch_sizes) <= 20
    assert len(dynamics.batch_sizes) < 100
    assert alone.moves["visits"].sum() == alone.simulations == 400
    concurrent = searcher.search([search(state, 50 * state) for state in range(2, 9)] + [search(1)])
    assert concurrent[-1].moves.tolist() == alone.moves.tolist()
    assert not searcher.pool.nodes["virtual_visits"][:2000].any()


@pytest.mark.parametrize(
    ("leaves", "simulations", "size"), [(1, 2500, 1), (8, 800, 8), (8, 2500, 16)]
)
def test_steps_exceed_leaves_only_in_a_long_parallel_search(leaves, simulations, size):
    dynamics = SyntheticDynamics(SyntheticGame(7, rewards=False, terminal_rate=0))
    settings = SearchSettings(leaves=leaves, exploration=8)
    Searcher(dynamics).search([Search(1, range(7), simulations, settings)])
    assert max(dynamics.batch_sizes[:-1]) == size


def test_fewer_leaves_than_the_default_do_not_shrink_the_steps_of_a_gpu():
    assert get_device_schedule(SearchSettings(leaves=8)) == get_device_schedule(SearchSettings())


def test_more_searches_than_fit_take_turns_and_return_every_node():
    searcher = Searcher(SyntheticDynamics(SyntheticGame(3, rewards=True)), tree_bytes=20_000)
    capacity = searcher.unreserved
    settings = SearchSettings(discount=0.9)
    results = searcher.search([Search(state, range(3), 30, settings) for state in range(300)])
    assert capacity < 250
    assert [result.simulations for result in results] == [30] * 300
    assert searcher.unreserved == capacity
    counters = searcher.pool.counters[0]
    node = counters["free_node"]
    free = []
    while node >= 0:
        free.append(node)
        node = searcher.pool.next_node[node]
    assert sorted(free) == list(range(searcher.slot_count, counters["unused_node"]))
    assert len(free) <= capacity


def test_a_stream_of_instant_searches_does_not_starve_a_long_one():
    searcher = Searcher(SyntheticDynamics(SyntheticGame(3, rewards=False, terminal_rate=0)))
    long = Search(0, range(3), 100, SearchSettings(leaves=1))
    searcher.admit(long)
    for state in range(10):
        searcher.admit(instant := Search(state, range(3), 0, SearchSettings()))
        assert searcher.run() == [instant]
        searcher.release(instant)
    assert searcher.get_result(long).simulations == 10


def test_nan_in_one_row_fails_that_search_alone():
    searcher = Searcher(SyntheticDynamics(SyntheticGame(3, rewards=False, nan_state=2)))
    searches = [Search(state, range(3), 20, SearchSettings()) for state in (1, 2, 3)]
    for search in searches:
        searcher.admit(search)
    assert searcher.run() == [searches[1]]
    with pytest.raises(NonFiniteOutputError, match="not finite"):
        searcher.get_result(searches[1])
    searcher.release(searches[1])
    while not searcher.run():
        pass
    assert np.isfinite(searcher.get_result(searches[0]).value)


@pytest.mark.parametrize("algorithm", ["puct", "gumbel"])
@pytest.mark.parametrize("temperature", [0.5, 1.0])
def test_the_bare_policy_is_sampled_at_its_temperature(algorithm, temperature):
    game = SyntheticGame(3, rewards=False)
    rng = np.random.default_rng(0)
    settings = SearchSettings()
    searches = [
        Search(5, range(3), 0, settings, algorithm, temperature, rng=rng) for _ in range(4000)
    ]
    counts = Counter(result.action for result in Searcher(SyntheticDynamics(game)).search(searches))
    expected = softmax(game.evaluate_state(5)[0] / temperature)
    assert [counts[action] / 4000 for action in range(3)] == pytest.approx(expected, abs=0.03)


def test_root_noise_is_a_quarter_of_the_prior():
    game = SyntheticGame(3, rewards=False)
    rng = np.random.default_rng(0)
    searches = [
        Search(5, range(3), 0, SearchSettings(), dirichlet_alpha=0.3, rng=rng) for _ in range(2000)
    ]
    policies = [
        index_by_action(result, "policy")
        for result in Searcher(SyntheticDynamics(game)).search(searches)
    ]
    means = [np.mean([policy[action] for policy in policies]) for action in range(3)]
    assert means == pytest.approx(0.75 * softmax(game.evaluate_state(5)[0]) + 0.25 / 3, abs=0.01)


def assert_tree_is_consistent(searcher, node, discount):
    """Recompute a subtree's visits and values from its leaves. Returns the sum of its values."""
    record = searcher.pool.nodes[node]
    assert record["virtual_visits"] == 0
    if record["state"] == kernels.GAME_OVER:
        return record["visits"] * float(record["value"])
    value_sum = float(record["value"])
    children = searcher.pool.nodes[searcher.get_children(node)]
    assert record["visits"] == 1 + children["visits"].sum()
    assert len(set(children["action"])) == len(children)
    for index, child in zip(searcher.get_children(node), children, strict=True):
        below = assert_tree_is_consistent(searcher, index, discount)
        returns = child["visits"] * float(child["reward"]) + discount * below
        assert child["q"] == pytest.approx(returns / child["visits"], abs=1e-6)
        value_sum += returns
    return value_sum


@pytest.mark.parametrize("algorithm", ["puct", "gumbel"])
@pytest.mark.parametrize("discount", [-1.0, 0.9])
def test_large_overlapping_steps_give_one_exact_tree_whatever_the_batch_size(algorithm, discount):
    game = SyntheticGame(7, rewards=discount > 0, terminal_rate=0.01)
    settings = SearchSettings(discount=discount, exploration=4, value_scale=0.001)
    moves = []
    for row_count in (50, 1024):
        dynamics = SyntheticDynamics(game)
        dynamics.batch = create_batch(row_count, 1, 7)
        searcher = Searcher(dynamics)
        searcher.get_schedule = lambda one: get_device_schedule(one)._replace(
            large_ramp=4, overlap_leaves=100
        )
        search = Search(1, range(7), 3000, settings, algorithm)
        searcher.admit(search)
        searcher.admit(Search(2, range(7), row_count, settings, algorithm))
        while search not in searcher.run():
            pass
        assert_tree_is_consistent(searcher, search.slot, discount)
        moves.append(searcher.get_result(search).moves)
    assert max(dynamics.batch_sizes) > 200
    assert moves[0]["visits"].sum() == 3000
    assert moves[0].tolist() == moves[1].tolist()


def test_visits_that_descend_together_are_shared_as_sequential_ones_are():
    game = SyntheticGame(7, rewards=False, terminal_rate=0)
    settings = SearchSettings(exploration=8)
    searcher = Searcher(SyntheticDynamics(game))
    searcher.get_schedule = get_device_schedule
    (result,) = searcher.search([Search(3, range(7), 2000, settings)])
    _, expected = Reference(game, 3, list(range(7)), settings).run_puct(2000)
    assert index_by_action(result, "policy") == pytest.approx(expected, abs=0.03)


def test_releasing_a_search_drops_its_queued_leaves():
    game = SyntheticGame(7, rewards=False)
    searcher = Searcher(SyntheticDynamics(game))
    searches = [Search(state, range(7), 200, SearchSettings(), "gumbel") for state in range(30)]
    expected = searcher.search(searches[-1:])[0].moves.tolist()
    for search in searches:
        searcher.admit(search)
    searcher.run(until=0)
    for search in searches[:-1]:
        searcher.release(search)
    searcher.admit(Search(99, range(7), 1000, SearchSettings()))  # reuses a slot, and nodes
    assert searcher.run() == searches[-1:]
    assert searcher.get_result(searches[-1]).moves.tolist() == expected


def test_a_tree_of_finished_games_spends_its_budget_and_still_meets_a_deadline():
    searcher = Searcher(SyntheticDynamics(SyntheticGame(3, rewards=False, terminal_rate=1)))
    search = Search(0, range(3), 100_000, SearchSettings())
    searcher.admit(search)
    assert searcher.run() == []
    while not searcher.run():
        pass
    assert searcher.get_result(search).simulations == 100_000


def test_large_searches_leave_a_quarter_of_the_pool_and_small_ones_do_not_block_them():
    searcher = Searcher(SyntheticDynamics(SyntheticGame(3, rewards=False)), tree_bytes=1 << 20)

    def admit(simulations):
        return searcher.admit(Search(0, range(3), simulations, SearchSettings()))

    assert admit(50)
    assert admit(searcher.max_simulations)
    assert not admit(searcher.capacity // 8)
    assert admit(50)


def expand_one_leaf(latent, priors, top_k):
    """Return the batch whose row is the child of a leaf that was given these outputs."""
    dynamics = SyntheticDynamics(SyntheticGame(len(priors), rewards=False), top_k)
    batch = create_batch(1, len(latent), len(priors))
    dynamics.batch = batch
    roots = dynamics.evaluate_roots([0], [0])._replace(latent=latent[None])
    dynamics.evaluate_roots = lambda *_: roots
    batch.next_latent[0] = latent
    batch.top_priors[0] = priors
    dynamics.evaluate_leaves = lambda _: None
    searcher = Searcher(dynamics)
    searcher.search([Search(0, [0], 2, SearchSettings(leaves=1))])
    return batch, searcher.pool.actions[searcher.slot_count]


def test_a_large_latent_is_rounded_to_float16_and_a_small_one_is_exact():
    rng = np.random.default_rng(0)
    latent = (rng.normal(size=1024) * 10 ** rng.uniform(-7, 4, 1024)).astype(np.float32)
    priors = np.full(3, 1 / 3)
    assert expand_one_leaf(latent, priors, 3)[0].latent[0].tolist() == latent.astype("f2").tolist()
    assert expand_one_leaf(latent[:99], priors, 3)[0].latent[0].tolist() == latent[:99].tolist()


@pytest.mark.parametrize("decimals", [1, 2, 9])  # fewer make more ties
def test_a_node_keeps_the_highest_of_all_priors(decimals):
    priors = np.random.default_rng(0).dirichlet(np.full(300, 0.05)).round(decimals)
    _, actions = expand_one_leaf(np.zeros(1, np.float32), priors, 24)
    assert len(set(actions)) == 24
    assert sorted(priors[actions]) == sorted(priors)[-24:]
