"""Networks for Atari screens: a small one for CPUs, and the paper's residual towers."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from training.config import FrameShape, ResidualShape
from training.networks.frames.motion import MotionHead
from training.networks.frames.sparse_convolution import SparseConvolution
from training.networks.network import Network, Prediction
from training.networks.support import Support
from training.networks.vector import LatentNetwork, make_head

CHUNK_SIZE = 32  # observations whose activations fit a CPU's cache
MAX_SPARSE_THREADS = 3  # the sparse convolution uses one thread, and PyTorch's uses all


class ScreenNetwork(Network):
    """Calibrates the background and the reward scale, so that one preset fits every game."""

    backdrop: Tensor  # [height, width] the median screen
    unit: Tensor  # [1] the median magnitude of the first nonzero rewards
    rewarded: Tensor  # [1] 1 once `unit` is calibrated
    support: Support
    motion: MotionHead | None

    def add_calibration_buffers(self, screen_shape: tuple[int, ...]) -> None:
        self.register_buffer("backdrop", torch.zeros(screen_shape))
        self.register_buffer("unit", torch.ones(1))
        self.register_buffer("rewarded", torch.zeros(1))

    def add_motion_head(self, band_count: int, width: int) -> None:
        self.motion = None
        if band_count:
            self.motion = MotionHead(self.latent_size, width, band_count, self.backdrop.shape)

    def calibrate_observations(self, observations: Tensor) -> None:
        self.backdrop.copy_(observations[:, -1].median(0).values)

    def calibrate_rewards(self, rewards: Tensor) -> None:
        # Until the first reward every target is zero, in any unit.
        if not self.rewarded and rewards.any():
            self.unit.copy_(rewards[rewards != 0].abs().median())
            self.rewarded.fill_(1)

    @property
    def reward_unit(self) -> float:
        return float(self.unit)

    def extract_foreground(self, observation: Tensor) -> Tensor:
        """Return the differences between screens, then the last screen minus `backdrop`.

        Small objects, such as a ball, are learned much faster on a zero background.
        """
        screens = observation.float()
        differences = screens[:, 1:] - screens[:, :-1]
        return torch.cat([differences, screens[:, -1:] - self.backdrop], 1).mul_(1 / 32)

    def make_step_targets(self, observation: Tensor, latent: Tensor) -> Tensor:
        if self.motion is None:
            return latent
        return torch.cat([latent, self.motion.extract_targets(observation)], 1)

    def predict_motion(self, latent: Tensor) -> Tensor | None:
        return self.motion(latent) if self.motion else None

    def get_hidden_matrices(self) -> list[Tensor]:
        heads = ("policy.", "value.", "reward.", "action.", "motion.output.")
        parameters = self.named_parameters()
        return [
            weight for name, weight in parameters if weight.ndim > 1 and not name.startswith(heads)
        ]

    def encode(self, value: Tensor, draw: Tensor) -> Tensor:
        return self.support.encode(value / self.unit)

    def decode(self, logits: Tensor) -> tuple[Tensor, None]:
        return self.support.decode(logits) * self.unit, None


class FrameNetwork(ScreenNetwork, LatentNetwork):
    """Four convolutions give a flat latent. The other networks are small, for a fast search."""

    def __init__(
        self, shape: FrameShape, observation_shape: tuple[int, ...], action_count: int
    ) -> None:
        super().__init__()
        self.add_calibration_buffers(observation_shape[1:])
        widths = [
            observation_shape[0],
            *(shape.channels * quarters // 4 for quarters in (1, 2, 4, 6)),
        ]
        # Without biases, empty regions stay zero and do not dominate the features.
        # Pooling, unlike striding, makes features robust to a shift of one pixel.
        self.convolutions = nn.Sequential()
        for in_channels, out_channels in pairwise(widths):
            self.convolutions.append(nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False))
            self.convolutions.extend([nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()])
        features = self.convolutions(torch.zeros(1, *observation_shape)).numel()
        self.encoder = nn.Sequential(
            nn.LayerNorm(features, elementwise_affine=False),
            nn.Linear(features, shape.width),
            nn.ReLU(inplace=True),
            nn.Linear(shape.width, shape.latent),
        )
        self.add_latent_layers(shape, action_count)
        self.add_motion_head(shape.motion_bands, shape.width)

    def representation(self, observation: Tensor) -> Tensor:
        is_eager_on_cpu = observation.is_cpu and not torch.compiler.is_compiling()
        if is_eager_on_cpu and torch.get_num_threads() <= MAX_SPARSE_THREADS:
            planes = torch.cat([*map(self.convolve_sparsely, observation.split(CHUNK_SIZE))])
        else:
            screens = self.extract_foreground(observation)
            planes = self.convolutions(screens.contiguous(memory_format=torch.channels_last))
        return functional.layer_norm(self.encoder(planes.flatten(1)), [self.latent_size])

    def convolve_sparsely(self, observation: Tensor) -> Tensor:
        pixels = self.extract_foreground(observation).permute(0, 2, 3, 1)
        for weight in self.convolutions.parameters():
            pixels = SparseConvolution.apply(pixels, weight)
        return pixels.permute(0, 3, 1, 2)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.GroupNorm(1, channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.layers(x)
        return x + update


def make_tower(channels: int, block_count: int) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(channels) for _ in range(block_count)))


class ResidualNetwork(ScreenNetwork):
    """The MuZero paper's residual towers, with the screens downsampled by 2 four times."""

    def __init__(
        self, shape: ResidualShape, observation_shape: tuple[int, ...], action_count: int
    ) -> None:
        super().__init__()
        self.add_calibration_buffers(observation_shape[1:])
        channels = shape.channels
        self.support = Support(shape.value_limit, shape.bins)
        self.encoder = nn.Sequential(
            nn.Conv2d(observation_shape[0], channels // 2, 3, stride=2, padding=1),
            make_tower(channels // 2, 2),
            nn.Conv2d(channels // 2, channels, 3, stride=2, padding=1),
            make_tower(channels, 3),
            nn.MaxPool2d(3, stride=2, padding=1),
            make_tower(channels, 3),
            nn.MaxPool2d(3, stride=2, padding=1),
            make_tower(channels, shape.blocks),
        )
        self.latent_shape = self.encoder(torch.zeros(1, *observation_shape)).shape[1:]
        self.latent_size = self.latent_shape.numel()
        self.action = nn.Embedding(action_count, channels)
        self.transition = make_tower(channels, shape.blocks)
        self.outcome = nn.Sequential(nn.Linear(self.latent_size, channels), nn.ReLU())
        self.summary = nn.Sequential(nn.Linear(self.latent_size, channels), nn.ReLU())
        self.reward = make_head(channels, shape.bins)
        self.value = make_head(channels, shape.bins)
        self.policy = make_head(channels, action_count)
        self.add_motion_head(shape.motion_bands, channels)

    def representation(self, observation: Tensor) -> Tensor:
        planes = self.encoder(self.extract_foreground(observation))
        return functional.layer_norm(planes.flatten(1), [self.latent_size])

    def dynamics(self, latent: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        planes = self.transition(
            latent.view(-1, *self.latent_shape) + self.action(action)[..., None, None]
        )
        latent = functional.layer_norm(planes.flatten(1), [self.latent_size])
        return latent, self.reward(self.outcome(latent))

    def prediction(self, latent: Tensor) -> Prediction:
        summary = self.summary(latent)
        return Prediction(self.policy(summary), self.value(summary))
