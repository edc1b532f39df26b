"""Mixing blocks, for a game whose observation is planes of a grid, with actions on its squares.

As in the board network, the latent is a shallow encoding of each square, and the trunks'
activations are [channels, batch * squares].
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.games.game import Board
from training.config import GridShape
from training.networks.board import (
    ChannelLinear,
    MixingBlock,
    MixingNetwork,
    make_initial_patterns,
)
from training.networks.network import Prediction

TYPICAL_LEGAL_COUNT = 20


class GridNetwork(MixingNetwork):
    """Actions are in order of square and then kind. One more, a pass, may follow."""

    action_masks: Tensor  # [actions, squares] 1 at the action's square, or everywhere for a pass
    action_kinds: Tensor

    def __init__(self, shape: GridShape, board: Board, input_size: int) -> None:
        super().__init__()
        self.square_count = board.height * board.width
        self.plane_count = input_size // self.square_count
        self.latent_channels = shape.latent
        self.latent_size = self.square_count * shape.latent
        action_count = len(board.action_kinds)
        kind_count, self.pass_count = divmod(action_count, self.square_count)
        masks = functional.one_hot(torch.tensor(board.action_squares[:, 0]), self.square_count)
        masks[action_count - self.pass_count :] = 1
        self.register_buffer("action_masks", masks.float(), False)
        self.register_buffer("action_kinds", torch.tensor(board.action_kinds), False)
        patterns = make_initial_patterns(board, shape.reach)[: shape.patterns]

        # Most tensors are the same for both players, so the side to move signs a second encoding.
        self.encoder = nn.Linear(self.plane_count, shape.latent)
        self.side_encoder = nn.Linear(self.plane_count, shape.latent)
        self.turn_encoder = nn.Linear(2, shape.latent, bias=False)
        with torch.no_grad():
            self.side_encoder.weight *= 0.5
            self.side_encoder.bias.zero_()
            self.turn_encoder.weight *= 0.2

        self.kind = nn.Embedding(kind_count + self.pass_count, shape.latent)
        self.dynamics_widen = ChannelLinear(2 * shape.latent, shape.width)
        self.dynamics_trunk = nn.ModuleList(
            MixingBlock(shape.width, patterns) for _ in range(shape.dynamics_blocks)
        )
        self.narrow = ChannelLinear(shape.width, shape.latent)
        nn.init.normal_(self.kind.weight, std=2.0)

        self.add_trunk(shape, board)
        self.policy = ChannelLinear(shape.width, kind_count, gain=0.1)
        self.legal = ChannelLinear(shape.width, kind_count, gain=0.1)
        nn.init.constant_(self.legal.bias, -math.log(1 + action_count / TYPICAL_LEGAL_COUNT))
        self.pool = ChannelLinear(shape.width, self.POOLED_CHANNELS)
        # Logits for win, draw, loss, game over, extra turn, and a pass's policy and legality.
        self.scalars = nn.Sequential(
            nn.Linear(2 * self.POOLED_CHANNELS, self.VALUE_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(self.VALUE_HIDDEN_SIZE, 7),
        )

    def representation(self, observation: Tensor) -> Tensor:
        planes = observation[:, :-2].reshape(-1, self.plane_count, self.square_count).mT
        turn = observation[:, None, -2:]
        x = self.encoder(planes) + turn[..., 1:] * self.side_encoder(planes)
        return functional.layer_norm(x + self.turn_encoder(turn), [self.latent_channels]).flatten(1)

    def dynamics(self, latent: Tensor, action: Tensor) -> tuple[Tensor, None]:
        kind = self.kind(self.action_kinds.index_select(0, action))
        move = functional.embedding(action, self.action_masks)[..., None] * kind[:, None]
        squares = torch.cat([latent.view(move.shape), move], 2)
        x = self.dynamics_widen(squares.flatten(0, 1).T)
        for block in self.dynamics_trunk:
            x = block(x, self.offsets)
        latent = functional.layer_norm(self.narrow(x).T, [self.latent_channels])
        return latent.reshape(-1, self.latent_size), None

    def compute_action_logits(self, head: ChannelLinear, x: Tensor, pass_logit: Tensor) -> Tensor:
        """Return [batch, actions]. `pass_logit` is [batch, 1]."""
        logits: Tensor = head(x).T.reshape(-1, self.square_count * len(head.weight))
        return torch.cat([logits, pass_logit], 1) if self.pass_count else logits

    def prediction(self, latent: Tensor) -> Prediction:
        x, pooled = self.run_trunk(latent)
        scalars = self.scalars(pooled)
        return Prediction(
            policy=self.compute_action_logits(self.policy, x, scalars[:, 5:6]),
            value=scalars[:, :3],
            legal=self.compute_action_logits(self.legal, x, scalars[:, 6:]),
            game_over=scalars[:, 3],
            extra_turn=scalars[:, 4],
        )
