"""Compares a model's outputs on some backend with the CPU's."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from engine.dynamics import EncodedPosition, LearnedDynamics
from engine.games.game import Array
from engine.inference.device_dynamics import BATCH_SIZES, DeviceDynamics
from engine.inference.session import Backend
from engine.model import INITIAL, RECURRENT, Model
from engine.search.interface import Roots
from engine.search.kernels import Batch

SAMPLE_COUNT = 13
DEPTH = 3
LEAD_UNIT = 10  # points; a lead is a sum over the board, so its rounding errors add up


def get_tolerance(backend: Backend) -> float:
    return 0.05 if backend.float16 else 0.002


def read_roots(model: Model, roots: Roots) -> Array:
    """Return [rows, outputs]: each scalar, the ownership and, unless sampled, each prior.

    Rounding can move a sampled action into the next bin, and so change the priors of samples.
    The values at the next depth still depend on the samples.
    """
    columns = [roots.value, roots.draw, roots.lead / LEAD_UNIT, roots.ownership]
    if not model.game.sampled_actions:
        weights = np.exp(roots.logits - roots.logits.max(1, keepdims=True))
        columns.append(weights / weights.sum(1, keepdims=True))
    return np.column_stack(columns)


def read_leaves(model: Model, batch: Batch, row_count: int) -> Array:
    """Return [rows, outputs]: each scalar and, unless sampled, each prior less the `top_k`th.

    The subtraction makes the choice among actions that tie for the last rank irrelevant.
    """
    lead = batch.lead / LEAD_UNIT
    scalars = batch.value, batch.reward, batch.draw, batch.game_over, batch.extra_turn, lead
    outputs = np.column_stack([scalar[:row_count] for scalar in scalars])
    if model.game.sampled_actions:
        return outputs
    action_count = len(model.game.action_names)
    top_k = model.manifest.top_k
    top_priors = batch.top_priors[:row_count]
    lowest = np.sort(top_priors)[:, [-top_k]] if top_k < action_count else 0
    priors = np.zeros((row_count, action_count), np.float32)
    np.put_along_axis(priors, batch.top_actions[:row_count], np.maximum(top_priors - lowest, 0), 1)
    return np.column_stack([outputs, priors])


def unroll_samples(
    model: Model,
    dynamics: LearnedDynamics | DeviceDynamics,
    root_samples: Array,
    leaf_samples: Array,
    nodes: Array,
) -> Iterator[tuple[Array, Array]]:
    """Yield each depth's samples and outputs. `nodes` is [DEPTH + 1, SAMPLE_COUNT].

    A sample is a fixed observation and actions. The arguments say which sample each row holds.
    """
    rng = np.random.default_rng(0)
    observations = model.game.sample_observations(SAMPLE_COUNT, rng)
    action_count = len(model.game.action_names)
    actions = rng.integers(action_count, size=(DEPTH, SAMPLE_COUNT))
    positions = list(map(EncodedPosition, observations[root_samples]))
    roots = dynamics.evaluate_roots(nodes[0, root_samples].tolist(), positions)
    yield root_samples, read_roots(model, roots)
    batch = dynamics.batch
    latents = np.zeros((SAMPLE_COUNT, batch.latent.shape[1]), np.float32)
    latents[root_samples] = roots.latent
    row_count = len(leaf_samples)
    for depth in range(DEPTH):
        samples = np.roll(leaf_samples, depth)
        batch.parent[:row_count] = nodes[depth, samples]
        batch.node[:row_count] = nodes[depth + 1, samples]
        batch.action[:row_count] = actions[depth, samples]
        batch.latent[:row_count] = latents[samples]
        dynamics.evaluate_leaves(row_count)
        latents[samples] = batch.next_latent[:row_count]
        yield samples, read_leaves(model, batch, row_count)


def measure_differences(
    model: Model, dynamics: LearnedDynamics | DeviceDynamics
) -> Iterator[float]:
    """Yield each call's largest difference from the CPU's outputs. Above 1 it is relative.

    On a device, every batch size is run several times, on nodes from all over the pool.
    """
    in_order = np.arange(SAMPLE_COUNT)
    nodes = np.zeros((DEPTH + 1, SAMPLE_COUNT), np.int64)
    expected = [
        outputs[np.argsort(samples)]
        for samples, outputs in unroll_samples(
            model, LearnedDynamics(model), in_order, in_order, nodes
        )
    ]
    rng = np.random.default_rng(0)
    row_counts = [(SAMPLE_COUNT, SAMPLE_COUNT)] * 2
    if isinstance(dynamics, DeviceDynamics):
        # The last unroll returns to the smallest sizes, with padding.
        sizes = zip(cycle(BATCH_SIZES[INITIAL]), BATCH_SIZES[RECURRENT], strict=False)
        row_counts = [*sizes, (SAMPLE_COUNT, SAMPLE_COUNT)]
    for root_count, leaf_count in row_counts:
        if isinstance(dynamics, DeviceDynamics):
            last_node = dynamics.scratch_node - 1  # a buffer that is too large fails at its end
            nodes = rng.choice(last_node, nodes.shape, replace=False)
            nodes[1, 0] = last_node
        root_samples = rng.permutation(root_count) % SAMPLE_COUNT
        leaf_samples = rng.permutation(leaf_count) % SAMPLE_COUNT
        calls = unroll_samples(model, dynamics, root_samples, leaf_samples, nodes)
        for reference, (samples, outputs) in zip(expected, calls, strict=True):
            scale = np.maximum(1, abs(reference[samples]))
            yield float(np.max(abs(outputs - reference[samples]) / scale))


def measure_difference(model: Model, dynamics: LearnedDynamics | DeviceDynamics) -> float:
    return float(np.max(list(measure_differences(model, dynamics))))
