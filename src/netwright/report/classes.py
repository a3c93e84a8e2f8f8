"""Accuracy by class and what was confused with what, in sizes that suit any number of classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MATRIX_CLASSES = 16


@dataclass(frozen=True)
class ClassRow:
    name: str
    images: int
    accuracy: float
    other_accuracy: float | None  # of the network that was not shipped
    mistaken_for: str | None  # most often


@dataclass(frozen=True)
class Confusion:
    names: list[str]
    counts: list[list[int]]  # true class × predicted class
    elsewhere: list[int]  # of each true class, predictions of classes that are not shown


def class_rows(
    classes: Sequence[str], labels: np.ndarray, predictions: np.ndarray, other_correct: np.ndarray | None
) -> list[ClassRow]:
    """The classes that have test images, weakest first."""
    images, right = np.bincount(labels), np.bincount(labels, labels == predictions)
    other = None if other_correct is None else np.bincount(labels, other_correct)
    rivals = {label: classes[predicted] for label, predicted in reversed(_confused(labels, predictions))}
    rows = [
        ClassRow(
            classes[label],
            int(images[label]),
            right[label] / images[label],
            None if other is None else other[label] / images[label],
            rivals.get(label),
        )
        for label in np.flatnonzero(images).tolist()
    ]
    return sorted(rows, key=lambda row: (row.accuracy, -row.images))


def confusion(classes: Sequence[str], labels: np.ndarray, predictions: np.ndarray) -> Confusion:
    """Of all classes if they are few, and otherwise of the most confused, each beside its rival."""
    shown = list(range(len(classes)))
    if len(classes) > MATRIX_CLASSES:
        rivals = [label for pair in _confused(labels, predictions) for label in pair]
        shown = list(dict.fromkeys(rivals + shown))[:MATRIX_CLASSES]
    rows = np.array([np.bincount(predictions[labels == label], minlength=len(classes)) for label in shown])
    elsewhere = rows.sum(axis=1) - rows[:, shown].sum(axis=1)
    return Confusion([classes[label] for label in shown], rows[:, shown].tolist(), elsewhere.tolist())


def _confused(labels: np.ndarray, predictions: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of a true and a wrongly predicted class, the commonest first."""
    wrong = labels != predictions
    pairs = Counter(zip(labels[wrong].tolist(), predictions[wrong].tolist(), strict=True))
    return [pair for pair, _ in pairs.most_common()]
