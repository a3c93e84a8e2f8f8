"""SGD in which the filters of convolutions take orthogonalised steps (Muon, by Jordan and others).

A gradient is dominated by a few directions. Giving all of its directions the same length trains a network
from scratch in fewer epochs.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

QUINTIC, ITERATIONS = (3.4445, -4.7750, 2.0315), 5  # takes each singular value to about 1
TURN = 0.2  # a filter's step as a share of its length, for each unit of the learning rate
MOMENTUM = 0.9


def orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    first, third, fifth = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first
        )
    return matrix


class Muon(torch.optim.Optimizer):
    """Filters keep their length, which under batch norm changes nothing, and so need no decay."""

    def __init__(self, groups: list[dict[str, Any]], learning_rate: float) -> None:
        super().__init__(groups, {"lr": learning_rate})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                is_filter = weight.ndim == 4 and weight.shape[1] > 1 and len(weight) > 4
                gradient = weight.grad if is_filter else weight.grad.add(weight, alpha=group["weight_decay"])
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                step = gradient.add(state["momentum"].mul_(MOMENTUM).add_(gradient), alpha=MOMENTUM)
                if is_filter:
                    step, length = orthogonalised(step.flatten(1)).reshape(weight.shape), weight.norm()
                    weight.sub_(step * (group["lr"] * TURN * length / (step.norm() + 1e-12)))
                    weight.mul_(length / weight.norm())
                else:
                    weight.sub_(step, alpha=group["lr"])
