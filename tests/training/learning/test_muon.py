import pytest
import torch

from training.learning.muon import orthogonalize


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalize_keeps_singular_vectors_and_moves_singular_values_near_one(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    in_singular_basis = left.T @ orthogonalize(matrix[None])[0] @ right.T
    assert torch.allclose(in_singular_basis, in_singular_basis.diag().diag(), atol=1e-3)
    assert ((in_singular_basis.diag() - 1).abs() < 0.35).all()
