import pytest
import torch

from training.networks.support import Support, squash, unsquash


def test_a_number_is_encoded_in_two_bins_and_decoded_again():
    support = Support(300.0, 61)
    numbers = torch.tensor([-250.0, -1.3, 0.0, 0.01, 3.0, 299.0])
    assert squash(torch.tensor([3.0, -8.0])).tolist() == pytest.approx([1.003, -2.008])
    bins = support.encode(numbers)
    assert ((bins > 1e-4).sum(1) <= 2).all()
    assert bins.sum(1).tolist() == pytest.approx([1] * 6, abs=1e-4)
    assert support.decode(bins.log()).tolist() == pytest.approx(
        numbers.tolist(), rel=1e-4, abs=1e-4
    )


def test_the_inverse_transform_is_accurate_in_float16():
    numbers = torch.linspace(-3, 3, 61)
    assert (unsquash(squash(numbers).half()) - numbers).abs().max() < 0.02
