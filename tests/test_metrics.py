import numpy as np
import pytest
from scipy import stats

from netwright.metrics import Answers


def answers(correct, copies=1):
    """Each image comes `copies` times, in a group of its own."""
    groups = np.arange(len(correct)).repeat(copies)
    return Answers(np.ones(len(groups), int), np.asarray(correct, int)[groups], groups)


def lead(wins, losses, count, copies=1):
    places = np.arange(count)
    first, second = (places < wins) | (places >= wins + losses), places >= wins
    return answers(first, copies).lead_over(answers(second, copies), balanced=False)


@pytest.mark.parametrize("count", [10, 30, 100])
def test_the_paired_interval_covers_the_truth_in_small_samples(count):
    tables = np.array([(w, x, count - w - x) for w in range(count + 1) for x in range(count + 1 - w)])
    intervals = [lead(wins, losses, count) for wins, losses, _ in tables]
    low, high = np.array([(each.low, each.high) for each in intervals]).T
    for win, loss in [(0.01, 0.01), (0.05, 0.05), (0.05, 0.01), (0.1, 0.02), (0.2, 0.2), (0.3, 0.1)]:
        chances = stats.multinomial.pmf(tables, count, [win, loss, 1 - win - loss])
        assert chances[(low <= win - loss) & (win - loss <= high)].sum() > 0.93


@pytest.mark.parametrize("copies", [1, 7])
def test_a_few_one_sided_groups_prove_nothing(copies):
    # The exact sign test agrees: p = 0.0625 for five, and 0.031 for six.
    assert lead(5, 0, 500, copies).outcome == "no evidence"
    assert lead(6, 0, 500, copies).outcome == "gain"
    assert lead(0, 6, 500, copies).outcome == "loss"
    alike = lead(0, 0, 20, copies)
    assert alike.low < -0.1 and alike.high > 0.1


def simulated_outcomes(objects, size, balanced, accuracies):
    """In log loss and in the score, for two calibrated networks that find much the same objects hard."""
    generator, outcomes = np.random.default_rng(0), []
    means = (
        2 * stats.norm.ppf(accuracies)[:, None] ** 2
    )  # a margin is calibrated if its variance is twice this
    for _ in range(500):
        groups = np.arange(objects).repeat(generator.geometric(1 / size, objects))
        labels = (groups % 10 == 0).astype(int)
        noise = 0.8 * generator.normal(size=(3, objects))[:, groups] + 0.6 * generator.normal(
            size=(3, len(groups))
        )
        margins = means + np.sqrt(2 * means) * (0.8 * noise[0] + 0.6 * noise[1:])
        first, second = (Answers(labels, np.where(each > 0, labels, 1 - labels), groups) for each in margins)
        leads = first.log_loss_lead(*np.logaddexp(0, -margins), balanced), first.lead_over(second, balanced)
        outcomes.append([each.outcome for each in leads])
    return np.array(outcomes).T


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize("objects", [20, 200])
def test_the_log_loss_seldom_tells_equal_networks_apart(objects, balanced):
    by_log_loss, _ = simulated_outcomes(objects, 6, balanced, (0.9, 0.9))
    assert np.mean(by_log_loss != "no evidence") < 0.065


def test_the_log_loss_finds_a_better_network_more_often_than_the_accuracy_does():
    by_log_loss, by_accuracy = np.mean(simulated_outcomes(500, 1, False, (0.926, 0.9)) == "gain", axis=1)
    assert by_log_loss > by_accuracy + 0.15


def test_the_log_loss_counts_objects_and_can_count_each_class_alike():
    labels, own, other = (
        np.repeat([0, 1], [90, 10]),
        np.repeat([0.1, 2], [90, 10]),
        np.repeat([0.6, 1], [90, 10]),
    )
    once, copied = (
        Answers(labels[rows], labels[rows], rows).log_loss_lead(own[rows], other[rows], balanced=False)
        for rows in (np.arange(100), np.arange(100).repeat(7))
    )
    assert once.estimate == pytest.approx(0.35) and vars(copied) == pytest.approx(vars(once))
    balanced = Answers(labels, labels, np.arange(100)).log_loss_lead(own, other, balanced=True)
    assert balanced.estimate == pytest.approx(-0.25)


def test_more_confidence_proves_nothing_until_there_were_enough_chances_to_be_wrong():
    def outcome(count):
        return (
            answers(np.ones(count)).log_loss_lead(np.full(count, 0.01), np.full(count, 0.05), False).outcome
        )

    assert (outcome(40), outcome(400)) == ("no evidence", "gain")


@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize(("right", "count"), [(0, 5), (5, 5), (37, 40), (500, 550)])
def test_the_accuracy_interval_is_wilsons_over_the_groups(right, count, copies):
    ours = answers(np.arange(count) < right, copies).interval(balanced=False)
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert (ours.low, ours.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_a_large_group_widens_the_interval_only_if_it_scores_unlike_the_rest():
    groups, labels = np.append(np.arange(100), [100] * 100), np.ones(200, int)
    alike, unlike = np.arange(200) % 10 > 0, np.arange(200) >= 20
    usual, wide = (Answers(labels, each, groups).interval(balanced=False) for each in (alike, unlike))
    assert usual.low == pytest.approx(0.826, abs=0.002) and wide.low < 0.75


def test_the_mean_recall_counts_each_class_alike_and_is_as_unsure_as_its_rarest():
    labels = np.repeat([0, 2], [96, 4])
    said = Answers(labels, np.repeat([0, 2], [97, 3]), np.arange(100))
    assert said.recalls == {0: 1, 2: 0.75}
    assert (said.score(balanced=False), said.score(balanced=True)) == (0.99, 0.875)
    assert said.interval(balanced=True).low < 0.7 < 0.9 < said.interval(balanced=False).low


@pytest.mark.parametrize(("rare", "copies"), [(3, 1), (10, 1), (10, 5)])
def test_answers_that_ignore_the_image_seldom_beat_the_baseline(rare, copies, monkeypatch):
    monkeypatch.setattr("netwright.metrics.MOST_SHUFFLES", 200)
    generator, groups = np.random.default_rng(0), np.arange(60).repeat(copies)
    labels = (np.arange(60) < rare).astype(int)[groups]
    guesses = [(generator.random(60) < generator.random() ** 2).astype(int)[groups] for _ in range(150)]
    standings = [Answers(labels, each, groups).against_majority(balanced=True) for each in guesses]
    assert standings.count("better") < 0.05 * len(guesses) and standings.count("no better") > 0.75 * len(
        guesses
    )
    assert {Answers(labels, labels, groups).against_majority(each) for each in (False, True)} == {"better"}


@pytest.mark.parametrize("copies", [1, 10])
def test_a_perfect_score_on_a_few_objects_is_unsure_and_not_bad(copies):
    groups = np.arange(4).repeat(copies)
    assert Answers(groups % 2, groups % 2, groups).against_majority(balanced=True) == "unsure"
