from types import SimpleNamespace

import pytest

from netwright.architectures.limits import Limits, Target
from netwright.architectures.parents import EFFICIENT, LARGE, SMALL
from netwright.carving import method
from netwright.carving.defaults import default_parent
from netwright.runs.settings import Settings

PHOTOS = SimpleNamespace(classes=list("abcde"), images=3000, native_side=400, channels=3)


@pytest.mark.parametrize(
    ("limits", "parent"),
    [
        (Limits({"madds": 30e6}), SMALL),
        (Limits({"madds": 100e6}), LARGE),
        (Limits({"madds": 250e6}), LARGE),
        (Limits({"madds": 300e6}), EFFICIENT),
        (Limits({"madds": 600e6, "params": 1e6}), SMALL),
    ],
)
def test_the_parent_grows_with_the_budget(limits, parent):
    assert default_parent(PHOTOS, limits) == parent


@pytest.mark.parametrize(("milliseconds", "parent"), [(7, LARGE), (10, EFFICIENT)])
def test_a_parent_that_is_far_too_slow_is_passed_over(milliseconds, parent):
    times = {SMALL.architecture.head: 2, LARGE.architecture.head: 5, EFFICIENT.architecture.head: 12}
    profile = SimpleNamespace(predict=lambda shape: times[shape.head])
    assert default_parent(PHOTOS, Limits({"latency": milliseconds}, Target(profile))) == parent


def test_the_uncut_parent_is_among_the_stock_networks():
    plan = method.plan(Settings(), PHOTOS, Limits({"madds": 300e6}), gpu=False)
    assert plan.stock == {LARGE.name: 224, SMALL.name: 224, EFFICIENT.name: 192}
