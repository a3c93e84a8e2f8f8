"""The two pieces of linear algebra behind carving.

Symbols: `features` (rows, inputs) feed a layer with `weight` (outputs, inputs); a row is one
position of one image.
"""

import torch
from torch import Tensor

RIDGE = 0.002  # of the mean feature variance
SHRINK = 0.5  # more of it, for each unknown per row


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
    left = covariance(features).cpu().double()
    left.diagonal().add_(RIDGE * left.diagonal().mean() + 1e-12)
    explained = weight.cpu().double() @ left
    free = torch.ones(len(left), dtype=torch.bool)
    order = []
    for _ in range(len(left)):
        gains = torch.linalg.vector_norm(explained, dim=0).square() / left.diagonal()
        pick = int(gains.where(free, -1).argmax())
        column = left[pick].clone()
        explained.addr_(explained[:, pick].clone(), column, alpha=-1 / float(column[pick]))
        left.addr_(column, column, alpha=-1 / float(column[pick]))
        free[pick] = False
        order.append(pick)
    return torch.tensor(order, device=features.device)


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
