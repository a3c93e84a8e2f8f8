import pytest
import torch

from netwright.training.muon import TURN, Muon, orthogonalised


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_directions_are_kept_and_get_about_the_same_length(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    lengths = left.T @ orthogonalised(left * torch.logspace(0, -1.5, 8) @ right) @ right.T
    torch.testing.assert_close(lengths, lengths.diagonal().diag(), atol=1e-4, rtol=0)
    assert 0.6 < lengths.diagonal().min() < lengths.diagonal().max() < 1.25


def test_filters_turn_at_a_fixed_length_and_other_weights_follow_sgd():
    torch.manual_seed(0)
    start, filters = torch.randn(8, 1, 3, 3), torch.randn(8, 4, 3, 3).requires_grad_()
    ours, theirs, before = (
        start.clone().requires_grad_(),
        start.clone().requires_grad_(),
        filters.detach().clone(),
    )
    optimizers = (
        Muon([{"params": [ours, filters], "weight_decay": 0.1}], 0.1),
        torch.optim.SGD([theirs], 0.1, 0.9, weight_decay=0.1, nesterov=True),
    )
    for _ in range(2):
        ours.grad, filters.grad = torch.randn_like(ours), torch.randn_like(filters)
        theirs.grad, before = ours.grad.clone(), filters.detach().clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(filters.norm(), before.norm())
    assert ((filters - before).norm() / before.norm()).item() == pytest.approx(0.1 * TURN, rel=0.05)
