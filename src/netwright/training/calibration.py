"""Make a trained network's probabilities mean what they say, by a temperature folded into its last layer."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn import functional

from netwright.training.batches import Images
from netwright.training.fit import log_losses

MOST_FACTOR = 10  # by which the logits are multiplied or divided
MOST_LOGITS = 5_000_000  # which the temperature is fitted to


def calibrated_losses(logits: Tensor, images: Images) -> Tensor:
    """Each image's log loss, at the temperature that suits them all best."""
    scaled = (log_losses(2 ** (step / 4) * logits, images) for step in range(-4, 13))
    return min(scaled, key=lambda each: float(images.weights @ each))


def fit_temperature(logits: Tensor, labels: Tensor, groups: Tensor) -> float:
    """The one at which the top probability best predicts whether the answer is right."""
    step = math.ceil(logits.numel() / MOST_LOGITS)
    logits, labels, groups = logits[::step].double(), labels[::step], groups[::step]
    # Views of one object are right or wrong together. At a correlation of 0.5, n of them are worth 2n/(n+1).
    weights = 2 / (groups.bincount()[groups] + 1).double()
    # Platt's targets: a few images without a mistake do not justify certainty.
    correct = (logits.argmax(1) == labels).double()
    targets = correct * (correct.sum() + 1) / (correct.sum() + 2)

    def loss(exponent: float) -> float:
        confidence = (logits / math.exp(exponent)).softmax(1).amax(1)
        return float(functional.binary_cross_entropy(confidence.clamp(max=1 - 1e-9), targets, weights))

    return math.exp(minimize_scalar(loss, bounds=(-math.log(MOST_FACTOR), math.log(MOST_FACTOR))).x)


@torch.no_grad()
def fold_temperature(classifier: nn.Linear, temperature: float) -> None:
    for parameter in classifier.parameters():
        parameter.div_(temperature)
