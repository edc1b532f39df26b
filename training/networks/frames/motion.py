"""An auxiliary task for imagined steps: predict the rows and columns in which the screen changes.

The consistency loss alone is satisfied by a latent that omits whatever moves quickly, including
the object that the actions control.
"""

import torch
from torch import Tensor, nn

from training.networks.vector import make_head

INITIAL_LOGIT = -3.0  # most of a screen is static


class MotionHead(nn.Module):
    """Has a logit for each column of a horizontal band, and for each row of a vertical band."""

    def __init__(
        self, latent_size: int, width: int, band_count: int, screen_shape: tuple[int, ...]
    ) -> None:
        super().__init__()
        self.band_count = band_count
        self.hidden = nn.Linear(latent_size, width)
        self.output = make_head(width, band_count * sum(screen_shape))
        nn.init.constant_(self.output.bias, INITIAL_LOGIT)

    def forward(self, latent: Tensor) -> Tensor:
        logits: Tensor = self.output(self.hidden(latent).relu())
        return logits

    def extract_targets(self, observation: Tensor) -> Tensor:
        """Return [batch, logits]: 1 where the last two screens of `observation` differ."""
        screens = observation[:, -2:]
        changes = screens[:, 0] ^ screens[:, -1]
        profiles = [
            band.amax(axis)
            for axis in (1, 2)
            for band in changes.tensor_split(self.band_count, axis)
        ]
        return torch.cat(profiles, 1).clamp(max=1).float()
