"""An actor's network on a GPU, through PyTorch, which training already requires."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from engine.dynamics import LearnedDynamics
from engine.games.game import Array
from engine.inference.session import Backend
from engine.model import INITIAL, Model
from training.networks import load_network, load_weights
from training.networks.cuda_graph import capture_graph
from training.networks.inference import InitialInference, RecurrentInference
from training.networks.network import Network

type Tensors = dict[str, Tensor]


class TorchGraph:
    """A PyTorch implementation of `engine.dynamics.Graph`."""

    def __init__(self, network: Network, model: Model, name: str, backend: Backend) -> None:
        self.prior_count = model.manifest.top_k
        self.module = (
            InitialInference(network)
            if name == INITIAL
            else RecurrentInference(network, self.prior_count)
        )
        self.backend = backend
        # Static inputs and the function that evaluates them, by padded batch size.
        self.runners: dict[int, tuple[Tensors, Callable[[], Tensors]]] = {}

    def bind(self, buffers: dict[str, Array]) -> Callable[[int], None]:
        self.buffers = {name: torch.from_numpy(array) for name, array in buffers.items()}
        return self.evaluate_rows

    def _run_module(self, inputs: Tensors) -> Tensors:
        with torch.autocast(self.backend.device, torch.float16, self.backend.float16, False):
            outputs = self.module(**inputs).items()
        return {name: output.to(self.buffers[name].dtype) for name, output in outputs}

    def evaluate_rows(self, row_count: int) -> None:
        batch_size = 1 << (row_count - 1).bit_length()
        if batch_size not in self.runners:
            inputs = {
                name: self.buffers[name][:batch_size].to(self.backend.device)
                for name in self.module.INPUTS
            }
            run_eager = partial(self._run_module, inputs)
            runner = capture_graph(run_eager) if self.backend.captured else run_eager
            self.runners[batch_size] = inputs, runner
        inputs, runner = self.runners[batch_size]
        for name, static_input in inputs.items():
            static_input[:row_count] = self.buffers[name][:row_count]
        for name, output in runner().items():
            self.buffers[name][:row_count] = output[:row_count]


class TorchDynamics(LearnedDynamics):
    """Learned dynamics whose two graphs share one PyTorch network."""

    def __init__(self, model: Model, backend: Backend) -> None:
        self.network = load_network(model).to(backend.device)
        super().__init__(model, backend, partial(TorchGraph, self.network))

    def load_weights(self, model: Model) -> None:
        """Copy the weights in place, so that captured CUDA graphs read the new values."""
        load_weights(self.network, model)


def open_gpu_dynamics(model: Model) -> TorchDynamics | None:
    """Return None if PyTorch finds no CUDA GPU."""
    if not torch.cuda.is_available():
        return None
    torch.set_num_threads(1)  # the other cores run other actors
    return TorchDynamics(model, Backend("cuda", float16=model.game.supports_float16, captured=True))
