"""The two pieces of linear algebra behind carving.

Symbols: `features` (rows, inputs) feed a layer with `weight` (outputs, inputs); a row is one
position of one image.
"""

import torch
from torch import Tensor

RIDGE = 0.002  # of the mean feature variance
SHRINK = 0.5  # more of it, for each unknown per row
MOST_PICKS = 512  # later inputs add little, and are ranked in one go


def rows(features: Tensor) -> Tensor:
    """(n, channels, h, w) as (n·h·w, channels), which is a view in channels_last."""
    return features.movedim(1, -1).flatten(0, -2)


def covariance(features: Tensor) -> Tensor:
    centred = features - features.mean(0)
    return centred.T @ centred / len(features)


def importance_order(features: Tensor, weight: Tensor) -> Tensor:
    """Inputs in the order in which each explains most of the output variance that is left.

    This is a pivoted Cholesky factorisation of the inputs' covariance.
    """
    left = covariance(features).cpu()
    floor = RIDGE * float(left.diagonal().mean()) + 1e-12
    left.diagonal().add_(floor)
    # One row an input: its covariance with the other inputs, then with the outputs.
    table = torch.cat([left, left @ weight.cpu().T], 1)
    free = torch.ones(len(left), dtype=torch.bool)
    order: list[int] = []
    while True:
        variances = table.diagonal().clamp(min=floor / 2)
        gains = (torch.linalg.vector_norm(table[:, len(left) :], dim=1).square() / variances).where(free, -1)
        if len(order) == min(len(left), MOST_PICKS):
            rest = gains.argsort(descending=True, stable=True)[: len(left) - len(order)]
            return torch.tensor(order + rest.tolist(), device=features.device)
        pick = int(gains.argmax())
        table.addr_(table[:, pick].clone(), table[pick].clone(), alpha=-1 / float(variances[pick]))
        free[pick] = False
        order.append(pick)


def refit(features: Tensor, targets: Tensor, prior: Tensor | None) -> tuple[Tensor, Tensor]:
    """The weight and bias that best give `targets`, by ridge regression towards `prior`.

    Shrinking towards the inherited weight, not zero, keeps an uncut layer exactly as it was, and
    keeps what the calibration images say nothing about.
    """
    features, targets = features.float(), targets.float()
    centre = features.mean(0)
    centred = features - centre
    gram, cross = centred.T @ centred, centred.T @ targets
    # Few rows for each unknown call for more shrinking.
    ridge = (RIDGE + SHRINK * len(gram) / len(features)) * gram.diagonal().mean() + 1e-6
    gram.diagonal().add_(ridge)
    if prior is not None:
        cross += ridge * prior.float().T
    weight = torch.cholesky_solve(cross, torch.linalg.cholesky(gram)).T
    return weight, targets.mean(0) - weight @ centre
