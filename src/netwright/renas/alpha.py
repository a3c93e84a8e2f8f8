"""The choice of operations: two-path sampling, Eq. 3, and the pull of the budget.

alpha   (nodes, operations)   whose softmax gives each node's probabilities
pairs   (nodes, 2)            the two sampled operations of each node, the active one first
"""

import torch
from torch import Tensor
from torch.nn import functional

from netwright.renas.plan import WiringPlan
from netwright.spaces.wired import OPERATIONS

PENALTY = 0.5  # times the squared log of the cost over the limit, where it is over


def sample_pairs(alpha: Tensor) -> Tensor:
    """Two operations without replacement, then one of them by the softmax over just those two."""
    # The Gumbel form still finds a second operation where the softmax has rounded all but one to zero.
    pairs = (alpha - torch.empty_like(alpha).exponential_().log()).topk(2).indices
    active = alpha.gather(1, pairs).softmax(1).multinomial(1)
    return pairs.gather(1, torch.cat([active, 1 - active], 1))


def alpha_gradient(alpha: Tensor, pairs: Tensor, of_gates: Tensor) -> Tensor:
    """Eq. 3: ∂L/∂α_m = Σ_n ∂L/∂g_n · p_n (δ_mn − p_m), and zero for the operations that were not sampled."""
    shares = alpha.gather(1, pairs).softmax(1)
    of_pairs = shares * (of_gates - (shares * of_gates).sum(1, keepdim=True))
    return torch.zeros_like(alpha).scatter(1, pairs, of_pairs)


@torch.no_grad()
def update_alpha(alpha: Tensor, optimizer: torch.optim.Optimizer, pairs: Tensor, of_gates: Tensor) -> None:
    """Move probability within each pair only. The optimiser must have no momentum."""
    before = alpha.gather(1, pairs).logsumexp(1, keepdim=True)
    alpha.grad = alpha_gradient(alpha, pairs, of_gates)
    optimizer.step()
    alpha.grad = None
    after = alpha.gather(1, pairs)
    alpha.scatter_(1, pairs, after + before - after.logsumexp(1, keepdim=True))


class Budget:
    """The cost of the network that would be derived now, at the parent's width, against the limits."""

    def __init__(self, plan: WiringPlan, device: torch.device) -> None:
        typical = plan.typical()
        nodes = list(typical.nodes())
        # Shares of each limit, the last axis being MAdds and parameters. No limit is an infinite one.
        limits = torch.tensor([limit or torch.inf for limit in (plan.max_madds, plan.max_params)])
        table = [[node._replace(operation=name).cost() for name in OPERATIONS] for node in nodes]
        self.shares = (torch.tensor(table) / limits).to(device)
        fixed = torch.tensor(typical.cost()) - torch.tensor([node.cost() for node in nodes]).sum(0)
        self.fixed = (fixed / limits).to(device)

    def gradient(self, alpha: Tensor) -> Tensor:
        """The penalty's derivative by each gate, where each node has its most probable operation.

        Taken at the probabilities themselves, it would still pull long after the cheapest operation had
        come first at every node, and a short search would find nothing else.
        """
        best = functional.one_hot(alpha.argmax(1), alpha.shape[1])
        load = (self.fixed + (best[..., None] * self.shares).sum((0, 1))).clamp(min=1)
        return (self.shares * (2 * PENALTY * load.log() / load)).sum(2)
