"""mctx on the bundled chess model's weights: float32 on the CPU, and float16 on a GPU."""

from functools import partial

import jax
import jax.numpy as jnp
import mctx
import numpy as np
import safetensors.numpy
from jax.nn import relu

from benchmarks.peers import serve_requests
from benchmarks.peers.chess import measure_rate, read_positions
from engine.dynamics import LearnedDynamics
from engine.model import WEIGHTS, Model
from training.config import BoardShape
from training.networks import make_network


def normalize(x):
    centered = x.astype(jnp.float32) - x.mean(-1, keepdims=True, dtype=jnp.float32)
    variance = jnp.square(centered).mean(-1, keepdims=True)
    return (centered * jax.lax.rsqrt(variance + 1e-5)).astype(x.dtype)


class ChessNetwork:
    """`BoardNetwork` in JAX, on a chess model's weights."""

    def __init__(self, model, dtype):
        self.shape = BoardShape(**model.manifest.network)
        buffers = {k: v.numpy() for k, v in make_network(self.shape, model.game).named_buffers()}
        arrays = safetensors.numpy.load(model.files[WEIGHTS]) | buffers
        for block in range(self.shape.blocks):
            patterns = arrays[f"trunk.{block}.patterns"]
            arrays[f"trunk.{block}.mixing"] = patterns[:, buffers["offsets"]].reshape(-1, 64, 64)
        self.params = {
            name: jnp.asarray(array, dtype if array.dtype == np.float32 else jnp.int32)
            for name, array in arrays.items()
        }

    def apply_linear(self, name, x):
        x = x @ self.params[f"{name}.weight"].T
        return x + self.params[f"{name}.bias"].ravel() if f"{name}.bias" in self.params else x

    def apply_channel_linear(self, name, x):
        return self.params[f"{name}.weight"] @ x + self.params[f"{name}.bias"]

    def represent(self, observation):
        return normalize(self.params["codes.weight"])[observation]

    def step(self, latent, action):
        params = self.params
        linear = self.apply_linear
        squares = params["move.action_squares"][action]
        selector = params["move.one_hot"][squares]
        features = jnp.concatenate([selector @ latent, params["move.place"][squares]], 2)
        kind = params["move.kind.weight"][params["move.action_kinds"][action]]
        move = relu(linear("move.read", features.reshape(len(action), -1)) + kind)
        move = relu(linear("move.think", move))
        latent += selector.mT @ linear("move.edit", move).reshape(len(action), 2, -1)
        reaction = linear("move.react", latent) + params["move.react_place"]
        reaction = relu(reaction + linear("move.announce", move)[:, None])
        return normalize(latent + linear("move.settle", reaction))[:, params["move.turn"]]

    def apply_pair_head(self, name, x):
        query, key, vote = (
            self.apply_channel_linear(f"{name}.{part}", x).reshape(-1, x.shape[1] // 64, 64)
            for part in ("query", "key", "vote")
        )
        products = jnp.einsum("cbi,cbj->bij", query, key).reshape(-1, 4096)
        products = products[:, self.params[f"{name}.pairs"][0]]
        votes = vote.transpose(1, 0, 2).reshape(len(products), -1)[
            :, self.params[f"{name}.special"][0]
        ]
        votes = jnp.pad(votes, ((0, 0), (products.shape[1] - votes.shape[1], 0)))
        return (products + votes + self.params[f"{name}.bias"]).astype(jnp.float32)

    def predict(self, latent):
        """Return policy logits, legality logits and value."""
        linear = self.apply_channel_linear
        width = self.shape.width
        x = linear("widen", latent.reshape(-1, self.shape.latent).T).reshape(width, -1, 64)
        x = (x + self.params["place"]).reshape(width, -1)
        for block in (f"trunk.{index}" for index in range(self.shape.blocks)):
            messages = relu(linear(f"{block}.send", x)).reshape(self.shape.patterns, -1, 64)
            mixed = (messages @ self.params[f"{block}.mixing"]).reshape(width, -1)
            x += linear(
                f"{block}.update", relu(linear(f"{block}.hidden", jnp.concatenate([x, mixed])))
            )
        features = relu(linear("pool", x)).reshape(-1, len(latent), 64)
        pooled = jnp.concatenate([features.mean(2), features.max(2)]).T
        verdict = self.apply_linear("verdict.2", relu(self.apply_linear("verdict.0", pooled)))
        wdl = jax.nn.softmax(verdict[:, :3].astype(jnp.float32))
        return (
            self.apply_pair_head("policy", x),
            self.apply_pair_head("legal", x),
            wdl[:, 0] - wdl[:, 2],
        )


def make_search(network, algorithm, simulations):
    """Return a function from observations and illegal-action masks to actions and mean depth."""

    def recurrent(params, key, action, latent):
        latent = network.step(latent, action)
        logits, legal, value = network.predict(latent)
        logits += jnp.log(jnp.square(jax.nn.sigmoid(legal)) + 1e-4)
        zeros = jnp.zeros_like(value)
        step = mctx.RecurrentFnOutput(
            reward=zeros, discount=zeros - 1, prior_logits=logits, value=value
        )
        return step, latent

    if algorithm == "puct":
        bounded = partial(mctx.qtransform_by_min_max, min_value=-1.0, max_value=1.0)
        policy = partial(
            mctx.muzero_policy, dirichlet_fraction=0.0, temperature=0.0, qtransform=bounded
        )
    else:
        policy = partial(mctx.gumbel_muzero_policy, gumbel_scale=0.0)

    @jax.jit
    def search(observations, illegal):
        latent = network.represent(observations)
        logits, _, value = network.predict(latent)
        root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=latent)
        key = jax.random.key(0)
        output = policy((), key, root, recurrent, simulations, invalid_actions=illegal)
        visits = output.search_tree.node_visits.sum(1).mean()
        return output.action, (visits - 1) / simulations - 1

    return search


def check_network(network, model, positions):
    """Fail unless the JAX network's value after one step is the engine's."""
    dynamics = LearnedDynamics(model)
    actions = np.array([position.legal_actions()[0] for position in positions])
    dynamics.batch.latent[: len(actions)] = dynamics.evaluate_positions(positions).latent
    dynamics.batch.action[: len(actions)] = actions
    dynamics.evaluate_leaves(len(actions))

    @jax.jit
    def evaluate(observations):
        return network.predict(network.step(network.represent(observations), actions))[2]

    values = evaluate(np.stack([position.observation() for position in positions]))
    np.testing.assert_allclose(values, dynamics.batch.value[: len(actions)], atol=0.05)


def measure(device, algorithm, workload):
    assert (jax.default_backend() == "cpu") == (device == "cpu"), f"JAX is not on {device}"
    model = Model.load("chess")
    network = ChessNetwork(model, jnp.float32 if device == "cpu" else jnp.float16)
    positions = read_positions(model.game)
    check_network(network, model, positions[:4])
    depths = []

    def encode(group):
        illegal = np.ones((len(group), workload.actions), bool)
        for row, position in enumerate(group):
            illegal[row, position.legal_actions()] = False
        return np.stack([position.observation() for position in group]), illegal

    search = make_search(network, algorithm, workload.simulations)
    compiled = search.lower(*encode(positions[: workload.batch])).compile()

    def run(group):
        depths.append(jax.device_get(compiled(*encode(group)))[1])

    return measure_rate(device, workload, positions, run), float(np.mean(depths))


if __name__ == "__main__":
    serve_requests(measure)
