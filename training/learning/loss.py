"""The MuZero loss over a K-step unroll. Its shapes are static, so a CUDA graph can capture it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from training.networks.network import Network, Prediction
from training.replay.buffer import Unrolls

HUBER_LEAD = 4.0  # the error in points above which the loss of the lead is linear


class Losses(NamedTuple):
    terms: dict[str, Tensor]  # scalar means over the batch, with recurrent steps scaled by 1/K
    value_errors: Tensor  # [batch] the absolute error of each unroll's first value
    accuracy: Tensor  # [K + 1] top-1 policy accuracy by unroll step; NaN without a target


def unpack_bits(packed: Tensor) -> Tensor:
    """Return [..., 8 * bytes] from [..., bytes], in NumPy's bit order."""
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed.device)
    return (packed[..., None] >> shifts).flatten(-2) & 1


def gather_steps(latents: Tensor, steps: Tensor) -> Tensor:
    """Return the rows [n * batch, size] of `latents` [K + 1, batch, size] at `steps` [n, batch]."""
    batch_size = steps.shape[1]
    rows = steps * batch_size + torch.arange(batch_size, device=steps.device)
    return latents.flatten(0, 1).index_select(0, rows.flatten())


def unroll_dynamics(network: Network, unrolls: Unrolls[Tensor]) -> tuple[Tensor, Tensor | None]:
    """Return the latents [K + 1, batch, size] and any reward logits [K, batch, bins]."""
    latents = [network.representation(unrolls.observation[0])]
    rewards = []
    for action in unrolls.action:
        halved = (latents[-1] + latents[-1].detach()) / 2  # the same latent, with half the gradient
        latent, reward = network.dynamics(halved, action)
        latents.append(latent)
        if reward is not None:
            rewards.append(reward)
    return torch.stack(latents).float(), torch.stack(rewards).float() if rewards else None


@torch.no_grad()
def compute_step_targets(network: Network, unrolls: Unrolls[Tensor]) -> Tensor:
    """Return [(C - 1) * batch, size], for the steps after the first that have an observation."""
    if len(unrolls.observation) == 1:
        return unrolls.step_targets.flatten(0, 1)
    observations = unrolls.observation[1:].flatten(0, 1)
    return network.make_step_targets(observations, network.representation(observations).float())


def compute_losses(network: Network, unrolls: Unrolls[Tensor], bfloat16: bool = False) -> Losses:
    device = unrolls.weight.device
    steps = unrolls.prediction_steps
    with torch.autocast(device.type, torch.bfloat16, bfloat16, cache_enabled=False):
        latents, reward_logits = unroll_dynamics(network, unrolls)
        heads = network.prediction(gather_steps(latents, steps))
        compared_latents = gather_steps(latents, unrolls.representation_steps[1:])
        motion_logits = network.predict_motion(compared_latents)
        step_targets = compute_step_targets(network, unrolls)
    weights = unrolls.weight / len(unrolls.weight)
    prediction = Prediction._make(
        None if logits is None else logits.float().unflatten(0, steps.shape) for logits in heads
    )

    target_latents, target_motion = step_targets.tensor_split([latents.shape[-1]], 1)
    step_losses = {"consistency": (compared_latents - target_latents).square().mean(-1)}
    if motion_logits is not None:
        step_losses["motion"] = functional.binary_cross_entropy_with_logits(
            motion_logits.float(), target_motion, reduction="none"
        ).sum(-1)
    terms = {
        name: (loss.view(-1, len(weights)) * unrolls.has_observation[1:]).mean(0)
        for name, loss in step_losses.items()
    }
    if reward_logits is not None:
        target = network.encode(unrolls.reward, torch.zeros_like(unrolls.reward))
        terms["reward"] = (
            network.compute_target_loss(reward_logits, target) * unrolls.has_reward
        ).mean(0)
    for name, loss in compute_prediction_losses(network, prediction, unrolls).items():
        masked = loss * unrolls.has_targets
        terms[name] = masked[0] + masked[1:].mean(0)

    with torch.no_grad():
        value_errors = (network.decode(prediction.value[0])[0] - unrolls.value[0]).abs()
        step_mask = steps[..., None] == torch.arange(len(latents), device=device)
        has_policy = step_mask & (unrolls.policy[..., :1] > 0)  # targets are in descending order
        top_actions = prediction.policy.argmax(-1, True)
        is_correct = has_policy & (top_actions == unrolls.policy_actions[..., :1])
    means = {name: (term * weights).sum() for name, term in terms.items()}
    accuracy = is_correct.sum((0, 1)) / has_policy.sum((0, 1))
    return Losses(means, value_errors.nan_to_num(0), accuracy)


def compute_prediction_losses(
    network: Network, prediction: Prediction, unrolls: Unrolls[Tensor]
) -> dict[str, Tensor]:
    """Return the unmasked loss [P, batch] of each head."""
    log_priors = prediction.policy.log_softmax(-1).gather(-1, unrolls.policy_actions.long())
    value_target = network.encode(unrolls.value, unrolls.draw)
    value_target = value_target.where(~unrolls.value.isnan()[..., None], 0)
    losses = {
        "policy": -(unrolls.policy * log_priors).sum(-1),
        "value": network.compute_target_loss(prediction.value, value_target),
    }
    binary_loss = functional.binary_cross_entropy_with_logits
    if prediction.game_over is not None:
        game_over = unrolls.game_over.float()
        losses["game_over"] = binary_loss(prediction.game_over, game_over, reduction="none")
    if prediction.legal is not None:
        legal = unpack_bits(unrolls.legal)[..., : prediction.legal.shape[-1]].float()
        legal_loss = binary_loss(prediction.legal, legal, reduction="none").sum(-1)
        losses["legal"] = legal_loss * legal.amax(-1)  # a terminal state has no legal action
        if prediction.extra_turn is not None:
            extra_turn = unrolls.extra_turn.float()
            losses["extra_turn"] = binary_loss(prediction.extra_turn, extra_turn, reduction="none")
    if prediction.lead is not None and prediction.ownership is not None:
        has_score = ~unrolls.lead.isnan()
        lead_loss = functional.smooth_l1_loss(
            prediction.lead, unrolls.lead.nan_to_num(0), reduction="none", beta=HUBER_LEAD
        )
        ownership_loss = binary_loss(
            2 * prediction.ownership, (1 + unrolls.ownership) / 2, reduction="none"
        )
        losses["lead"] = lead_loss * has_score
        losses["ownership"] = ownership_loss.mean(-1) * has_score
    return losses
