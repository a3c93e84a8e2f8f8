"""Make a trained network's probabilities mean what they say, by rescaling its last layer."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize, minimize_scalar
from torch import Tensor, nn
from torch.nn import functional

SCALES = (-math.log(10), math.log(10))  # the logarithms of the least and the greatest factor on the logits
MOST_LOGITS = 5_000_000  # which the two numbers are fitted to


class Calibration(NamedTuple):
    offsets: Tensor
    scale: float

    def __call__(self, logits: Tensor) -> Tensor:
        return self.scale * (logits + self.offsets.to(logits))

    @torch.no_grad()
    def fold_into(self, model: nn.Module) -> None:
        model.get_parameter("classifier.weight").mul_(self.scale)
        bias = model.get_parameter("classifier.bias")
        bias.copy_(self(bias))


def fit_calibration(logits: Tensor, labels: Tensor, weights: Tensor, class_sizes: Tensor) -> Calibration:
    """Fit two numbers to the logits of held-out images, which count by their `weights`.

    The first moves each logit in proportion to the logarithm of its class's size, until rare and common
    classes are weighed as the objective asks. The second is a temperature.
    """
    step = math.ceil(logits.numel() / MOST_LOGITS)
    logits, labels, weights = logits[::step].double(), labels[::step], weights[::step].double()
    sizes = class_sizes.clamp(min=1).double().log()
    offsets = _offsets(logits, labels, weights / weights.sum(), sizes - sizes.mean())
    return Calibration(offsets, _scale(logits + offsets, labels))


def _offsets(logits: Tensor, labels: Tensor, weights: Tensor, sizes: Tensor) -> Tensor:
    """The best by the weighted log loss, at the scale that suits that loss."""

    def loss(numbers: np.ndarray) -> float:
        adjusted = math.exp(numbers[0]) * (logits + numbers[1] * sizes)
        losses = functional.cross_entropy(adjusted, labels, reduction="none")
        # The penalty keeps the offsets small where the images say little about them.
        return float(weights @ losses) + numbers[1] ** 2 / len(labels)

    return minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[SCALES, (-1, 1)]).x[1] * sizes


def _scale(logits: Tensor, labels: Tensor) -> float:
    """The one at which the top probability best predicts whether the answer is right."""
    # Platt's targets: a few images without a mistake do not justify certainty.
    correct = (logits.argmax(1) == labels).double()
    targets = correct * (correct.sum() + 1) / (correct.sum() + 2)

    def loss(exponent: float) -> float:
        confidence = (math.exp(exponent) * logits).softmax(1).amax(1)
        return float(functional.binary_cross_entropy(confidence.clamp(max=1 - 1e-9), targets))

    return math.exp(minimize_scalar(loss, bounds=SCALES).x)
