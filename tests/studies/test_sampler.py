import math

import pytest

from netwright import NetwrightError

optuna = pytest.importorskip("optuna")

from netwright.studies.sampler import HenasSampler  # noqa: E402


def loss(trial):
    rate = trial.suggest_float("rate", 1e-5, 1e-1, log=True)
    width = trial.suggest_int("width", 16, 256, step=16)
    dropout = trial.suggest_float("dropout", 0.0, 0.3, step=0.1)
    kind = trial.suggest_categorical("kind", ["conv", "pool", None])
    shape = abs(trial.suggest_int("kernel", 1, 7) - 5) / 4 if kind == "conv" else 2
    return abs(math.log10(rate) + 3) + abs(width - 96) / 64 + dropout + shape


def run(sampler, objective, trials, direction="minimize"):
    study = optuna.create_study(sampler=sampler, direction=direction)
    study.optimize(objective, trials, catch=[MemoryError])
    return study


def test_it_beats_random_sampling_in_either_direction():
    lowest = run(HenasSampler(0), loss, 30).best_value
    assert lowest < run(optuna.samplers.RandomSampler(0), loss, 60).best_value
    assert run(HenasSampler(0), lambda trial: -loss(trial), 30, "maximize").best_value == -lowest


def test_no_combination_is_repeated_while_others_are_left():
    def objective(trial):
        values = trial.suggest_int("a", 1, 4), trial.suggest_categorical("b", "xyz")
        if values == (2, "x"):
            raise MemoryError
        if values == (3, "y"):
            raise optuna.TrialPruned
        return values[0]

    trials = run(HenasSampler(0), objective, 14).trials
    assert len({tuple(trial.params.values()) for trial in trials[:12]}) == 12


def test_running_trials_are_not_suggested_again():
    study = run(HenasSampler(0), lambda trial: trial.suggest_int("a", 1, 12), 5)
    for _ in range(7):
        study.ask().suggest_int("a", 1, 12)
    assert sorted(trial.params["a"] for trial in study.trials) == list(range(1, 13))


def test_floats_are_not_on_a_grid():
    assert (
        run(HenasSampler(0), lambda trial: (trial.suggest_float("x", 0, 64) - 20.5) ** 2, 20).best_value
        < 0.01
    )


def test_it_learns_where_constraints_hold():
    def objective(trial):
        x, y = (trial.suggest_float(name, 0, 1) for name in "xy")
        trial.set_constraint("radius", x**2 + y**2 - 0.5)
        return x + y

    assert 0.97 < run(HenasSampler(0), objective, 20, "maximize").best_value <= 1


@pytest.mark.parametrize("seed", range(3))
def test_it_backs_away_from_candidates_that_are_too_large(seed):
    def objective(trial):
        size = sum(trial.suggest_categorical(name, [1, 2, 3, 4, 5, 6]) for name in "abcd")
        if size > 16:
            raise MemoryError
        return size

    study = run(HenasSampler(seed), objective, 20, "maximize")
    assert sum(trial.value is not None for trial in study.trials) >= 12 and study.best_value == 16


@pytest.mark.filterwarnings("ignore:Fixed parameter")
def test_a_trial_outside_its_range_and_an_infinite_score_are_survived():
    study = optuna.create_study(sampler=HenasSampler(0))
    for x in 5, 0.9:
        study.enqueue_trial({"x": x})
    study.optimize(lambda trial: x if (x := trial.suggest_float("x", 0, 1)) < 0.8 else math.inf, 10)
    assert study.best_value < 0.1


def test_several_objectives_are_refused():
    study = optuna.create_study(sampler=HenasSampler(), directions=["minimize", "maximize"])
    with pytest.raises(NetwrightError, match="one objective"):
        study.optimize(lambda trial: (trial.suggest_int("a", 1, 4), 1), 1)
