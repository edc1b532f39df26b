"""A slow, plain search written from the formulas, and a synthetic game to run both searches in."""

import math
from dataclasses import dataclass, field

import numpy as np

from engine.search.interface import Roots, create_batch


@dataclass
class SyntheticGame:
    """A state is a number, and everything about it follows from that number."""

    actions: int
    rewards: bool
    terminal_rate: float = 0.1
    nan_state: int | None = None  # the state whose children have NaN values

    def step(self, state, action):
        return (state * 131 + action * 7919 + 1) % 1_000_003

    def get_lead(self, state):
        return state % 41 - 20

    def evaluate_state(self, state):
        rng = np.random.default_rng(state)
        logits = rng.normal(size=self.actions).astype(np.float32)
        value, reward, draw = rng.uniform([-1, -1, 0], 1).astype(np.float32).tolist()
        return logits, value, reward * self.rewards, draw, rng.random() < self.terminal_rate


class SyntheticDynamics:
    extra_node_bytes = 0

    def __init__(self, game, top_k=None):
        self.game = game
        self.max_legal_actions = game.actions
        self.top_k = top_k or game.actions
        self.batch = create_batch(64, 1, self.top_k)
        self.batch_sizes = []

    def evaluate_roots(self, nodes, states):
        logits, values, _, draws, _ = zip(*map(self.game.evaluate_state, states), strict=True)
        latents = np.array(states)[:, None]
        leads = list(map(self.game.get_lead, states))
        parts = latents, logits, values, draws, leads, latents[:, :0]
        return Roots(*(np.array(part, np.float32) for part in parts))

    def evaluate_leaves(self, rows):
        batch = self.batch
        self.batch_sizes.append(rows)
        for row in range(rows):
            parent = int(batch.latent[row, 0])
            state = self.game.step(parent, int(batch.action[row]))
            logits, value, reward, draw, is_terminal = self.game.evaluate_state(state)
            if parent == self.game.nan_state:
                value = math.nan
            priors = softmax(logits)
            order = np.argsort(-priors)[: batch.top_priors.shape[1]]
            batch.next_latent[row] = state
            batch.value[row] = value
            batch.reward[row] = reward
            batch.draw[row] = draw
            batch.lead[row] = self.game.get_lead(state)
            batch.game_over[row] = is_terminal
            batch.top_priors[row] = priors[order]
            batch.top_actions[row] = order


def softmax(logits):
    weights = np.exp(np.array(logits, np.float64) - max(logits))
    return weights / weights.sum()


@dataclass
class Node:
    state: int
    value: float
    reward: float
    is_terminal: bool
    priors: dict
    children: dict = field(default_factory=dict)
    returns: dict = field(default_factory=dict)  # by action, every return seen
    leads: list = field(default_factory=list)  # of every visit, for its side to move

    def n(self, action):
        return len(self.returns.get(action, ()))

    def q(self, action):
        return sum(self.returns[action]) / self.n(action)

    @property
    def visits(self):
        return sum(map(len, self.returns.values()))


class Reference:
    def __init__(self, game, state, legal, settings, top_k=None):
        self.game = game
        self.settings = settings
        self.top_k = top_k
        logits, value, *_ = game.evaluate_state(state)
        self.root = Node(
            state, value, 0, False, dict(zip(legal, softmax(logits[legal]), strict=True))
        )
        self.root.leads.append(game.get_lead(state))
        self.q_bounds = (-1, 1) if settings.discount < 0 else (value, value)

    def normalize(self, q):
        low, high = self.q_bounds
        return min(1, max(0, (q - low) / max(high - low, 0.01)))

    def compute_bonus(self, node, action):
        if not (self.settings.lead_weight and node.n(action)):
            return 0
        gain = -np.mean(node.children[action].leads) - np.mean(node.leads)
        return self.settings.lead_weight * gain / (abs(gain) + 8)

    def simulate(self, node, action, select):
        if action not in node.children:
            state = self.game.step(node.state, action)
            logits, value, reward, _, is_terminal = self.game.evaluate_state(state)
            priors = sorted(enumerate(softmax(logits)), key=lambda pair: -pair[1])[: self.top_k]
            node.children[action] = Node(state, value, reward, is_terminal, dict(priors))
            node.children[action].leads.append(self.game.get_lead(state))
            below = value
        elif (child := node.children[action]).is_terminal:
            child.leads.append(child.leads[0])
            below = child.value
        else:
            below = self.simulate(child, select(child), select)
        result = node.children[action].reward + self.settings.discount * below
        node.leads.append(-node.children[action].leads[-1])
        node.returns.setdefault(action, []).append(result)
        q_values = *self.q_bounds, node.q(action)
        self.q_bounds = min(q_values), max(q_values)
        return result

    def puct(self, node):
        total = 1 + node.visits
        c = self.settings.exploration + math.log((total + 19652 + 1) / 19652)
        mean = (node.value + sum(map(sum, node.returns.values()))) / total
        soft = {a: p ** (1 / self.settings.prior_temperature) for a, p in node.priors.items()}
        priors = {a: p / sum(soft.values()) * sum(node.priors.values()) for a, p in soft.items()}
        tried = sum(priors[action] for action in node.returns)
        untried_q = max(0, self.normalize(mean) - self.settings.reduction * math.sqrt(tried))

        def score(action):
            q = self.normalize(node.q(action)) if node.n(action) else untried_q
            q += self.compute_bonus(node, action)
            return q + priors[action] * math.sqrt(total) / (1 + node.n(action)) * c

        return max(node.priors, key=score)

    def improved_logits(self, node):
        weight = sum(node.priors[action] for action in node.returns) or 1
        mean_q = sum(node.priors[action] * node.q(action) for action in node.returns) / weight
        mixed = (node.value + node.visits * mean_q) / (1 + node.visits)
        scale = (50 + max(map(node.n, node.priors))) * self.settings.value_scale
        return {
            action: math.log(prior)
            + scale * self.normalize(node.q(action) if node.n(action) else mixed)
            + scale * self.compute_bonus(node, action)
            for action, prior in node.priors.items()
        }

    def improved_policy(self, node):
        logits = self.improved_logits(node)
        return dict(zip(logits, softmax(list(logits.values())), strict=True))

    def gumbel(self, node):
        policy = self.improved_policy(node)
        return max(policy, key=lambda action: policy[action] - node.n(action) / (1 + node.visits))

    def run_puct(self, simulations):
        """The move and the search policy."""
        root = self.root
        for _ in range(simulations):
            self.simulate(root, self.puct(root), self.puct)
        move = max(root.returns, key=lambda action: (root.n(action), root.q(action)))
        return move, {action: root.n(action) / simulations for action in root.priors}

    def run_gumbel(self, simulations, noise):
        root = self.root

        def ranked(actions):
            logits = self.improved_logits(root)
            return sorted(actions, key=lambda action: -(noise[action] + logits[action]))

        candidates = ranked(root.priors)[:16]
        rounds = max(1, math.ceil(math.log2(len(candidates))))
        while True:
            each = max(1, simulations // (rounds * len(candidates)))
            for action in (candidates * each)[: simulations - root.visits]:
                self.simulate(root, action, self.gumbel)
            if root.visits == simulations:
                return ranked(filter(root.n, candidates))[0], self.improved_policy(root)
            candidates = ranked(candidates)[: max(2, len(candidates) // 2)]
