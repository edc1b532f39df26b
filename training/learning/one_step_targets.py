"""Reanalyse one step deep, in batches on the learner: off-policy policy and value targets.

As in Muesli (Hessel et al., 2021), the dynamics give the Q of each action, and those improve the
policy. Values are tree-backup returns (Precup et al., 2000), which follow the stored actions only
as far as the improved policy would. Old and exploratory episodes then remain valid data.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from engine.games.game import Array, Game
from training.config import Preset
from training.learning.loss import unpack_bits
from training.networks.network import Network
from training.networks.sampling import get_factored_policy
from training.replay.buffer import ReplayBuffer, StepTargets, Unrolls
from training.replay.trajectory import MAX_POLICY_ACTIONS, ONGOING, get_observations, is_searchable

Q_SCALE = 4.0  # the logits between the best action and the worst
CHUNK_ROWS = 2048  # pairs of a position and an action in one call, to fit a CPU's cache


def compute_qs(network: Network, latent: Tensor, action: Tensor, discount: float) -> Tensor:
    next_latent, reward_logits = network.dynamics(latent, action)
    assert reward_logits is not None
    next_value = network.decode(network.prediction(next_latent).value)[0]
    return network.decode(reward_logits)[0] + discount * next_value


def evaluate_actions(
    network: Network, latent: Tensor, legal: Tensor, noise: Tensor, discount: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the actions, logits and Qs [rows, k] of up to MAX_POLICY_ACTIONS actions per row.

    `legal` is [rows, bytes], as stored. `noise` [actions] is Gumbel noise, which samples the
    actions if there are more. Illegal actions pad a row, and have the logit -inf.
    """
    logits = network.prediction(latent).policy
    is_legal = unpack_bits(legal)[:, : logits.shape[1]].bool()
    logits = logits.where(is_legal, -torch.inf)
    actions = (logits + noise).topk(min(MAX_POLICY_ACTIONS, logits.shape[1])).indices
    rows, columns = is_legal.gather(1, actions).nonzero(as_tuple=True)
    qs = latent.new_zeros(actions.shape)
    qs[rows, columns] = compute_qs(network, latent[rows], actions[rows, columns], discount)
    return actions, logits.gather(1, actions), qs


