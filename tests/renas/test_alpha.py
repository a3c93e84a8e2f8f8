from dataclasses import replace

import pytest
import torch

from netwright.architectures.wired import OPERATIONS
from netwright.renas.alpha import PENALTY, PRICE, Budget, alpha_gradient, sample_pairs, update_alpha
from netwright.renas.plan import WiringPlan


@pytest.fixture
def alpha():
    torch.manual_seed(0)
    return torch.randn(6, len(OPERATIONS), dtype=torch.float64, requires_grad=True)


def test_equation_3_equals_autograd(alpha):
    pairs, of_gates = sample_pairs(alpha.detach()), torch.randn(6, 2, dtype=torch.float64)
    (alpha.gather(1, pairs).softmax(1) * of_gates).sum().backward()
    torch.testing.assert_close(alpha_gradient(alpha.detach(), pairs, of_gates), alpha.grad)


def test_a_step_favours_the_better_of_a_pair_and_leaves_the_other_probabilities(alpha):
    optimizer = torch.optim.Adam([alpha], 0.1, betas=(0.0, 0.999))
    for _ in range(5):
        before, pairs = alpha.detach().softmax(1), sample_pairs(alpha.detach())
        update_alpha(alpha, optimizer, pairs, torch.tensor([[-1.0, 2.0]] * 6, dtype=torch.float64))
        change = alpha.detach().softmax(1) - before
        assert (change.gather(1, pairs[:, :1]) > 1e-6).all()
        assert change.scatter(1, pairs, 0).abs().max() < 1e-14


def test_pairs_follow_the_probabilities():
    torch.manual_seed(0)
    shares = torch.tensor([0.5, 0.3, 0.2])
    pairs = sample_pairs(shares.log().repeat(40_000, 1))
    found = torch.bincount(pairs[:, 0] * 3 + pairs[:, 1], minlength=9).view(3, 3) / len(pairs)
    in_order = shares[:, None] * shares / (1 - shares[:, None]) * (1 - torch.eye(3))
    expected = (in_order + in_order.T) * shares[:, None] / (shares[:, None] + shares)
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0)


def test_a_settled_node_still_gets_a_rival():
    active, rival = sample_pairs(torch.tensor([[0.0, 500.0, 0.0]]))[0]
    assert active == 1 != rival


@pytest.mark.parametrize("limit", ["max_madds", "max_params"])
@pytest.mark.parametrize("grows", [True, False])
@pytest.mark.parametrize("operation", ["conv5", "separable3"], ids=["over the limit", "under it"])
def test_the_budget_pulls_as_its_price_and_penalty_do(limit, grows, operation):
    plan = WiringPlan(3, 3, 8, 1, 1, 2, 3, 2, 8, grows, {}, 1, 1)
    field, typical, names = limit.removeprefix("max_"), plan.typical(), list(OPERATIONS)
    usual = getattr(typical.cost(), field)
    budget = Budget(replace(plan, amounts={field: usual}), torch.device("cpu"))
    costs = torch.tensor(
        [[getattr(node._replace(operation=name).cost(), field) for name in names] for node in typical.nodes()]
    )
    gates = torch.eye(len(names))[[names.index(operation)] * 6].requires_grad_()
    excess = ((usual - costs[:, names.index("conv3")].sum() + (gates * costs).sum()) / usual).log()
    (PRICE * grows * excess + PENALTY * excess.relu() ** 2).backward()
    torch.testing.assert_close(budget.gradient(0.01 * gates.detach()), gates.grad)
