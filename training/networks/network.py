"""The interface of a MuZero network.

Models store weights by attribute name, so renaming a submodule or parameter breaks saved models.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Prediction(NamedTuple):
    """Logits, except `lead`, for the side to move. The optional ones are for board games."""

    policy: Tensor  # [batch, actions]
    value: Tensor  # [batch, bins]
    legal: Tensor | None = None  # [batch, actions]
    game_over: Tensor | None = None  # [batch]
    extra_turn: Tensor | None = None  # [batch] the side to move also made the last move
    lead: Tensor | None = None  # [batch] in points
    ownership: Tensor | None = None  # [batch, points] its tanh is the expected owner


class Network(nn.Module, ABC):
    latent_size: int

    @abstractmethod
    def representation(self, observation: Tensor) -> Tensor:
        """Map observations [batch, ...] to latents [batch, latent size]. The paper's h."""

    @abstractmethod
    def dynamics(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the next latents, and any reward logits [batch, bins]. The paper's g."""

    @abstractmethod
    def prediction(self, latent: Tensor) -> Prediction:
        """Evaluate latents [batch, latent size]. The paper's f."""

    @abstractmethod
    def encode(self, value: Tensor, draw: Tensor) -> Tensor:
        """Map values or rewards, and draw probabilities, to target distributions [..., bins]."""

    @abstractmethod
    def decode(self, logits: Tensor) -> tuple[Tensor, Tensor | None]:
        """The inverse of `encode`, from logits. Only board games have draws."""

    def compute_target_loss(self, logits: Tensor, target: Tensor) -> Tensor:
        """Return the loss [...] of a value's or a reward's `logits`, given its `encode`d target."""
        return -(target * logits.log_softmax(-1)).sum(-1)

    def make_step_targets(self, observation: Tensor, latent: Tensor) -> Tensor:
        """Return the targets [batch, size] of an imagined step: `latent`, then any of motion."""
        return latent

    def predict_motion(self, latent: Tensor) -> Tensor | None:
        """Return logits [batch, motion size], if the network has a motion head."""
        return None

    def calibrate_observations(self, observations: Tensor) -> None:
        """Fit any input scaling to the first observations of a run."""

    def initialize_value(self, value: float) -> None:
        """Make an untrained network predict `value` everywhere, if its value head is a scalar."""

    def calibrate_rewards(self, rewards: Tensor) -> None:
        """Fit `reward_unit` to the first rewards of a run."""

    def calibrate_values(self, values: Tensor) -> None:
        """Fit any output scaling to the current value targets."""

    @property
    def reward_unit(self) -> float:
        """The unit of the bins, and of a preset's `search.smallest_range`."""
        return 1.0

    @property
    def rate_scale(self) -> float:
        """The factor, at most 1, by which this network needs lower learning rates to be stable."""
        return 1.0

    def get_hidden_matrices(self) -> list[Tensor]:
        """Return the weights that Muon trains."""
        return [
            weight
            for name, weight in self.named_parameters()
            if "trunk." in name and name.endswith(".weight")
        ]


class WinDrawLossNetwork(Network):
    """A network for a board game, whose value bins are win, draw and loss."""

    def encode(self, value: Tensor, draw: Tensor) -> Tensor:
        return torch.stack([(1 - draw + value) / 2, draw, (1 - draw - value) / 2], -1)

    def decode(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        win, draw, loss = logits.softmax(-1).unbind(-1)
        return win - loss, draw
