import math

import numpy as np
import pytest
import torch

from tests.helpers.trajectories import (
    CONNECT4,
    VECTOR,
    make_connect4_game,
    make_episode,
    make_unrolls,
    to_tensors,
)
from training.config import BoardShape, VectorShape
from training.learning.loss import compute_losses, unpack_bits
from training.networks import make_network
from training.replay.trajectory import TERMINATED, TRUNCATED

SHAPE = VectorShape(bins=11)


def test_a_zero_initialized_network_has_the_analytic_losses():
    network = make_network(SHAPE, VECTOR)
    for end, steps_with_targets in [(TERMINATED, 4), (TRUNCATED, 2)]:
        unrolls = make_unrolls(VECTOR, [make_episode([1, 2], [3, 2, 0], end)], [0], 4)
        losses = compute_losses(network, to_tensors(unrolls)).terms
        assert losses["policy"].item() == pytest.approx(1.25 * math.log(2))
        assert losses["value"].item() == pytest.approx(
            (1 + steps_with_targets / 4) * math.log(11), 1e-4
        )
        assert losses["reward"].item() == pytest.approx(steps_with_targets / 4 * math.log(11), 1e-4)


def test_the_latent_gradient_is_halved_at_each_step_and_the_target_has_none():
    network = make_network(SHAPE, VECTOR)
    scale = torch.tensor(1.0, requires_grad=True)
    network.representation = lambda observation: scale * (observation + 1).expand(-1, 32)
    network.dynamics = lambda latent, action: (latent, None)
    steps = make_episode([0, 0], [0, 0, 0], TRUNCATED)
    steps["observation"][:, 0] = 0, 0, 2
    unrolls = make_unrolls(VECTOR, [steps], [0], 2)
    losses = compute_losses(network, to_tensors(unrolls)).terms
    losses["consistency"].backward()
    # Only step 2 has an error: the loss is (1 - 3)^2 / 2, and its gradient -2 is halved twice.
    assert (losses["consistency"].item(), scale.grad.item()) == (2, -0.5)


def test_an_unroll_is_scaled_by_its_weight_and_reports_its_value_error():
    network = make_network(SHAPE, VECTOR)
    game = make_episode([1, 2], [3, -2, 0], TRUNCATED)
    unrolls = make_unrolls(VECTOR, [game], [0, 1], 2)
    unrolls.weight[:] = 1.5, 0.5
    losses = compute_losses(network, to_tensors(unrolls))
    assert losses.terms["policy"].item() == pytest.approx((1.5 * 1.5 + 0.5) / 2 * math.log(2))
    assert losses.value_errors.tolist() == pytest.approx([3, 2], abs=1e-4)


def test_bits_are_unpacked_in_numpys_order():
    packed = np.arange(256, dtype=np.uint8).reshape(2, -1)
    assert unpack_bits(torch.from_numpy(packed)).tolist() == np.unpackbits(packed, -1).tolist()


def test_the_loss_compiles_as_one_graph_and_is_close_in_bfloat16():
    network = make_network(BoardShape(blocks=1), CONNECT4)
    unrolls = to_tensors(
        make_unrolls(CONNECT4, [make_connect4_game("1212121")], [0, 3, 6], 3, predictions=1)
    )
    exact = compute_losses(network, unrolls).terms
    approximate = torch.compile(compute_losses, fullgraph=True, backend="eager")(
        network, unrolls, True
    )
    for name, term in approximate.terms.items():
        assert term.dtype == torch.float32
        assert term.item() == pytest.approx(exact[name].item(), rel=0.02)
