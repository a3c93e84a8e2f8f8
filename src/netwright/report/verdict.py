"""What the numbers allow one to say, in plain words. The report and the closing summary share it."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from netwright.report.content import Network, ReportContent, Search
from netwright.units import format_count

Z = 1.959964  # all intervals are 95%
CONTROL_CHANCE = 0.01  # how seldom luck must do as well before a search is said to beat its control
NOTABLE_RATIO = 1.1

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


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: tuple[str, ...]
    difference: Interval | None = None  # searched minus stock, in test accuracy


@dataclass(frozen=True)
class ControlComparison:
    evaluations: int  # of each side that were compared
    ahead: int  # candidates of the search that beat the best random one
    chance: float  # of that many or more, if the search were no better than random

    @property
    def outcome(self) -> Outcome:
        return "gain" if self.chance < CONTROL_CHANCE else "no evidence"

    @property
    def sentence(self) -> str:
        count = f"{self.ahead:,}" if self.ahead else "none"
        found = f"{count} of its {self.evaluations:,} candidates scored above the best of as many random ones"
        if self.outcome == "gain":
            return f"The search beat random sampling: {found}, which luck does less than once in 100 runs."
        luck = ", which could be luck" if self.ahead else ""
        return f"There is no evidence that the search beat random sampling: {found}{luck}."


def accuracy_interval(correct: np.ndarray) -> Interval:
    """Wilson's interval, from whether each image was classified rightly."""
    count, accuracy = len(correct), float(np.mean(correct))
    centre = (accuracy * count + Z**2 / 2) / (count + Z**2)
    margin = Z * math.sqrt(accuracy * (1 - accuracy) * count + Z**2 / 4) / (count + Z**2)
    return Interval(accuracy, max(0.0, centre - margin), min(1.0, centre + margin))


def paired_interval(first: np.ndarray, second: np.ndarray) -> Interval:
    """The first accuracy minus the second, from which of the same images each network got right.

    Bonett and Price's interval: one imagined image for each side keeps it honest when the networks
    disagree on only a few, where the plain formula and the bootstrap shrink to nothing.
    """
    first, second = np.asarray(first, bool), np.asarray(second, bool)
    wins, losses, count = int(np.sum(first & ~second)), int(np.sum(second & ~first)), len(first)
    centre = (wins - losses) / (count + 2)
    margin = Z * math.sqrt(((wins + losses + 2) / (count + 2) - centre**2) / (count + 2))
    return Interval((wins - losses) / count, max(-1.0, centre - margin), min(1.0, centre + margin))


def compare_with_control(search: Search) -> ControlComparison | None:
    """An exact test on the top of the two rankings, since only a search's best candidates matter.

    If scores are noise, every order of the candidates is as likely as any other, however they were chosen.
    """
    count = min(len(search.candidates), len(search.control))
    searched, control = (
        [each.score for each in side[:count] if each.score is not None]
        for side in (search.candidates, search.control)
    )
    if not (searched and control):
        return None
    ahead = int(np.sum(np.array(searched) > max(control)))
    chance = math.comb(len(searched), ahead) / math.comb(len(searched) + len(control), ahead)
    return ControlComparison(count, ahead, chance)


def correctness(content: ReportContent, network: Network | None) -> np.ndarray | None:
    """Which test images the network got right, once that is known."""
    if network is None or network.test_predictions is None or content.test_labels is None:
        return None
    return np.asarray(network.test_predictions) == content.test_labels


def verdict(content: ReportContent) -> Verdict:
    shipped = content.shipped_network
    correct = correctness(content, shipped)
    if shipped is None or correct is None:
        done = len(content.search.candidates) if content.search else 0
        so_far = [f"Candidates evaluated so far: {done:,}."] if done else []
        return Verdict("This run has not finished", (*so_far, "Repeating its command carries on from here."))
    accuracy = accuracy_interval(correct)
    kind = f"the stock {shipped.name}, which" if content.shipped == "stock" else "a network that"
    sentences = [
        f"You got {kind} needs {format_count(shipped.madds)} multiply-adds per image and is right on "
        f"{accuracy.estimate:.1%} of {len(correct):,} unseen test images "
        f"(95% interval: {accuracy.low:.1%} to {accuracy.high:.1%})."
    ]
    headline, difference = f"Your model is {accuracy.estimate:.1%} accurate", None
    searched, stock = correctness(content, content.searched), correctness(content, content.stock)
    if content.searched and content.stock and searched is not None and stock is not None:
        difference = paired_interval(searched, stock)
        headline = {
            "gain": "The searched network beats the stock one",
            "no evidence": "No evidence of a gain over the stock network",
            "loss": "The stock network beats the searched one",
        }[difference.outcome]
        sentences += [_against_stock(difference, content.stock), *_savings(content.searched, content.stock)]
        if content.shipped == "stock" or difference.outcome == "loss":
            sentences.append(
                f"The {content.shipped} network is the one delivered, because that choice is made on the "
                "validation images and never on the test images."
            )
    if content.search and (control := compare_with_control(content.search)):
        sentences.append(control.sentence)
    return Verdict(headline, tuple(sentences), difference)


def _against_stock(difference: Interval, stock: Network) -> str:
    points = difference.estimate * 100
    side = "ahead of" if points > 0 else "behind"
    standing = f"{abs(points):.1f} points {side}" if points else "level with"
    doubt = ", so there is no evidence of a gain or a loss" if difference.outcome == "no evidence" else ""
    return (
        f"On the same images the searched network is {standing} a fine-tuned {stock.name} within the same "
        f"limits (95% interval: {difference.low * 100:+.1f} to {difference.high * 100:+.1f} points){doubt}."
    )


def _savings(searched: Network, stock: Network) -> list[str]:
    costs = [
        (searched.madds, stock.madds, "fewer multiply-adds", "more multiply-adds"),
        (searched.params, stock.params, "fewer parameters", "more parameters"),
        (searched.latency_ms, stock.latency_ms, "less time", "more time"),
    ]
    phrases = [
        f"{abs(ours / theirs - 1):.0%} {less if ours < theirs else more}"
        for ours, theirs, less, more in costs
        if ours and theirs and max(ours / theirs, theirs / ours) >= NOTABLE_RATIO
    ]
    if not phrases:
        return []
    return [f"It needs {' and '.join(filter(None, [', '.join(phrases[:-1]), phrases[-1]]))}."]
