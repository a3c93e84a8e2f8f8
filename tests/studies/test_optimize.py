"""The loop's conveniences, and what a study shows of itself."""

import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from studies.study_samples import accuracy, cost, stack

import netwright as nw


def test_a_mistake_in_the_function_is_raised_and_costs_no_candidate():
    def mistaken(candidate):
        if len(study.trials) == 6:
            raise NameError("name 'modle' is not defined")
        return accuracy(candidate)

    study, whole = nw.Study(stack()), nw.Study(stack())
    with pytest.raises(NameError, match="modle"):
        study.optimize(mistaken, 10)
    assert study.optimize(accuracy, 10) == whole.optimize(accuracy, 10) and study.trials == whole.trials


def test_failures_are_logged_and_let_go_of_their_memory(caplog):
    errors, models = [KeyError, lambda: RuntimeError("CUDA out of memory")], []

    def evaluate(candidate):
        assert all(each() is None for each in models)
        models.append(weakref.ref(model := np.zeros(1)))
        if errors:
            raise errors.pop()()
        return len(model)

    assert nw.Study(stack()).optimize(evaluate, 3, catch=[LookupError]).number == 2
    assert caplog.messages == [
        "Trial 0 failed: RuntimeError: CUDA out of memory",
        "Trial 1 failed: KeyError:",
    ]


def test_no_evaluation_begins_after_the_timeout(monkeypatch):
    minutes = []
    monkeypatch.setattr("netwright.studies.study.time", SimpleNamespace(monotonic=lambda: 60 * len(minutes)))
    nw.Study(stack()).optimize(lambda _: minutes.append(1) or 0, timeout=150)
    assert len(minutes) == 3


def test_callbacks_see_each_trial_and_can_stop_the_search():
    study, seen = nw.Study(stack(), "random"), []
    callbacks = [lambda _, trial: seen.append(trial), lambda study, trial: trial.number == 5 and study.stop()]
    study.optimize(accuracy, callbacks=callbacks)
    assert len(seen) == 6
    study.run(lambda batch: [(each, 1, None) for each in batch], 9, callbacks=callbacks)
    assert seen == study.trials and len(seen) == 9


def test_the_bar_counts_earlier_evaluations_too(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    (study := nw.Study(stack(), "random")).optimize(accuracy, 2)
    assert capsys.readouterr() == ("", "")
    study.optimize(accuracy, 8, progress=True)
    shown = capsys.readouterr()
    assert "100%" in shown.err and not shown.out


@pytest.fixture
def study():
    study = nw.Study(stack(), "random", direction="minimize", limits={"latency": 150})
    study.optimize(lambda each: (-accuracy(each), {"latency": cost(each)}), 10)
    study.fail(study.ask()[0], "too large")
    return study


def test_the_table_has_the_same_columns_in_every_row(study):
    rows = study.table()
    assert len(rows) == 11 and all(list(row) == list(rows[0]) for row in rows)
    best = min((row for row in rows if row["feasible"]), key=lambda row: row["score"])
    assert (best["gene_depth"], best["info_latency"]) == (study.best["depth"], study.best.cost)
    assert (rows[-1]["reason"], rows[-1]["info_latency"]) == ("too large", None)


def test_the_plots_end_on_the_best(study):
    progress, front = Figure().subplots(2)
    assert nw.plot_progress(study, progress).lines[0].get_ydata()[-1] == study.best.score
    assert nw.plot_front(study, front).lines[0].get_xydata().tolist() == [
        [t.cost, t.score] for t in study.front
    ]
