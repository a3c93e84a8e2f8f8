from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from netwright.report.content import Candidate, Network, ReportContent, Search
from netwright.report.verdict import accuracy_interval, compare_with_control, paired_interval, verdict


def outcomes(wins, losses, count):
    places = np.arange(count)
    return (places < wins) | (places >= wins + losses), places >= wins


def search(scores, control):
    sides = ([Candidate(1, 1, score) for score in side] for side in (scores, control))
    return Search("henas", "Score", *sides)


def run(wins, losses, shipped):
    searched, stock = (np.where(right, 0, 1) for right in outcomes(wins, losses, 200))
    return ReportContent(
        "data",
        ("a", "b"),
        shipped,
        Network("searched", 15_000_000, 1000, 96, test_predictions=searched),
        Network("MobileNetV3-Small", 30_000_000, 1000, 160, test_predictions=stock),
        test_labels=np.zeros(200, int),
    )


@pytest.mark.parametrize("count", [10, 30, 100])
def test_the_paired_interval_covers_the_truth_in_small_samples(count):
    tables = np.array([(w, x, count - w - x) for w in range(count + 1) for x in range(count + 1 - w)])
    intervals = [paired_interval(*outcomes(wins, losses, count)) for wins, losses, _ in tables]
    low, high = np.array([(each.low, each.high) for each in intervals]).T
    for win, loss in [(0.01, 0.01), (0.05, 0.05), (0.05, 0.01), (0.1, 0.02), (0.2, 0.2), (0.3, 0.1)]:
        chances = stats.multinomial.pmf(tables, count, [win, loss, 1 - win - loss])
        assert chances[(low <= win - loss) & (win - loss <= high)].sum() > 0.93


def test_a_few_one_sided_images_prove_nothing():
    # The exact sign test agrees: p = 0.0625 for five, and 0.031 for six.
    assert paired_interval(*outcomes(5, 0, 500)).outcome == "no evidence"
    assert paired_interval(*outcomes(6, 0, 500)).outcome == "gain"
    assert paired_interval(*outcomes(0, 6, 500)).outcome == "loss"
    alike = paired_interval(*outcomes(0, 0, 20))
    assert alike.low < -0.1 and alike.high > 0.1


@pytest.mark.parametrize(("right", "count"), [(0, 5), (5, 5), (37, 40), (500, 550)])
def test_the_accuracy_interval_is_wilsons(right, count):
    ours = accuracy_interval(np.arange(count) < right)
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_on_noise_a_search_does_not_beat_its_control():
    generator = np.random.default_rng(0)
    comparisons = [compare_with_control(search(*generator.normal(size=(2, 40)))) for _ in range(2000)]
    assert np.mean([each.outcome == "gain" for each in comparisons]) < 0.015
    assert "no evidence" in comparisons[0].sentence


def test_a_better_search_beats_its_control():
    searched, control = np.random.default_rng(0).normal(size=(2, 40))
    assert compare_with_control(search(searched + np.linspace(0, 4, 40), control)).outcome == "gain"


def test_ties_failures_and_a_longer_search_give_no_advantage():
    assert compare_with_control(search([1.0] * 30, [1.0] * 30)).outcome == "no evidence"
    assert compare_with_control(search([1.0] * 30, [0.0] + [None] * 29)).outcome == "no evidence"
    assert compare_with_control(search(range(100), [5.0, 6.0, 7.0])).ahead == 0
    assert compare_with_control(search([1.0], [])) is None


@pytest.mark.parametrize(
    ("wins", "losses", "shipped", "headline", "phrase"),
    [
        (20, 2, "searched", "searched network beats", "9.0 points ahead"),
        (6, 4, "searched", "No evidence of a gain", "50% fewer multiply-adds"),
        (3, 3, "stock", "No evidence of a gain", "You got the stock MobileNetV3-Small"),
        (2, 20, "searched", "stock network beats", "The searched network is the one delivered"),
    ],
)
def test_the_verdict_follows_the_interval(wins, losses, shipped, headline, phrase):
    said = verdict(run(wins, losses, shipped))
    assert headline in said.headline
    assert phrase in " ".join(said.sentences)


def test_the_verdict_reports_the_shipped_network_and_only_once_there_is_one():
    assert "90.0% of 200" in verdict(run(20, 2, "stock")).sentences[0]
    assert verdict(replace(run(20, 2, "searched"), stock=None)).headline == "Your model is 99.0% accurate"
    assert verdict(run(20, 2, None)).headline == "This run has not finished"
