import pytest
import torch
from torch.nn import functional

from training.networks.frames.sparse_convolution import SparseConvolution


@pytest.mark.parametrize("size", [(8, 6), (7, 5), (1, 1)])
@pytest.mark.parametrize("density", [0.0, 0.1, 1.0])
def test_outputs_and_gradients_equal_those_of_pytorchs_layers(size, density):
    torch.manual_seed(0)
    inputs = torch.randn(3, *size, 8) * (torch.rand(3, *size, 1) < density)
    weight = torch.randn(16, 8, 3, 3)
    leaves = inputs.requires_grad_(), weight.requires_grad_()
    sums = functional.conv2d(inputs.permute(0, 3, 1, 2), weight, padding=1)
    expected = functional.max_pool2d(sums, 2, ceil_mode=True).relu().permute(0, 2, 3, 1)
    actual = SparseConvolution.apply(inputs, weight)
    torch.testing.assert_close(actual, expected)
    output_gradient = torch.randn_like(expected)
    gradients = (torch.autograd.grad(one, leaves, output_gradient) for one in (actual, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
