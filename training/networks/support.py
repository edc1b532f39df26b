"""Values and rewards as distributions over bins, on a squashed scale."""

import torch
from torch import Tensor

EPSILON = 0.001


def squash(x: Tensor) -> Tensor:
    return x.sign() * ((x.abs() + 1).sqrt() - 1) + EPSILON * x


def unsquash(y: Tensor) -> Tensor:
    # The usual closed form suffers catastrophic cancellation in float16.
    shifted = y.abs() + (1 + EPSILON)
    root = 2 * shifted / ((1 + 4 * EPSILON * shifted).sqrt() + 1)
    return y.sign() * (root * root - 1)


class Support(torch.nn.Module):
    """Evenly spaced bins over the squashed values of -limit..limit."""

    centres: Tensor

    def __init__(self, limit: float, bin_count: int) -> None:
        super().__init__()
        self.max_squashed = float(squash(torch.tensor(limit)))
        self.spacing = 2 * self.max_squashed / (bin_count - 1)
        self.register_buffer(
            "centres", torch.linspace(-self.max_squashed, self.max_squashed, bin_count), False
        )

    def encode(self, x: Tensor) -> Tensor:
        """[...] to [..., bins]: each number is split between its two neighbouring bins."""
        squashed = squash(x).clamp(-self.max_squashed, self.max_squashed)
        return (1 - (squashed[..., None] - self.centres).abs() / self.spacing).clamp(min=0)

    def decode(self, logits: Tensor) -> Tensor:
        # ONNX Runtime multiplies by a vector one row at a time, and by a matrix all at once.
        return unsquash(logits.softmax(-1) @ self.centres[:, None])[..., 0]
