from dataclasses import replace

import numpy as np
import pytest

from netwright.report.content import Candidate, Network, Quantised, ReportContent, Search
from netwright.report.verdict import compare_with_control, verdict


def search(scores, control):
    sides = ([Candidate(1, 1, score) for score in side] for side in (scores, control))
    return Search("henas", "Score", *sides)


def run(wins, losses, shipped):
    places, labels = np.arange(200), np.arange(200) % 2
    rights = (places < wins) | (places >= wins + losses), places >= wins
    searched, stock = (np.where(right, labels, 1 - labels) for right in rights)
    return ReportContent(
        "data",
        ("a", "b"),
        shipped,
        Network("searched", 15_000_000, 1000, 96, test_predictions=searched),
        Network("MobileNetV3-Small", 30_000_000, 1000, 160, test_predictions=stock),
        test_labels=labels,
    )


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
    ("wins", "losses", "shipped", "phrases"),
    [
        (20, 2, "searched", ["searched network beats", "9.0 points ahead"]),
        (6, 4, "searched", ["no evidence of a gain", "50% fewer multiply-adds"]),
        (3, 3, "stock", ["no evidence of a gain", "You got the stock MobileNetV3-Small"]),
        (2, 20, "searched", ["stock network beats", "The searched network is the one delivered"]),
    ],
)
def test_the_verdict_follows_the_interval(wins, losses, shipped, phrases):
    said = " ".join(verdict(run(wins, losses, shipped)).sentences)
    assert all(phrase in said for phrase in phrases)


@pytest.mark.parametrize(
    ("wins", "losses", "lower_by", "said", "unsaid"),
    [
        (
            20,
            2,
            0.2,
            ["are better than", "0.300 against 0.500", "beats the stock one in accuracy"],
            "does not show",
        ),
        (6, 4, 0.2, ["are better than", "searched network's lower log loss does not show"], "beats"),
        (
            6,
            4,
            -0.2,
            ["are worse than", "stock network's lower log loss does not", "the one delivered"],
            "beats",
        ),
        (20, 2, 0, ["neither clearly better", "beats the stock one in accuracy"], "disagree"),
        (
            2,
            20,
            0.2,
            ["disagree: the stock network is the better one if you use only its labels"],
            "does not show",
        ),
        (20, 2, -0.2, ["disagree: the searched network is the better one if you use only"], "does not show"),
    ],
)
def test_each_claim_rests_on_its_own_figure(wins, losses, lower_by, said, unsaid):
    content = run(wins, losses, "searched")
    searched = replace(content.searched, test_log_losses=np.full(200, 0.5 - lower_by))
    stock = replace(content.stock, test_log_losses=np.full(200, 0.5))
    found = verdict(replace(content, searched=searched, stock=stock))
    text = " ".join(found.sentences)
    assert all(phrase in text for phrase in said) and unsaid not in text
    assert found.headline == verdict(content).headline
    assert "log loss" not in " ".join(verdict(content).sentences)


def test_the_verdict_reports_the_shipped_network_and_only_once_there_is_one():
    assert "90.0% of 200" in verdict(run(20, 2, "stock")).sentences[0]
    alone = verdict(replace(run(20, 2, "searched"), stock=None, no_stock="None fits."))
    assert alone.headline == "Your model has 99.0% accuracy and 99.0% mean recall"
    assert "None fits." in alone.sentences
    assert verdict(run(20, 2, None)).headline == "This run has not finished"


@pytest.mark.parametrize("balanced", [False, True])
def test_a_model_no_better_than_the_baseline_is_called_so_first(balanced):
    network = Network("searched", 1000, 1000, 32, test_predictions=np.zeros(100, int))
    labels = np.arange(100) // 95
    content = ReportContent("data", ("good", "bad"), "searched", network, None, labels, balanced=balanced)
    assert 'no better than always answering "good"' in verdict(content).headline


def test_test_images_that_are_like_training_images_are_named_beside_the_accuracy():
    said = verdict(replace(run(0, 20, "searched"), familiar=list(range(40, 200))))
    assert (
        "160 of the test images" in said.sentences[1]
        and "other 40, the accuracy is 50.0%" in said.sentences[1]
    )


@pytest.mark.parametrize(("latency", "phrase"), [(2.5, "breaks the limit of 2 ms"), (None, "on the device")])
def test_an_int8_file_that_may_break_the_latency_limit_is_remarked(latency, phrase):
    def last_sentence(latency):
        copy = Quantised("int8", "model.int8.onnx", 0.9, 1, latency)
        return verdict(replace(run(20, 2, "searched"), limits={"latency": 2}, quantised=[copy])).sentences[-1]

    assert phrase in last_sentence(latency) and "int8" not in last_sentence(1.9)
