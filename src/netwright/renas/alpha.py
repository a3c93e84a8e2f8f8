"""The choice of operations: two-path sampling, Eq. 3, and the pull of the budget.

alpha   (nodes, operations)   whose softmax gives each node's probabilities
pairs   (nodes, 2)            the two sampled operations of each node, the active one first
"""

import torch
from torch import Tensor
from torch.nn import functional

from netwright.architectures.operations import Cost
from netwright.architectures.wired import OPERATIONS
from netwright.renas.plan import WiringPlan

PENALTY = 0.5  # times the squared log of the cost over the limit, where it is over
PRICE = 0.1  # times the log of the cost: about the loss that spending it on width would save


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
        nodes, self.price = list(typical.nodes()), PRICE if plan.grows else 0
        # Shares of each limit, the last axis being the fields of `Cost`. No limit is an infinite one.
        limits = torch.tensor([plan.amounts.get(name, torch.inf) for name in Cost._fields])
        table = [[node._replace(operation=name).cost() for name in OPERATIONS] for node in nodes]
        self.shares = (torch.tensor(table) / limits).to(device)
        fixed = torch.tensor(typical.cost()) - torch.tensor([node.cost() for node in nodes]).sum(0)
        self.fixed = (fixed / limits).to(device)

    def gradient(self, alpha: Tensor) -> Tensor:
        """The derivative of price and penalty by each gate, at each node's most probable operation."""
        best = functional.one_hot(alpha.argmax(1), alpha.shape[1])
        load = (self.fixed + (best[..., None] * self.shares).sum((0, 1))).clamp(min=1e-9)
        # Only the tighter limit stops the derived network from widening.
        slope = self.price * (load == load.max()) + 2 * PENALTY * load.log().clamp(min=0)
        return (self.shares * slope / load).sum(2)
