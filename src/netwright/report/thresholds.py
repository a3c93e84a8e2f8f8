"""Tables for choosing a threshold on the model's probabilities."""

import math
from dataclasses import dataclass

import numpy as np

RECALLS = (0.8, 0.9, 0.95, 0.99)
CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
MOST_CLASSES = 20


@dataclass(frozen=True)
class Alarm:
    """Flag an image when the probability of `label` is at least `threshold`."""

    label: int
    wanted: float  # the recall that the threshold gives on the validation images
    threshold: float
    recall: float  # on the test images
    false_alarms: float  # the share of the other classes' test images that is flagged


@dataclass(frozen=True)
class Abstention:
    """Answer only when the top probability is at least `confidence`."""

    confidence: float
    answered: float
    accuracy: float | None  # of those answers


def rarest_classes(labels: np.ndarray) -> list[int]:
    return np.argsort(np.bincount(labels), kind="stable")[:MOST_CLASSES].tolist()


def alarms(label: int, validation: np.ndarray, own: np.ndarray, others: np.ndarray) -> list[Alarm]:
    """From the probabilities of `label` for its validation and test images, and for the other test images."""
    if not (len(validation) and len(own) and len(others)):
        return []
    falling, rows = np.sort(validation)[::-1], []
    for wanted in RECALLS:
        threshold = _rounded_down(float(falling[math.ceil(wanted * len(falling) - 1e-9) - 1]))
        rows.append(
            Alarm(label, wanted, threshold, *(float(np.mean(each >= threshold)) for each in (own, others)))
        )
    return rows


def abstentions(confidences: np.ndarray, correct: np.ndarray) -> list[Abstention]:
    return [
        Abstention(least, float(sure.mean()), float(correct[sure].mean()) if sure.any() else None)
        for least in CONFIDENCES
        for sure in [confidences >= least]
    ]


def _rounded_down(value: float) -> float:
    """To the three digits that are shown, so that the figures hold for the threshold as it is read."""
    if value <= 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(value)) - 2)
    return float(f"{math.floor(value / unit) * unit:.3g}")
