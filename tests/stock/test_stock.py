from types import SimpleNamespace

import pytest

from netwright.architectures.limits import Limits
from netwright.architectures.parents import SMALL
from netwright.stock.method import highest_when_timed


@pytest.mark.parametrize(
    ("fast_up_to", "madds", "wanted"),
    [(96, None, 96), (64, None, 64), (50, None, 48), (0, None, None), (999, None, 224), (999, 12e6, 96)],
)
def test_the_stock_network_gets_the_highest_resolution_that_keeps_the_limits(
    fast_up_to, madds, wanted, monkeypatch
):
    monkeypatch.setattr(
        "netwright.stock.method.is_fast_enough", lambda job, shape: shape.resolution <= fast_up_to
    )
    job = SimpleNamespace(
        plan=SimpleNamespace(stock={SMALL.name: 64}),
        dataset=SimpleNamespace(classes="abc", native_side=160),
        limits=Limits({"latency": 1, "madds": madds or 1e12}),
    )
    shape = highest_when_timed(job, SMALL.name)
    assert (shape and shape.resolution) == wanted
