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
from training.config import BoardShape, LearnerSettings, VectorShape
from training.learning.learner import Learner
from training.networks import make_network
from training.replay.trajectory import TERMINATED

SHAPE = VectorShape(bins=11)


def test_uneven_chunks_give_the_gradient_and_losses_of_the_full_batch():
    network = make_network(BoardShape(blocks=1), CONNECT4)
    unrolls = to_tensors(
        make_unrolls(CONNECT4, [make_connect4_game("1212121")], [0, 1, 3, 5, 6], 3)
    )
    results = []
    for pieces in (1, 3):
        losses = Learner(network, LearnerSettings(pieces=pieces), "cpu").compute_gradients(unrolls)
        results.append(
            (losses.terms, losses.value_errors, [weight.grad for weight in network.parameters()])
        )
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("has_instructions", [False, True])
def test_a_cpu_learns_in_bfloat16_only_if_it_has_the_instructions(monkeypatch, has_instructions):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions})
    network = make_network(BoardShape(blocks=1), CONNECT4)
    unrolls = to_tensors(
        make_unrolls(CONNECT4, [make_connect4_game("1212121")], [0, 1, 3, 5, 6], 3)
    )
    gradients = []
    for bfloat16 in (False, True):
        Learner(network, LearnerSettings(bfloat16=bfloat16), "cpu").compute_gradients(unrolls)
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.parameters()]))
    assert torch.equal(*gradients) != has_instructions
    assert torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_cooling_anneals_the_learning_rate_to_zero():
    settings = LearnerSettings(cooling=0.5, decay_steps=10**9)
    rates = []
    learner = Learner(make_network(SHAPE, VECTOR), settings, "cpu")
    learner.step_count = 100
    for remaining in (1, 0.5, 0.25, 0):
        learner.step(
            make_unrolls(VECTOR, [make_episode([1], [1, 0], TERMINATED)], [0], 5), remaining
        )
        rates.append(learner.adam.param_groups[0]["lr"] / settings.learning_rate)
    assert rates == pytest.approx([1, 1, 0.5, 0])
