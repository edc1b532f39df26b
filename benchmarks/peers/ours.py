"""Our search, on the same network, exported as any trained model is."""

from functools import cache

import numpy as np
import torch
from torch import nn

from benchmarks.peers import (
    DISCOUNT,
    VALUE_SCALE,
    WIDTH,
    create_roots,
    create_weights,
    measure_rate,
)
from engine.dynamics import LearnedDynamics
from engine.games.vector import VectorGame
from engine.search.searcher import Search, Searcher
from engine.search.settings import SearchSettings
from training.config import VectorShape
from training.networks.export import Exporter
from training.networks.network import Network, Prediction

TOP_K = 24


def create_linear(matrix):
    layer = nn.Linear(*matrix.shape)
    layer.load_state_dict({"weight": matrix.T, "bias": torch.zeros(matrix.shape[1])})
    return layer


class SmallNetwork(Network):
    latent_size = WIDTH

    def __init__(self, actions):
        super().__init__()
        tensors = {name: torch.from_numpy(array) for name, array in create_weights(actions).items()}
        self.action = nn.Embedding.from_pretrained(tensors["action"])
        self.layers = nn.Sequential(
            create_linear(tensors["first"]),
            nn.ReLU(),
            create_linear(tensors["second"]),
            nn.Tanh(),
        )
        self.policy, self.value, self.reward = map(
            create_linear, tensors["heads"].split([actions, 1, 1], 1)
        )

    def representation(self, observation):
        return observation.tanh()

    def dynamics(self, latent, action):
        latent = self.layers(latent + self.action(action))
        return latent, self.reward(latent)

    def prediction(self, latent):
        return Prediction(self.policy(latent), self.value(latent))

    def encode(self, value, draw):
        return value

    def decode(self, logits):
        return logits, None


@cache
def export_model(actions, top_k):
    options = {"env": "none", "actions": actions, "start": [0.0] * WIDTH}
    network = SmallNetwork(actions)
    shape = VectorShape(top_k=top_k)
    exporter = Exporter(network, shape, VectorGame(**options), options, SearchSettings())
    return exporter.export(network, {})


def make_search(algorithm, workload, top_k, **settings):
    model = export_model(workload.actions, min(top_k, workload.actions))
    searcher = Searcher(LearnedDynamics(model))
    settings = SearchSettings(value_scale=VALUE_SCALE, **settings)

    def search(observations):
        positions = map(model.game.create_position, observations)
        budget = workload.simulations
        return searcher.search(
            [Search(one, one.legal_actions(), budget, settings, algorithm) for one in positions]
        )

    return searcher, search


def measure_speed(algorithm, workload, leaves):
    """Simulations a second, and the mean depth of a simulation."""
    searcher, search = make_search(algorithm, workload, TOP_K, discount=DISCOUNT, leaves=leaves)
    search(create_roots(max(16, workload.batch)))  # which also binds the buffers
    visits = searcher.pool.nodes["visits"][: searcher.pool.counters["unused_node"][0]]
    depth = visits[searcher.slot_count :].sum() / (max(16, workload.batch) * workload.simulations)
    return measure_rate(workload, search), float(depth)


def count_visits(algorithm, workload):
    """With all priors, one leaf, Q in -1..1, and an unvisited move at the bottom of that."""
    settings = {"discount": -1.0, "leaves": 1, "reduction": 1e9}
    _, search = make_search(algorithm, workload, workload.actions, **settings)
    results = search(create_roots(workload.batch))
    counts = [np.sort(result.moves, order="action")["visits"].tolist() for result in results]
    return [result.action for result in results], counts
