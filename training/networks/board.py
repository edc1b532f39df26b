"""The network for every board game: a small latent, shallow dynamics and a deep prediction trunk.

The latent is a few channels per square, from the mover's side. The dynamics only edit a board,
which they learn almost exactly, so prediction is as accurate on unrolled latents as on real ones.
Where the network predicts a score, the latent ends with the mover's komi, which a move negates.

In the trunk, activations are [channels, batch * squares]. Mixing channels and mixing squares are
then both plain matrix products, with no transposes between them.
"""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from engine.games.game import Board
from training.config import BoardShape, MixingShape
from training.networks.network import Prediction, WinDrawLossNetwork
from training.networks.score import ScoreHead, get_embedding_rows


class ChannelLinear(nn.Module):
    """The same linear layer on every square."""

    def __init__(self, in_channels: int, out_channels: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(out_channels, in_channels) * gain / in_channels**0.5)
        self.bias = nn.Parameter(torch.zeros(out_channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.weight, x)


def make_offset_table(board: Board) -> Tensor:
    """Return [squares * squares]: an index for the displacement between each pair of squares.

    An off-board square has one index as a target, and one as a source.
    """
    squares = torch.arange(len(board.turn))
    grid_size = board.height * board.width
    rows = squares // board.width
    columns = squares % board.width
    row_offsets = rows[:, None] - rows + board.height - 1
    column_offsets = columns[:, None] - columns + board.width - 1
    table = row_offsets * (2 * board.width - 1) + column_offsets
    grid_offset_count = (2 * board.height - 1) * (2 * board.width - 1)
    off_board = grid_offset_count + 2 * (squares[grid_size:] - grid_size)
    table[:, grid_size:] = off_board
    table[grid_size:] = off_board[:, None] + 1
    return table.flatten()


def make_initial_patterns(board: Board, reach: str) -> Tensor:
    """Return mixing weights [16, offsets]: lines, knight moves and rays, or neighbourhoods."""
    dy, dx = torch.meshgrid(
        torch.arange(1 - board.height, board.height),
        torch.arange(1 - board.width, board.width),
        indexing="ij",
    )
    distance = torch.maximum(dy.abs(), dx.abs())
    knight = (dy * dx).abs() == 2
    lines = [dy == 0, dx == 0, dy == dx, dy == -dx]
    rays = [line & (sign * (2 * dy + dx) > 0) for line in lines for sign in (1, -1)]
    pawns = [(dy == step) & (dx.abs() == 1) for step in (1, -1)]
    masks = [*lines, knight, distance == 1, *pawns, *rays]
    if reach == "neighbours":
        adjacent = dy.abs() + dx.abs() == 1
        steps = [ray & (distance == 1) for ray in rays]
        regions = [adjacent, adjacent, distance <= 2, distance > 0]
        masks = [*steps[:4], *regions, *steps[4:], adjacent, adjacent, knight, distance <= 3]
    patterns = (torch.stack(masks) & (distance > 0)).flatten(1).float()
    sizes = patterns.sum(1, keepdim=True)
    patterns /= (sizes / 2).clamp(min=1).sqrt() if reach == "lines" else (sizes / 3).clamp(min=1)
    off_board = torch.arange(len(board.turn) - board.height * board.width)
    source_weights = (off_board % 8 == torch.arange(16)[:, None] % 8) / 2
    target_weights = torch.full_like(source_weights, 2 / len(board.turn))
    return torch.cat([patterns, torch.stack([target_weights, source_weights], 2).flatten(1)], 1)


class MixingBlock(nn.Module):
    """Mix features across squares with learned patterns, then apply a residual MLP."""

    def __init__(self, width: int, patterns: Tensor) -> None:
        super().__init__()
        self.send = ChannelLinear(width, width)
        self.patterns = nn.Parameter(patterns.clone())
        self.hidden = ChannelLinear(2 * width, 2 * width)
        self.update = ChannelLinear(2 * width, width, gain=0.2)

    def forward(self, x: Tensor, offsets: Tensor) -> Tensor:
        """`x` and the result are [width, batch * squares]."""
        square_count = math.isqrt(len(offsets))
        matrices = self.patterns.index_select(1, offsets).view(-1, square_count, square_count)
        messages = self.send(x).relu_().view(len(self.patterns), -1, square_count)
        mixed = torch.bmm(messages, matrices).view(len(x), -1)
        update: Tensor = self.update(self.hidden(torch.cat([x, mixed])).relu_())
        return x + update


class DynamicsTrunk(nn.Module):
    """Mixing blocks in the dynamics, for moves with non-local effects, such as a capture in Go."""

    WIDTH = 32

    def __init__(self, shape: BoardShape, board: Board) -> None:
        super().__init__()
        patterns = make_initial_patterns(board, shape.reach)[:8]
        self.widen = ChannelLinear(shape.latent, self.WIDTH)
        self.trunk = nn.ModuleList(
            MixingBlock(self.WIDTH, patterns) for _ in range(shape.dynamics_blocks)
        )
        self.narrow = ChannelLinear(self.WIDTH, shape.latent, gain=0.2)

    def forward(self, latent: Tensor, offsets: Tensor) -> Tensor:
        x = self.widen(latent.flatten(0, 1).T)
        for block in self.trunk:
            x = block(x, offsets)
        change: Tensor = self.narrow(x).T.reshape(latent.shape)
        return latent + change


class SquareHead(nn.Module):
    """One logit per action: the sum of the scores of the action's squares."""

    names: Tensor  # [squares, actions] 1 where the action names the square

    def __init__(self, width: int, board: Board) -> None:
        super().__init__()
        self.vote = ChannelLinear(width, 1, gain=0.1)
        self.bias = nn.Parameter(torch.zeros(len(board.action_squares)))
        mask = functional.one_hot(torch.tensor(board.action_squares), len(board.turn)).sum(1)
        self.register_buffer("names", mask.T.float().contiguous(), False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.vote(x).view(-1, len(self.names)), self.names)


class PairHead(nn.Module):
    """One logit per action: its from-square's query times its to-square's key.

    An action of a special kind, such as an under-promotion, adds one square's score for it.
    """

    KEY_SIZE = 16
    pairs: Tensor  # [1, actions] into the [squares * squares] products
    special: Tensor  # [1, special actions] into the [kinds * squares] scores

    def __init__(self, width: int, board: Board) -> None:
        super().__init__()
        self.square_count = len(board.turn)
        origin, target = torch.tensor(board.action_squares).T
        kinds = torch.tensor(board.action_kinds)
        self.plain_count = int((kinds == 0).sum())
        assert not kinds[: self.plain_count].any(), "actions of special kinds come last"
        self.query = ChannelLinear(width, self.KEY_SIZE, gain=0.5)
        self.key = ChannelLinear(width, self.KEY_SIZE, gain=0.5)
        self.vote = ChannelLinear(width, int(kinds.max()), gain=0.1)
        self.bias = nn.Parameter(torch.zeros(len(kinds)))
        self.register_buffer("pairs", (origin * self.square_count + target)[None], False)
        kind_indices = (kinds - 1) * self.square_count + (origin, target)[board.kind_square]
        self.register_buffer("special", kind_indices[None, self.plain_count :], False)

    def forward(self, x: Tensor) -> Tensor:
        query = self.query(x).view(self.KEY_SIZE, -1, self.square_count).permute(1, 2, 0)
        key = self.key(x).view(self.KEY_SIZE, -1, self.square_count).transpose(0, 1)
        batch_size = query.shape[0]
        products = torch.bmm(query, key).flatten(1).gather(1, self.pairs.expand(batch_size, -1))
        kind_scores = (
            self.vote(x).view(-1, batch_size, self.square_count).transpose(0, 1).flatten(1)
        )
        kind_scores = functional.pad(
            kind_scores.gather(1, self.special.expand(batch_size, -1)), (self.plain_count, 0)
        )
        logits: Tensor = products + kind_scores + self.bias
        return logits


class BoardDynamics(nn.Module):
    """Update the action's squares, apply a per-square MLP, and flip the board to the next mover.

    The attribute names are weight keys. `place` and `react_place` are position embeddings. `read`
    and `think` encode the move, and `edit` decodes it into updates of its squares. `react` and
    `settle` are the per-square MLP, to which `announce` broadcasts the move.
    """

    WIDTH = 64
    action_squares: Tensor
    action_kinds: Tensor
    one_hot: Tensor
    turn: Tensor

    def __init__(self, shape: BoardShape, board: Board) -> None:
        super().__init__()
        size = shape.latent
        square_count = len(board.turn)
        squares_per_action = board.action_squares.shape[1]
        for name in ("action_squares", "action_kinds", "turn"):
            self.register_buffer(name, torch.tensor(getattr(board, name)).contiguous(), False)
        self.register_buffer("one_hot", torch.eye(square_count), False)
        self.place = nn.Parameter(torch.randn(square_count, size) * 0.5)
        self.kind = nn.Embedding(int(board.action_kinds.max()) + 1, self.WIDTH)
        nn.init.normal_(self.kind.weight, std=0.3)
        self.read = nn.Linear(2 * squares_per_action * size, self.WIDTH)
        self.think = nn.Linear(self.WIDTH, self.WIDTH)
        self.edit = nn.Linear(self.WIDTH, squares_per_action * size)
        self.announce = nn.Linear(self.WIDTH, 2 * size)
        self.react = nn.Linear(size, 2 * size, bias=False)
        self.react_place = nn.Parameter(torch.zeros(square_count, 2 * size))
        self.settle = nn.Linear(2 * size, size)
        self.spread = DynamicsTrunk(shape, board) if shape.dynamics_blocks else None

    def forward(self, latent: Tensor, action: Tensor, offsets: Tensor) -> Tensor:
        """`latent` is [batch, squares, size]."""
        squares = functional.embedding(action, self.action_squares)
        selector = functional.embedding(squares, self.one_hot)  # [batch, action's squares, squares]
        inputs = torch.cat(
            [selector @ latent, functional.embedding(squares, self.place)], 2
        ).flatten(1)
        kind = self.kind(self.action_kinds.index_select(0, action))
        move = self.think((self.read(inputs) + kind).relu_()).relu_()
        latent = latent + selector.mT @ self.edit(move).view(-1, selector.shape[1], latent.shape[2])
        if self.spread:
            latent = self.spread(latent, offsets)
        hidden = (self.react(latent) + self.react_place + self.announce(move)[:, None]).relu_()
        latent = functional.layer_norm(latent + self.settle(hidden), latent.shape[2:])
        return latent.index_select(1, self.turn)


class MixingNetwork(WinDrawLossNetwork):
    """A prediction trunk of mixing blocks. A subclass adds the heads and the other functions."""

    POOLED_CHANNELS = 32
    VALUE_HIDDEN_SIZE = 64
    FULL_RATE_WIDTH = 48
    offsets: Tensor
    pool: ChannelLinear  # set by the subclass: checkpoints depend on the order of the parameters

    def add_trunk(self, shape: MixingShape, board: Board) -> None:
        self.register_buffer("offsets", make_offset_table(board), False)
        self.widen = ChannelLinear(shape.latent, shape.width)
        self.place = nn.Parameter(torch.randn(shape.width, 1, len(board.turn)) * 0.2)
        patterns = make_initial_patterns(board, shape.reach)[: shape.patterns]
        self.trunk = nn.ModuleList(MixingBlock(shape.width, patterns) for _ in range(shape.blocks))

    @property
    def rate_scale(self) -> float:
        """The trunk has no normalization, so at full rates a wide one's activations diverge."""
        return min(1.0, self.FULL_RATE_WIDTH / len(self.place))

    def run_trunk(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the activations [width, batch * squares], and [batch, 2 * POOLED_CHANNELS]."""
        width, _, square_count = self.place.shape
        x = self.widen(latent.view(-1, self.widen.weight.shape[1]).T)
        x = (x.view(width, -1, square_count) + self.place.to(x.dtype)).flatten(1)
        for block in self.trunk:
            x = block(x, self.offsets)
        # Mean pooling captures material, and max pooling single squares, such as a mated king's.
        features = self.pool(x).relu_().view(self.POOLED_CHANNELS, -1, square_count)
        return x, torch.cat([features.mean(2), features.amax(2)]).T


class BoardNetwork(MixingNetwork):
    code_rows: Tensor  # [codes] into `codes`

    def __init__(self, shape: BoardShape, board: Board) -> None:
        super().__init__()
        self.square_count = len(board.turn)
        self.board = board
        self.latent_channels = shape.latent
        self.latent_size = self.square_count * self.latent_channels + board.predicts_score
        self.register_buffer("code_rows", torch.from_numpy(get_embedding_rows(board)), False)
        self.codes = nn.Embedding(int(self.code_rows.max()) + 1, self.latent_channels)
        self.move = BoardDynamics(shape, board)

        self.add_trunk(shape, board)
        head_class = PairHead if board.action_squares.shape[1] == 2 else SquareHead
        self.policy = head_class(shape.width, board)
        self.legal = head_class(shape.width, board)
        # About twenty actions are legal at a time, however many there are.
        nn.init.constant_(self.legal.bias, math.log(20 / len(board.action_squares)))
        self.pool = ChannelLinear(shape.width, self.POOLED_CHANNELS)
        # The value head: logits for win, draw, loss and game over.
        self.verdict = nn.Sequential(
            nn.Linear(2 * self.POOLED_CHANNELS, self.VALUE_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(self.VALUE_HIDDEN_SIZE, 4),
        )
        self.score = None
        if board.predicts_score:
            self.ownership = ChannelLinear(shape.width, 1, gain=0.1)
            self.score = ScoreHead(board, self.latent_channels, self.VALUE_HIDDEN_SIZE)

    def representation(self, observation: Tensor) -> Tensor:
        codes = functional.layer_norm(self.codes.weight, [self.latent_channels])
        if not self.score:
            return functional.embedding(observation.long(), codes).flatten(1)
        squares = functional.embedding(observation.long(), codes.index_select(0, self.code_rows))
        return torch.cat([squares.flatten(1), self.score.read_komi(observation)], 1)

    def split_latent(self, latent: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the squares [batch, squares, channels], and any komi [batch, 1]."""
        komi = None
        if self.score:
            latent, komi = latent.split([self.latent_size - 1, 1], 1)
        return latent.reshape(-1, self.square_count, self.latent_channels), komi

    def dynamics(self, latent: Tensor, action: Tensor) -> tuple[Tensor, None]:
        squares, komi = self.split_latent(latent)
        latent = self.move(squares, action, self.offsets).flatten(1)
        return latent if komi is None else torch.cat([latent, -komi], 1), None

    def prediction(self, latent: Tensor) -> Prediction:
        komi = None
        if self.score:
            latent, komi = self.split_latent(latent)
            latent = latent + self.score.embed_komi(cast(Tensor, komi))
        x, pooled = self.run_trunk(latent)
        hidden_layer, activation, output_layer = self.verdict
        hidden = activation(hidden_layer(pooled))
        logits = output_layer(hidden)
        prediction = Prediction(self.policy(x), logits[:, :3], self.legal(x), logits[:, 3])
        if not self.score:
            return prediction
        square_logits = self.ownership(x).view(-1, self.square_count)
        value, lead, ownership = self.score(square_logits, hidden, komi, prediction.value)
        return prediction._replace(value=value, lead=lead, ownership=ownership)
