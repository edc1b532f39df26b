"""mctx, compiled whole by JAX, from observations to visit counts."""

from functools import partial

import jax
import jax.numpy as jnp
import mctx
import numpy as np

from benchmarks.peers import (
    DISCOUNT,
    VALUE_SCALE,
    create_roots,
    create_weights,
    measure_rate,
    serve_requests,
)


def make_search(algorithm, workload, fixed_bounds):
    """With `fixed_bounds` it is a game of two players, whose Q lies in -1..1."""

    def recurrent(params, key, action, latent):
        hidden = jax.nn.relu((latent + params["action"][action]) @ params["first"])
        latent = jnp.tanh(hidden @ params["second"])
        heads = latent @ params["heads"]
        discount = jnp.full(len(latent), -1.0 if fixed_bounds else DISCOUNT)
        step = mctx.RecurrentFnOutput(
            reward=heads[:, -1], discount=discount, prior_logits=heads[:, :-2], value=heads[:, -2]
        )
        return step, latent

    if algorithm == "puct":
        policy = partial(mctx.muzero_policy, dirichlet_fraction=0.0, temperature=0.0)
        bounded = partial(mctx.qtransform_by_min_max, min_value=-1.0, max_value=1.0)
    else:
        policy = partial(mctx.gumbel_muzero_policy, gumbel_scale=0.0)
        mixed = mctx.qtransform_completed_by_mix_value
        bounded = partial(mixed, value_scale=VALUE_SCALE / 2, rescale_values=False)

    @jax.jit
    def search(params, observations):
        latent = jnp.tanh(observations)
        heads = latent @ params["heads"]
        root = mctx.RootFnOutput(prior_logits=heads[:, :-2], value=heads[:, -2], embedding=latent)
        options = {"qtransform": bounded} if fixed_bounds else {}
        found = policy(params, jax.random.key(0), root, recurrent, workload.simulations, **options)
        tree = found.search_tree
        return found.action, tree.children_visits[:, 0], tree.node_visits

    params = jax.device_put(create_weights(workload.actions))
    observations = create_roots(workload.batch)
    compiled = search.lower(params, observations).compile()
    return lambda observations: jax.device_get(compiled(params, observations))


def measure(kind, algorithm, workload):
    search = make_search(algorithm, workload, kind == "visits")
    depths = []
    if kind == "visits":
        return [array.tolist() for array in search(create_roots(workload.batch))[:2]]

    def run_search(observations):
        # A simulation visits the root and each node down to its leaf.
        depths.append(search(observations)[2].sum(1).mean())

    return measure_rate(workload, run_search), (
        float(np.mean(depths)) - 1
    ) / workload.simulations - 1


if __name__ == "__main__":
    serve_requests(measure)
