"""What the numbers allow one to say, in plain words. The report and the closing summary share it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from netwright.metrics import Answers, Interval, Outcome
from netwright.report.content import Network, ReportContent, Search
from netwright.report.figures import baseline_sentence, baseline_warning
from netwright.units import format_count

CONTROL_CHANCE = 0.01  # how seldom luck must do as well before a search is said to beat its control
NOTABLE_RATIO = 1.1


@dataclass(frozen=True)
class Verdict:
    headline: str
    sentences: tuple[str, ...]
    difference: Interval | None = None  # searched minus stock, in the objective on the test images
    log_loss: Interval | None = None  # stock minus searched, so that here too a gain is above zero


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


def verdict(content: ReportContent) -> Verdict:
    shipped = content.shipped_network
    if shipped is None or (answers := content.answers(shipped)) is None:
        done = len(content.search.candidates) if content.search else 0
        so_far = [f"Candidates evaluated so far: {done:,}."] if done else []
        return Verdict("This run has not finished", (*so_far, "Repeating its command carries on from here."))
    kind = f"the stock {shipped.name}, which" if content.shipped == "stock" else "a network that"
    sentences = [
        f"You got {kind} needs {format_count(shipped.madds)} multiply-adds per image. {_figures(answers)}",
        *_flattery(content, answers),
        baseline_sentence(answers, content.classes),
    ]
    accuracy, recall = answers.score(balanced=False), answers.score(balanced=True)
    headline = f"Your model has {accuracy:.1%} accuracy and {recall:.1%} mean recall"
    difference = log_loss = None
    searched, stock = content.answers(content.searched), content.answers(content.stock)
    if content.searched and content.stock and searched and stock:
        difference = searched.lead_over(stock, content.balanced)
        rival = f"a fine-tuned {content.stock.name} within the same limits"
        ours, theirs = content.searched.test_log_losses, content.stock.test_log_losses
        if ours is not None and theirs is not None:
            log_loss = answers.log_loss_lead(ours, theirs, content.balanced)
            means = [answers.mean(each, content.balanced) for each in (ours, theirs)]
            sentences.append(_in_log_loss(log_loss, means, rival))
        sentences += [
            _in_objective(difference, content.measure, "the stock one" if log_loss else rival),
            *_both_figures(difference, log_loss, content.measure),
            *_savings(content.searched, content.stock),
        ]
        if content.shipped == "stock" or any(
            each.outcome == "loss" for each in (difference, log_loss) if each
        ):
            sentences.append(
                f"The {content.shipped} network is the one delivered, because that choice is made on the "
                "validation images and never on the test images."
            )
    elif content.no_stock:
        sentences.append(content.no_stock)
    if content.search and (control := compare_with_control(content.search)):
        sentences.append(control.sentence)
    if warning := baseline_warning(answers, content.classes, content.balanced):
        headline = warning
        if answers.score(content.balanced) > answers.majority.score(content.balanced):
            sentences.insert(2 + bool(content.familiar), f"Its lead in {content.measure} could be luck.")
    return Verdict(headline, (*sentences, *_quantised_latency(content)), difference, log_loss)


def _figures(answers: Answers) -> str:
    accuracy, recall = answers.interval(balanced=False), answers.interval(balanced=True)
    images, groups = len(answers.labels), len(np.unique(answers.groups))
    objects = f" in {groups:,} groups" if groups < images else ""
    return (
        f"It is right on {accuracy.estimate:.1%} of {images:,} test images{objects} "
        f"(95% interval: {accuracy.low:.1%} to {accuracy.high:.1%}), and its mean recall over the classes is "
        f"{recall.estimate:.1%} ({recall.low:.1%} to {recall.high:.1%})."
    )


def _flattery(content: ReportContent, answers: Answers) -> list[str]:
    if not content.familiar:
        return []
    rest = np.delete(answers.correct, content.familiar)
    others = f": on the other {len(rest):,}, the accuracy is {rest.mean():.1%}" if len(rest) else ""
    return [
        f"{len(content.familiar):,} of the test images seem to show an object that is in the training split "
        f"too, so these figures may be too high for new objects{others}."
    ]


def _in_log_loss(lead: Interval, means: Sequence[float], rival: str) -> str:
    quality = {"gain": "better", "no evidence": "neither clearly better nor clearly worse", "loss": "worse"}
    return (
        f"The searched network's probabilities are {quality[lead.outcome]} than those of {rival}: "
        f"its log loss on the test images is {means[0]:.3f} against {means[1]:.3f} "
        f"(95% interval of stock minus searched: {lead.low:+.3f} to {lead.high:+.3f})."
    )


def _in_objective(difference: Interval, measure: str, rival: str) -> str:
    points = difference.estimate * 100
    side = "ahead of" if points > 0 else "behind"
    standing = f"{abs(points):.1f} points {side}" if points else "level with"
    conclusion = {
        "gain": "the searched network beats the stock one",
        "no evidence": "there is no evidence of a gain or a loss",
        "loss": "the stock network beats the searched one",
    }[difference.outcome]
    return (
        f"In {measure}, the searched network is {standing} {rival} (95% interval: "
        f"{difference.low * 100:+.1f} to {difference.high * 100:+.1f} points), so {conclusion} in {measure}."
    )


def _both_figures(difference: Interval, log_loss: Interval | None, measure: str) -> list[str]:
    """Where the log loss shows something that the objective does not."""
    if not log_loss or log_loss.outcome in ("no evidence", difference.outcome):
        return []
    lower, other = ("searched", "stock") if log_loss.outcome == "gain" else ("stock", "searched")
    if difference.outcome == "no evidence":
        return [f"The {lower} network's lower log loss does not show that its {measure} is higher."]
    return [
        f"The two figures disagree: the {other} network is the better one if you use only its labels, and "
        f"the {lower} network if you rely on its probabilities."
    ]


def _quantised_latency(content: ReportContent) -> Iterator[str]:
    if not (limit := content.limits.get("latency")):
        return
    for copy in content.quantised:
        if copy.latency_ms is None:
            yield f"The latency limit holds only for the float file: time the {copy.kind} file on the device."
        elif copy.latency_ms > limit:
            yield (
                f"The {copy.kind} file takes {copy.latency_ms:.3g} ms and breaks the limit of {limit:g} ms: "
                "use the float file."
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
    return [
        f"The searched network needs {' and '.join(filter(None, [', '.join(phrases[:-1]), phrases[-1]]))}."
    ]
