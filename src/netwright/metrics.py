"""Figures of a classifier on labelled images, and how sure they are.

An image's `weight` is its share in a figure, and the weights add up to 1: equal weights give the accuracy,
and those that count each class alike give the mean recall. Images in one `group` show the same object, so
they are not independent evidence.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

Z = 1.959964  # all intervals are 95%
LUCK = 0.01  # how seldom luck must do as well before a model is said to beat the baseline
FEWEST_SHUFFLES, MOST_SHUFFLES, SHUFFLED_IMAGES = 100, 2000, 4_000_000
HIGH_RECALL = 0.9  # a mean from which a lead that could be luck is put down to too few images
MISTAKE_LOSS = math.log(5)  # the log loss of an ordinary mistake, which gave the right class 20%
FEWEST_FOR_TOP5 = 20  # classes, for top-5 accuracy to be worth reading

Standing = Literal["better", "unsure", "no better"]
Outcome = Literal["gain", "no evidence", "loss"]


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float

    @property
    def outcome(self) -> Outcome:
        """For a difference: what its sign is known to be."""
        return "gain" if self.low > 0 else "loss" if self.high < 0 else "no evidence"


def image_weights(labels: np.ndarray, balanced: bool) -> np.ndarray:
    weights = 1 / np.bincount(labels)[labels] if balanced else np.ones(len(labels))
    return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Answers:
    """What a classifier said of some images, beside their labels."""

    labels: np.ndarray
    predictions: np.ndarray
    groups: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> Answers:
        return Answers(self.labels[chosen], self.predictions[chosen], self.groups[chosen])

    @property
    def correct(self) -> np.ndarray:
        return self.labels == self.predictions

    @property
    def recalls(self) -> dict[int, float]:
        """Of each class that has images."""
        images, right = np.bincount(self.labels), np.bincount(self.labels, self.correct)
        return {label: float(right[label] / images[label]) for label in np.flatnonzero(images).tolist()}

    @property
    def majority(self) -> Answers:
        """The baseline: always the commonest class."""
        return Answers(self.labels, np.full_like(self.labels, np.bincount(self.labels).argmax()), self.groups)

    def score(self, balanced: bool) -> float:
        """The mean recall, or the accuracy."""
        return float(np.mean([*self.recalls.values()] if balanced else self.correct))

    def interval(self, balanced: bool) -> Interval:
        """Wilson's interval. Each group is one observation, or less if the groups' scores differ widely."""
        weights, score = image_weights(self.labels, balanced), self.score(balanced)
        count = self._observations(weights)
        if 0 < score < 1 and (variance := self._variance(weights, self.correct - score)):
            count = min(count, score * (1 - score) / variance)
        centre = (score * count + Z**2 / 2) / (count + Z**2)
        margin = Z * math.sqrt(score * (1 - score) * count + Z**2 / 4) / (count + Z**2)
        return Interval(score, max(0.0, centre - margin), min(1.0, centre + margin))

    def mean(self, values: np.ndarray, balanced: bool) -> float:
        """Of a value for each of these images, weighted as the score is."""
        return float(image_weights(self.labels, balanced) @ values)

    def lead_over(self, other: Answers, balanced: bool) -> Interval:
        """This score minus that of other answers on the same images."""
        paired = self._paired(self.correct.astype(float) - other.correct, balanced, mistake=1)
        lead = self.score(balanced) - other.score(balanced)
        return Interval(lead, max(-1.0, paired.low), min(1.0, paired.high))

    def log_loss_lead(self, own: np.ndarray, other: np.ndarray, balanced: bool) -> Interval:
        """By how much the `own` log losses of these images are lower than the `other` ones."""
        return self._paired(other - own, balanced, MISTAKE_LOSS)

    def against_majority(self, balanced: bool) -> Standing:
        """Better is above the baseline's score, and above what shuffling these answers gives by luck."""
        if self.score(balanced) <= self.majority.score(balanced) + 1e-9:
            return "no better"
        # A rare class has too few images for a normal approximation.
        weights, generator = image_weights(self.labels, balanced), np.random.default_rng(0)
        shuffles = range(max(FEWEST_SHUFFLES, min(MOST_SHUFFLES, SHUFFLED_IMAGES // len(weights))))
        lucky = np.array(
            [weights @ (generator.permutation(self.predictions) == self.labels) for _ in shuffles]
        )
        # Luck moves whole groups, so it spreads further than a shuffle of single images.
        spread = math.sqrt(_effective(weights) / _effective(self._by_group(weights)))
        by_images, by_groups = (
            np.mean(each >= self.score(balanced) - 1e-9)
            for each in (lucky, lucky.mean() + spread * (lucky - lucky.mean()))
        )
        if by_groups < LUCK:
            return "better"
        return "unsure" if by_images < LUCK or self.score(balanced=True) >= HIGH_RECALL else "no better"

    def _paired(self, leads: np.ndarray, balanced: bool, mistake: float) -> Interval:
        """Bonett and Price's interval for a mean difference, with the variance summed over groups.

        For each side one group is imagined, on which it alone makes a mistake of the given cost. That keeps
        the interval honest when mistakes are rare, where the plain formula shrinks to nothing.
        """
        weights, lead = image_weights(self.labels, balanced), self.mean(leads, balanced)
        count = self._observations(weights)
        centre = count * lead / (count + 2)
        squares = count**2 * self._variance(weights, leads - centre) + 2 * (mistake**2 + centre**2)
        margin = Z * math.sqrt(squares) / (count + 2)
        return Interval(lead, centre - margin, centre + margin)

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(np.unique(self.groups, return_inverse=True)[1], values)

    def _observations(self, weights: np.ndarray) -> float:
        return min(len(np.unique(self.groups)), _effective(weights))

    def _variance(self, weights: np.ndarray, residuals: np.ndarray) -> float:
        """Of a weighted mean, summed over groups. A large group pulls the mean, so it counts more."""
        shares = self._by_group(weights)
        leverage = (1 - 1 / len(shares)) / np.maximum(1 - shares, 1e-9)
        return float(leverage @ self._by_group(weights * residuals) ** 2)


def _effective(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return 1 / float(np.square(weights).sum())
