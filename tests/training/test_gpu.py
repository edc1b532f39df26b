"""Training's GPU paths. Where possible, a test also runs on the CPU."""

import copy
import threading

import pytest
import torch

from engine.inference.session import CPU
from engine.inference.verification import get_tolerance, measure_difference
from engine.model import Model
from tests.helpers.models import make_constant_model
from tests.helpers.trajectories import CONNECT4, make_connect4_game, make_unrolls, to_tensors
from training.config import BoardShape, LearnerSettings, SelfPlaySettings
from training.learning.captured_step import prefetch
from training.learning.learner import Learner
from training.networks import make_network
from training.networks.torch_graph import TorchDynamics, open_gpu_dynamics
from training.sources.target_search import TargetSearchFactory

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA GPU")


@pytest.mark.parametrize("name", ["cartpole", "chess", "go9", "pong"])
def test_pytorch_dynamics_match_onnx_runtime(name):
    model = Model.load(name)
    assert measure_difference(model, TorchDynamics(model, CPU)) < 1e-4


@needs_gpu
@pytest.mark.parametrize("name", ["cartpole", "chess", "go9", "pong"])
def test_an_actors_gpu_dynamics_match_onnx_runtime(name):
    model = Model.load(name)
    dynamics = TargetSearchFactory(SelfPlaySettings(gpu=True), None).load_dynamics(model)
    assert dynamics.backend.device == "cuda"
    assert measure_difference(model, dynamics) <= get_tolerance(dynamics.backend)


@pytest.mark.skipif(torch.cuda.is_available(), reason="PyTorch finds a CUDA GPU")
def test_an_actor_without_a_gpu_searches_on_the_cpu():
    factory = TargetSearchFactory(SelfPlaySettings(gpu=True), None)
    assert factory.load_dynamics(Model.load("cartpole")).backend.device == "cpu"


def test_new_weights_are_loaded_into_the_existing_pytorch_dynamics():
    model = Model.load("connect4")
    new_model = make_constant_model("connect4", win_logit=1.0)
    dynamics = open_gpu_dynamics(model) or TorchDynamics(model, CPU)
    assert measure_difference(new_model, dynamics) > 0.1  # on a GPU, this captures the graphs
    dynamics.load_weights(new_model)
    assert measure_difference(new_model, dynamics) <= get_tolerance(dynamics.backend)


@needs_gpu
def test_a_captured_step_gives_each_new_batch_the_cpus_gradient():
    network = make_network(BoardShape(blocks=1), CONNECT4)
    game = make_connect4_game("1111112323232")
    cpu, gpu = (
        Learner(copy.deepcopy(network), LearnerSettings(), device) for device in ("cpu", "cuda")
    )
    for start_rows in ([0, 1, 2], [9, 10, 11], [5, 6, 7]):
        unrolls = make_unrolls(CONNECT4, [game], start_rows, 3)
        gradients = []
        for learner in (cpu, gpu):
            learner.run_backward(to_tensors(unrolls))
            weights = learner.network.parameters()
            gradients.append(torch.cat([weight.grad.flatten().cpu() for weight in weights]))
        assert (gradients[0] - gradients[1]).norm() < 0.1 * gradients[0].norm()


def test_prefetch_keeps_the_order_and_its_thread_ends_with_the_loop():
    assert list(prefetch(iter(range(5)))) == [0, 1, 2, 3, 4]
    thread_count = threading.active_count()
    items = iter(range(5))
    for _ in prefetch(items):
        break
    assert (next(items), threading.active_count()) == (2, thread_count)
