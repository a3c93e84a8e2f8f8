"""The machine's pace is made up, so that nothing here depends on a clock."""

import re
from types import SimpleNamespace

import pytest
from photos import QUICK

import netwright as nw
from netwright.architectures.limits import Limits
from netwright.carving import method, timed
from netwright.runs import pace, state
from netwright.runs.folder import Run
from netwright.runs.settings import Settings
from netwright.units import parse_seconds

PHOTOS = SimpleNamespace(classes=list("abcde"), images=2000, native_side=400, channels=3)


def plan(seconds, monkeypatch):
    monkeypatch.setattr(timed, "_pace", lambda *facts: 8e-11)
    return method.plan(Settings(time=seconds), PHOTOS, Limits({"madds": 10e6}), gpu=False)


def test_more_time_buys_more_of_everything(monkeypatch):
    short, long = plan(90, monkeypatch), plan(900, monkeypatch)
    assert short.epochs < long.epochs and short.parent_epochs < long.parent_epochs
    assert short.details["evaluations"] < long.details["evaluations"]
    assert "teacher" not in short.details and long.details["teacher"]["resolution"] <= long.side


def test_a_time_that_buys_the_default_final_epochs_buys_the_parents_too(monkeypatch):
    usual = method.plan(Settings(), PHOTOS, Limits({"madds": 10e6}), gpu=False)
    plans = (plan(seconds, monkeypatch) for seconds in range(90, 400, 30))
    enough = [each for each in plans if each.epochs >= usual.epochs]
    assert enough and all(each.parent_epochs >= usual.parent_epochs for each in enough)


def test_too_short_a_time_is_refused_with_one_that_will_do(monkeypatch):
    with pytest.raises(nw.NetwrightError, match="too short") as refusal:
        plan(10, monkeypatch)
    assert plan(parse_seconds(re.search(r"at least (\w+)", str(refusal.value))[1]), monkeypatch).epochs >= 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time": "10"}, "such as 90s, 10m"),
        ({"time": "10m", "epochs": 3}, "one of --time and --epochs"),
        ({"time": "10m", "method": "renas"}, "does not apply"),
    ],
)
def test_unclear_times_are_refused(photos, tmp_path, options, cause):
    with pytest.raises(nw.NetwrightError, match=cause):
        nw.search(photos, out=tmp_path, **options)


def test_both_networks_get_the_epochs_that_the_time_left_allows(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(timed, "_pace", lambda *facts: 2e-5)
    monkeypatch.setattr(method, "parent_epochs", lambda *facts: 1)
    monkeypatch.setattr(timed, "TEACHER_RESOLUTIONS", (32,))
    monkeypatch.setattr(timed, "TEACHER_SHARE", 0.8)
    monkeypatch.setattr(timed, "PARENT_SHARE", 0)
    monkeypatch.setattr(timed, "FROZEN_TRAINING", 0.01)
    monkeypatch.setattr(timed, "EARLY_TRAINING", 0)
    monkeypatch.setattr(timed, "PREPARATION", 0)
    rehearse = pace.seconds_per_image
    monkeypatch.setattr(pace, "seconds_per_image", lambda *facts: 600 + 0 * rehearse(*facts[:2], 1))
    result = nw.search(photos, out=tmp_path, max_madds=QUICK["max_madds"], evaluations=2, time="120h")
    run = Run(tmp_path)
    assert run[state.PLAN]["details"]["teacher"] and run.network_file("teacher.safetensors").exists()
    assert len(run[state.SEARCHED]["curve"]) == len(run[state.STOCK]["curve"]) == run[state.TIMED_EPOCHS]
    assert 2 < run[state.TIMED_EPOCHS] < 12 and result.test_accuracy > 0.8
