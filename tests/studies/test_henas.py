import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import kendalltau
from studies.study_samples import accuracy, knapsack, stack

from netwright import Study
from netwright.studies.henas import MOST_ROWS
from netwright.studies.surrogates.gaussian import Belief, Columns, GaussianProcess, negative_log_likelihood
from netwright.studies.surrogates.warp import Warp


@pytest.fixture
def regression():
    generator = np.random.default_rng(0)
    columns = Columns(np.array([0, 0, 1, 2, 2]), np.arange(5) == 1, np.ones(3))
    return generator.normal(size=(12, 5)), generator.normal(size=12), columns, generator.normal(size=8) / 2


def test_the_likelihood_gradient_is_right(regression):
    *data, settings = regression
    numeric = approx_fprime(settings, lambda at: negative_log_likelihood(at, *data)[0])
    assert negative_log_likelihood(settings, *data)[1] == pytest.approx(numeric, abs=1e-4)


def test_expecting_a_row_narrows_as_measuring_it_does(regression):
    rows, targets, columns, settings = regression
    rows[8] = rows[:8].mean(axis=0)  # keeps the centre, on which the linear part depends
    belief = Belief(GaussianProcess(rows[:8], targets[:8], columns, settings), rows[8:], np.zeros(4))
    belief.expect(0)
    measured = Belief(GaussianProcess(rows[:9], targets[:9], columns, settings), rows[8:], np.zeros(4))
    assert belief.deviation == pytest.approx(measured.deviation)


def test_the_warp_is_undone_and_leaves_room_beside_a_diverged_score():
    scores = np.array([*np.linspace(0.8, 0.9, 20), -1e9])
    warp = Warp(scores)
    assert warp.restore(warp.targets) == pytest.approx(scores)
    assert np.ptp(warp.targets[:-1]) > 0.3  # merely standardised, they would span 5e-10


@pytest.mark.parametrize("sign", [1, -1], ids=["larger is better", "smaller is better"])
def test_henas_beats_both_baselines_with_half_their_evaluations(sign):
    space, score = knapsack(20)

    def best(method, evaluations):
        studies = (Study(space, method, max_cost=170, seed=seed) for seed in range(2))
        return np.mean([study.optimize(lambda c: sign * score(c), evaluations).score for study in studies])

    assert best("henas", 32) > max(best("evolution", 64), best("random", 64))


def test_the_first_candidates_use_more_of_the_limit_than_random_ones():
    space, _ = knapsack(20)
    opening, drawn = (Study(space, method, max_cost=250).ask(4) for method in ("henas", "random"))
    assert 250 >= min(map(space.cost, opening)) > np.mean([space.cost(each) for each in drawn])


def test_evolution_beats_random():
    space, score = knapsack(20)
    evolved, drawn = (Study(space, method).optimize(score, 200).score for method in ("evolution", "random"))
    assert evolved > drawn


def test_predictions_are_made_before_evaluation():
    def quality(evaluate):
        (study := Study(stack())).optimize(evaluate, 100, batch=10)
        return kendalltau(*zip(*[(t.predicted, t.score) for t in study.trials[10:]], strict=True))[0]

    generator = np.random.default_rng(0)
    assert abs(quality(lambda _: generator.normal())) < 0.2
    assert quality(accuracy) > 0.5


@pytest.mark.parametrize("batch", [1, 4, 16])
def test_the_search_leaves_a_tempting_region_that_fails(batch):
    space, score = knapsack(12)  # a fifth of it costs over 108, and nearly all of the largest eighth
    for seed in range(2):
        study = Study(space, seed=seed)
        best = study.optimize(lambda each: np.nan if space.cost(each) > 108 else score(each), 32, batch=batch)
        assert len(study.feasible) >= 16 and best.cost > 95


@pytest.mark.parametrize("pareto", [False, True])
def test_a_measured_limit_is_learnt(pareto):
    space, score = knapsack(8)
    study = Study(space, limits={"latency": 45}, options={"pareto": pareto})  # a tenth of the space keeps it
    best = study.optimize(lambda each: (score(each), {"latency": space.cost(each)}), 30)
    assert (
        len(study.feasible) >= 18
        and best.score > Study(space, "random", max_cost=45).optimize(score, 30).score
    )


def test_pareto_mode_finds_more_of_the_front():
    space, score = knapsack(10)

    def area(**settings):
        (study := Study(space, **settings)).optimize(score, 40)
        limits = np.geomspace(30, 150, 50)
        return np.mean([max([0] + [t.score for t in study.front if t.cost <= limit]) for limit in limits])

    assert area(options={"pareto": True}) > 1.1 * max(area(), area(method="random"))


def test_more_results_than_the_surrogate_holds():
    space, score = knapsack(10)
    study = Study(space)
    for candidate in Study(space, "random").ask(2 * MOST_ROWS):
        study.add(candidate, score(candidate))
    before = study.best.score
    assert study.optimize(score, 4).score > before