def evaluate_samples(
    network: Network, latent: Tensor, taken_actions: Tensor, discount: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Like `evaluate_actions`, with coordinates [rows, k, dimensions] as the actions.

    The first is the stored action. The others are drawn from the policy, so their logits are equal.
    """
    policy = get_factored_policy(network)
    assert policy
    samples = policy.draw_samples(network.prediction(latent).policy)
    samples[:, 0] = taken_actions
    latents = latent.repeat_interleave(samples.shape[1], 0)
    qs = compute_qs(network, latents, samples.flatten(0, 1), discount).view(samples.shape[:2])
    return samples, torch.zeros_like(qs), qs


def improve_policy(
    logits: Tensor, qs: Tensor, smallest_range: float, prior_weight: float
) -> Tensor:
    """Return probabilities [rows, k]. As in Gumbel search, each row's Qs are scaled to 0..1."""
    is_legal = logits.isfinite()
    highest = qs.where(is_legal, -torch.inf).amax(1, keepdim=True)
    lowest = qs.where(is_legal, torch.inf).amin(1, keepdim=True)
    extent = (highest - lowest).clamp(min=smallest_range)
    advantages = (qs - highest) / extent * Q_SCALE
    return (prior_weight * logits + advantages).softmax(1)


def compute_tree_backups(
    steps: Array, values: Array, taken_qs: Array, traces: Array, discount: float, depth: int
) -> Array:
    """Return `values` [steps], corrected by the TD errors of up to `depth` stored actions.

    `taken_qs` are the Qs of the stored actions, and `traces` their weights, from 0 to 1.
    """
    traces = (traces * (steps["end"] == ONGOING))[:-1]
    errors = steps["reward"][:-1] + discount * values[1:] - taken_qs[:-1]
    corrections = np.zeros_like(values)
    for _ in range(depth):
        corrections[:-1] = traces * (errors + discount * corrections[1:])
    return np.asarray(values + corrections)


@torch.no_grad()
def reanalyse_one_step(
    network: Network, steps: Array, preset: Preset, game: Game, rng: np.random.Generator
) -> Array:
    """Replace the policies and values of `steps`, which are concatenated trajectories.

    Return `network.make_step_targets` of the steps that `is_searchable` selects.
    """
    device = next(network.parameters()).device
    settings = preset.replay
    discount = preset.search.discount
    rows = np.flatnonzero(is_searchable(steps["end"]))
    columns = get_observations(game, steps, rows), steps["legal"][rows], steps["action"][rows]
    observations, legal, taken_actions = (torch.from_numpy(column).to(device) for column in columns)
    action_count = len(game.action_names)
    chunk_size = CHUNK_ROWS // min(MAX_POLICY_ACTIONS, action_count)
    latents = [network.representation(chunk) for chunk in observations.split(chunk_size)]
    if factored_policy := get_factored_policy(network):
        factored_policy.resample_quantiles(rng)
        pairs = zip(latents, taken_actions.split(chunk_size), strict=True)
        chunks = [evaluate_samples(network, *inputs, discount) for inputs in pairs]
    else:
        noise = torch.from_numpy(rng.gumbel(size=action_count)).to(device, torch.float32)
        pairs = zip(latents, legal.split(chunk_size), strict=True)
        chunks = [evaluate_actions(network, *inputs, noise, discount) for inputs in pairs]
    actions, logits, qs = map(torch.cat, zip(*chunks, strict=True))
    smallest_range = preset.search.smallest_range * network.reward_unit
    policy = improve_policy(logits, qs, smallest_range, settings.prior_weight)

    if game.sampled_actions:
        is_taken = torch.arange(action_count, device=device) == 0
    else:
        is_taken = actions == taken_actions[:, None]
    sums = [policy * qs, is_taken * qs, is_taken * policy / policy.amax(1, keepdim=True)]
    totals = np.zeros((len(sums), len(steps)), np.float32)  # a terminal state has value 0
    totals[:, rows] = torch.stack(sums).sum(2).cpu().numpy()
    values, taken_qs, traces = totals
    traces = settings.td_lambda * traces**settings.trace_exponent
    depth = len(steps) if settings.td_steps == "outcome" else settings.td_steps
    steps["value"] = compute_tree_backups(steps, values, taken_qs, traces, discount, depth)
    if space := game.sampled_actions:  # the target is over the bins of all dimensions
        weights = policy.cpu().numpy() / len(space.low)
        policy = torch.from_numpy(space.sum_bin_weights(actions.cpu().numpy(), weights))
        actions = torch.arange(space.policy_size).expand_as(policy)
    policy, order = policy.topk(steps["policy"].shape[1])
    steps["policy"][rows] = policy.cpu().numpy()
    steps["policy_actions"][rows] = actions.gather(1, order).cpu().numpy()
    return network.make_step_targets(observations, torch.cat(latents)).cpu().numpy()


def generate_reanalysed_batches(
    network: Network, replay: ReplayBuffer, preset: Preset, window: int, rng: np.random.Generator
) -> Iterator[Unrolls[Array]]:
    """Yield batches without end, each from trajectories that `network` has just reanalysed."""
    shape = preset.replay.one_step_interval, preset.learner.batch
    # Bootstrapping from the best of several noisy Qs would otherwise inflate values without limit.
    rewards = replay.steps["reward"][replay.get_newest_rows(window)]
    horizon = 1 / max(1 - preset.search.discount, 1e-9)
    value_bounds = horizon * rewards.min(initial=0), horizon * rewards.max(initial=0)
    while True:
        trajectories = replay.sample_trajectories(rng, math.prod(shape), window)
        rows = np.concatenate(trajectories or [replay.get_newest_rows(window)])
        steps = replay.steps[rows]
        targets = reanalyse_one_step(network, steps, preset, replay.game, rng)
        steps["value"] = steps["value"].clip(*value_bounds)
        replay.steps[rows] = steps
        if replay.game.frames:
            # Encoding screens is most of the cost, so each one starts an unroll and is a target.
            rows = rows[is_searchable(steps["end"])]
            indices = np.zeros(len(replay.steps), np.intp)
            indices[rows] = np.arange(len(rows))
            step_targets = StepTargets(targets, indices)
            batches = np.resize(rng.permutation(rows), shape)
        else:
            step_targets = None
            batches = rng.choice(rows, shape)
        for start_rows in batches:
            yield replay.make_unrolls(start_rows, preset.learner, rng, step_targets)
