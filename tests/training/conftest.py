import pytest
import torch


@pytest.fixture(autouse=True)
def seed_weights():
    """With some seeds a ReLU input is so near 0 that rounding determines its gradient."""
    torch.manual_seed(0)
