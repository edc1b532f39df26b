"""LightZero's C++ trees, around the same network in PyTorch."""

from types import SimpleNamespace

import numpy as np
import torch
from easydict import EasyDict
from lzero.mcts import GumbelMuZeroMCTSCtree, MuZeroMCTSCtree

from benchmarks.peers import DISCOUNT, create_weights, measure_rate, serve_requests


class Network(torch.nn.Module):
    def __init__(self, actions):
        super().__init__()
        self.tensors = {
            name: torch.from_numpy(array) for name, array in create_weights(actions).items()
        }

    def recurrent_inference(self, latent, action):
        tensors = self.tensors
        hidden = ((latent + tensors["action"][action.view(-1)]) @ tensors["first"]).relu()
        latent = (hidden @ tensors["second"]).tanh()
        heads = latent @ tensors["heads"]
        return SimpleNamespace(
            latent_state=latent,
            policy_logits=heads[:, :-2],
            value=heads[:, -2],
            reward=heads[:, -1],
        )


def measure(kind, algorithm, workload):
    config = {"num_simulations": workload.simulations, "discount_factor": DISCOUNT, "device": "cpu"}
    config |= {
        "env_type": "not_board_games",
        "max_num_considered_actions": min(16, workload.actions),
    }
    config["model"] = {"support_scale": 1, "categorical_distribution": False}
    tree = (MuZeroMCTSCtree if algorithm == "puct" else GumbelMuZeroMCTSCtree)(EasyDict(config))
    tree.inverse_scalar_transform_handle = lambda number: number  # these heads are plain numbers
    network = Network(workload.actions)
    batch = workload.batch

    def search(observations):
        latent = np.tanh(observations)
        heads = latent @ network.tensors["heads"].numpy()
        roots = tree.roots(batch, [list(range(workload.actions))] * batch)
        values = [heads[:, -2].tolist()] * (algorithm == "gumbel")
        roots.prepare_no_noise([0.0] * batch, *values, heads[:, :-2].tolist(), [-1] * batch)
        tree.search(roots, network, latent, [-1] * batch)
        return roots.get_distributions()

    return measure_rate(workload, search), None  # its trees do not expose their depth


if __name__ == "__main__":
    torch.set_num_threads(1)
    serve_requests(measure)
