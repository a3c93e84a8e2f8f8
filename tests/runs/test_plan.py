from types import SimpleNamespace

import pytest

from netwright.architectures.limits import Limits
from netwright.architectures.parents import EFFICIENT, LARGE, SMALL
from netwright.carving.method import Carving
from netwright.runs.plan import default_parent
from netwright.runs.settings import Settings

PHOTOS = SimpleNamespace(classes=list("abcde"), images=3000, native_side=400, channels=3)


@pytest.mark.parametrize(
    ("limits", "parent"),
    [
        (Limits(30_000_000), SMALL),
        (Limits(100_000_000), LARGE),
        (Limits(250_000_000), LARGE),
        (Limits(300_000_000), EFFICIENT),
        (Limits(600_000_000, params=1_000_000), SMALL),
    ],
)
def test_the_parent_grows_with_the_budget(limits, parent):
    assert default_parent(PHOTOS, limits) == parent


@pytest.mark.parametrize(("milliseconds", "parent"), [(7, LARGE), (10, EFFICIENT)])
def test_a_parent_that_is_far_too_slow_is_passed_over(milliseconds, parent):
    times = {SMALL.architecture.head: 2, LARGE.architecture.head: 5, EFFICIENT.architecture.head: 12}
    profile = SimpleNamespace(predict=lambda shape: times[shape.head])
    assert default_parent(PHOTOS, Limits(latency=milliseconds, profile=profile)) == parent


def test_the_uncut_parent_is_among_the_stock_networks():
    plan = Carving(Settings()).plan(PHOTOS, Limits(300_000_000), gpu=False)
    assert plan.stock == {LARGE.name: 224, SMALL.name: 224, EFFICIENT.name: 192}
