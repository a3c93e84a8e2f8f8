"""What every method must do."""

import itertools
import math

import pytest
from studies.study_samples import OPTIONS, accuracy, cost, knapsack, network, stack

from netwright import Float, Int, NetwrightError, Space, Study


@pytest.fixture(params=OPTIONS)
def make(request):
    def make(space=None, **settings):
        return Study(space or stack(), request.param, options=OPTIONS[request.param], **settings)

    return make


def test_no_network_twice_and_none_over_the_limit(make):
    study = make(max_cost=150)
    best = study.optimize(accuracy, 30)
    assert len({network(trial) for trial in study.trials}) == len(study.trials) == 30
    assert all(trial.cost == cost(trial) <= 150 for trial in study.trials)
    assert best.score == max(trial.score for trial in study.trials) == accuracy(best)


def test_a_space_smaller_than_the_budget_ends_cleanly(make):
    def canonical(candidate):
        return dict(zip("ab", sorted(candidate.values()), strict=True))

    study = make(Space({"a": [1, 2, 3, 4], "b": [1, 2, 3, 4]}, canonical=canonical))
    assert dict(study.optimize(lambda each: each["a"] + each["b"], 50)) == {"a": 4, "b": 4}
    pairs = sorted((trial["a"], trial["b"]) for trial in study.trials)
    assert pairs == list(itertools.combinations_with_replacement([1, 2, 3, 4], 2))
    assert study.ask(3) == []


def test_a_space_of_one_candidate(make):
    assert make(Space({"only": ["this"]})).optimize(lambda _: 1.0, 5)["only"] == "this"


def test_pending_candidates_are_not_handed_out_again(make):
    study = make()
    study.optimize(accuracy, 6, batch=6)
    asked = [candidate for _ in range(4) for candidate in study.ask(1)]
    assert len({network(trial) for trial in study.trials}) == 6 + len(asked) == 10


def test_a_band_that_random_draws_never_hit(make):
    space, score = knapsack()
    study = make(space, min_cost=180, max_cost=200)  # draws cost 400 ± 35
    study.optimize(score, 14)
    assert len(study.trials) == 14
    assert all(180 <= trial.cost <= 200 for trial in study.trials)


def test_min_cost_gives_way_only_when_the_band_is_used_up(make):
    study = make(Space({"a": range(20)}, cost=lambda each: each["a"]), min_cost=8, max_cost=15)
    study.optimize(lambda each: -each["a"], 12)
    values = [trial["a"] for trial in study.trials]
    assert sorted(values[:8]) == list(range(8, 16))
    assert len(values) == 12 and max(values[8:]) < 8


def test_the_last_candidates_of_a_huge_space_are_found(make):
    space = Space({f"gene{index}": [0, 1, 2] for index in range(20)}, cost=lambda each: sum(each.values()))
    study = make(space, max_cost=1)
    study.optimize(lambda each: each["gene3"], 25)
    assert len(study.trials) == 21


def test_failures_are_recorded_without_a_score(make):
    calls = itertools.count()

    def evaluate(candidate):
        if (call := next(calls) % 5) == 1:
            raise MemoryError("out of\nmemory")
        return math.nan if call == 3 else accuracy(candidate)

    study = make()
    study.optimize(evaluate, 20)
    failed = [trial for trial in study.trials if trial.state == "failed"]
    assert [trial.reason for trial in failed] == ["MemoryError: out of memory", "The score was nan."] * 4
    assert all(trial.score is None for trial in failed)
    assert all(trial.predicted is None or math.isfinite(trial.predicted) for trial in study.trials)


def test_repeated_failure_stops_with_the_reason_and_can_be_mended(make):
    study = make()
    with pytest.raises(NetwrightError, match=r"12 evaluations failed in a row.*ZeroDivisionError"):
        study.optimize(lambda _: 1 / 0, 50, catch=ZeroDivisionError)
    study.optimize(accuracy, 19)
    assert [trial.state for trial in study.trials] == ["failed"] * 12 + ["complete"] * 7


def test_equal_scores_do_not_stop_a_method(make):
    study = make()
    assert study.optimize(lambda _: 0.5, 14).cost == min(trial.cost for trial in study.trials)


def test_minimizing_mirrors_maximizing(make):
    up, down = make(), make(direction="minimize")
    assert -up.optimize(accuracy, 14).score == down.optimize(lambda each: -accuracy(each), 14).score
    for one, other in zip(up.trials + up.front, down.trials + down.front, strict=True):
        assert (one.candidate, one.predicted) == (other.candidate, other.predicted and -other.predicted)


def test_a_trial_over_a_measured_limit_is_never_best(make):
    study = make(limits={"latency": 150})
    best = study.optimize(lambda each: (accuracy(each), {"latency": cost(each)}), 16)
    assert best.score == max(trial.score for trial in study.trials if cost(trial) <= 150)
    assert best.score < max(trial.score for trial in study.trials)


def test_ranges_keep_a_tight_limit_and_resume(make, tmp_path):
    genes = {f"x{axis}": Float(-1, 9) for axis in range(5)} | {"n": Int(1, 10**6, log=True), "op": [*"ab"]}
    space = Space(genes, cost=lambda each: sum(each[f"x{axis}"] for axis in range(5)))
    (whole := make(space, max_cost=-3)).optimize(lambda each: each["x0"], 12)
    for budget in 7, 12:
        with make(space, max_cost=-3, storage=tmp_path / "study.db") as study:
            study.optimize(lambda each: each["x0"], budget)
    assert study.trials == whole.trials and len(study.trials) == 12
    assert all(trial.cost <= -3 and trial["x1"] >= -1 and type(trial["n"]) is int for trial in study.trials)


def test_the_seed_decides_the_history(make):
    histories = []
    for seed in 1, 1, 2:
        (study := make(seed=seed)).optimize(accuracy, 12)
        histories.append(study.trials)
    assert histories[0] == histories[1] != histories[2]


def test_a_restart_in_mid_batch_changes_nothing(make, tmp_path):
    (whole := make(max_cost=300)).optimize(accuracy, 20, batch=4)
    for budget in 3, 11, 11, 20:
        with make(max_cost=300, storage=tmp_path / "study.db") as study:
            study.optimize(accuracy, budget, batch=4)
            assert study.trials == whole.trials[:budget]


def test_kills_and_the_order_of_results_change_nothing(make, tmp_path):
    (whole := make()).optimize(accuracy, 18, batch=4)
    finished = []

    def killed_after_three(candidates):
        for candidate in reversed(candidates):
            finished.append(network(candidate))
            yield candidate, accuracy(candidate), None
            if len(finished) % 3 == 0:
                raise KeyboardInterrupt

    for _ in range(6):
        with make(storage=tmp_path / "study.db") as study, pytest.raises(KeyboardInterrupt):
            study.run(killed_after_three, 18, batch=4)
    assert study.trials == whole.trials
    assert len(set(finished)) == len(finished) == 18
