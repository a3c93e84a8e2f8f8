import json
import re
import subprocess
import sys
from collections import Counter
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright.architectures.wired import OPERATIONS
from netwright.errors import NetwrightError
from netwright.renas.derive import derive, derive_dag, random_architecture
from netwright.renas.plan import WiringPlan, plan_wiring

PHOTOS = {"classes": 5, "channels": 3, "native_side": 160, "train_images": 1400, "gpu": False}


def plan(max_madds=None, max_params=None, options=None, **data):
    return plan_wiring(**PHOTOS | data, max_madds=max_madds, max_params=max_params, options=options or {})


def choosing(chosen, operation):
    alpha = np.tile([name == operation for name in OPERATIONS], (chosen.dags * chosen.nodes, 1))
    return derive(
        chosen, alpha, np.random.default_rng(0).random((chosen.dags, *[chosen.nodes * chosen.blocks] * 2))
    )


def test_planning_and_deriving_need_no_torch():
    code = "import sys, netwright.renas.derive; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_plan_survives_json():
    chosen = plan(30_000_000)
    assert WiringPlan(**json.loads(json.dumps(asdict(chosen)))) == chosen


def test_defaults_follow_the_data_and_the_budget():
    small, large, tiny = (
        plan(30_000_000),
        plan(300_000_000),
        plan(30_000_000, native_side=32, train_images=45_000),
    )
    assert small.resolution < large.resolution <= 160
    assert (small.stem_stride, tiny.stem_stride, tiny.resolution) == (2, 1, 32)
    assert tiny.search_epochs < tiny.epochs < small.epochs < plan(30_000_000, gpu=True).epochs
    assert (plan(epochs=2).epochs, plan(epochs=2).search_epochs) == (2, 1)


def test_the_papers_preset():
    chosen = plan(options={"preset": "paper"}, native_side=32, classes=10)
    assert (chosen.dags, chosen.nodes, chosen.blocks, chosen.widths()) == (3, 8, 4, (64, 128, 256))
    assert [node.side for node in chosen.typical().nodes() if node.number == 0] == [32, 16, 8]
    assert 4_000_000 < random_architecture(chosen, 0).cost().params <= 4_200_000
    assert plan(options={"preset": "paper", "nodes": "4"}).nodes == 4


def test_what_is_set_is_kept():
    options = {"dags": "2", "nodes": 3, "blocks": " 3", "width": "18", "resolution": "50", "search_epochs": 7}
    chosen = plan(1_000_000_000, options=options)
    assert {name: getattr(chosen, name) for name in options} == {name: int(v) for name, v in options.items()}
    assert random_architecture(chosen, 0).widths == (18, 36)
    assert random_architecture(plan(500_000, options=options), 0).cost().madds <= 500_000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"node": 4}, "no setting 'node': use dags, nodes"),
        ({"nodes": 1}, "from 2 to 32"),
        ({"nodes": "many"}, "nodes=many"),
        ({"nodes": True}, "nodes=True"),
        ({"blocks": "2.5"}, "whole number"),
        ({"resolution": "9" * 5000}, "from 4 to 1024"),
        ({"width": 30}, "multiple of 4"),
        ({"width": 4096}, "smaller width"),
        ({"preset": "fast"}, "preset=paper"),
    ],
)
def test_bad_settings_are_named(options, words):
    with pytest.raises(NetwrightError, match=words):
        plan(options=options)


@pytest.mark.parametrize("limit", ["max_madds", "max_params"])
@pytest.mark.parametrize("options", [{}, {"nodes": 8, "blocks": 3}, {"width": 32}, {"preset": "paper"}])
def test_an_impossible_limit_names_the_smallest_possible_one(limit, options):
    with pytest.raises(NetwrightError, match=limit.replace("_", "-")) as caught:
        plan(**{limit: 10}, options=options)
    least = int(re.search(r"is ([\d,]+)\.", str(caught.value))[1].replace(",", ""))
    with pytest.raises(NetwrightError):
        plan(**{limit: least - 1}, options=options)
    tightest = plan(**{limit: least}, options=options)
    assert tightest.limits.admit(choosing(tightest, "conv7"))


@given(
    st.none() | st.integers(1_000_000, 2_000_000_000),
    st.none() | st.integers(50_000, 20_000_000),
    st.sampled_from([1, 8, 28, 32, 57, 500]),
    st.sampled_from(list(OPERATIONS)),
)
def test_derived_networks_fill_the_limits_and_never_pass_them(max_madds, max_params, side, operation):
    chosen = plan(max_madds, max_params or (None if side > 8 else 1_000_000), native_side=side)
    assert 0.75 < chosen.limits.share_used(choosing(chosen, operation)) <= 1


def test_random_controls_differ_by_seed_at_nearly_equal_cost():
    chosen = plan(30_000_000)
    controls = [random_architecture(chosen, seed) for seed in (0, 0, 1, 2, 3)]
    assert controls[0] == controls[1]
    assert len(set(controls)) == 4
    assert all(27_000_000 < each.cost().madds <= 30_000_000 for each in controls)


@given(st.integers(2, 6), st.integers(1, 5), st.integers(0, 999), st.booleans())
def test_each_block_keeps_its_stronger_half_and_none_is_left_without_input(nodes, blocks, seed, lopsided):
    generator = np.random.default_rng(seed)
    gamma = generator.normal(size=[nodes * blocks] * 2)
    if lopsided:  # a global threshold would take every link from the early blocks
        gamma *= 10.0 ** np.arange(len(gamma))[:, None]
    dag = derive_dag(generator.random((nodes, len(OPERATIONS))), gamma)
    fed = Counter(link[2:] for link in dag.links)
    needed = {link[:2] for link in dag.links if link[0]} | {(nodes - 1, block) for block in range(blocks)}
    assert set(fed) == needed
    for (node, block), count in fed.items():
        sizes = np.abs(gamma[node * blocks + block, : node * blocks])
        assert count == np.ceil(len(sizes) / 2)
        assert all(sizes[at * blocks + part] >= np.median(sizes) for at, part in dag.sources[node][block])
