import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies.study_samples import network, stack

from netwright import Int, NetwrightError, Space, Study
from netwright.studies.features import Features


def test_numbers_are_ordered_and_the_rest_are_categories():
    space = Space({"width": np.array([32, 8, 32]), "op": ["pool", "conv"], "bias": [True, False]})
    assert space.genes == {"width": (8, 32), "op": ("pool", "conv"), "bias": (True, False)}
    assert space.ordered.tolist() == [True, False, False]
    assert type(space.genes["width"][0]) is int


@given(st.integers(0, 10**6))
def test_keys_and_features_are_equal_exactly_when_networks_are(seed):
    space = stack()
    shallow = [(0, *code[1:]) for code in space.sample(8, np.random.default_rng(seed))]
    points = list(map(space.locate, shallow))
    rows = Features(space, points)(points)
    for point, row in zip(points, rows, strict=True):
        same = network(space.decode(point.code)) == network(space.decode(points[0].code))
        assert (point.key == points[0].key) == np.array_equal(row, rows[0]) == same


def test_genes_that_the_canonical_form_leaves_out_are_unused():
    def canonical(candidate):
        return candidate if candidate["op"] == "conv" else {"op": "pool"}

    study = Study(Space({"op": ["conv", "pool"], "kernel": [3, 5, 7]}, canonical=canonical))
    study.add({"op": "pool"}, 1)
    assert sorted(candidate["kernel"] for candidate in study.ask(10)) == [3, 5, 7]


def test_only_members_are_proposed():
    members = [{"a": a, "b": b} for a in range(9) for b in range(9) if (a + b) % 4 == 0]
    study = Study(Space({"a": range(9), "b": range(9)}, members=members))
    study.optimize(lambda each: each["a"], 100)
    assert sorted(map(dict, study.trials), key=lambda each: (each["a"], each["b"])) == members


def test_an_infinite_cost_rules_a_candidate_out():
    space = Space({"a": range(12)}, cost=lambda each: math.inf if each["a"] % 2 else 0)
    (study := Study(space)).optimize(lambda each: each["a"], 12)
    assert sorted(trial["a"] for trial in study.trials) == [0, 2, 4, 6, 8, 10]


def test_the_smallest_cost_is_found_where_no_descent_leads():
    space = Space({gene: range(10) for gene in "abc"}, cost=lambda c: 1 if [*c.values()] == [3, 7, 5] else 9)
    assert Study(space, max_cost=2).ask(2) == [{"a": 3, "b": 7, "c": 5}]


@pytest.mark.parametrize(
    ("genes", "functions", "message"),
    [
        ({}, {}, "needs genes"),
        ({"a": []}, {}, "between 1 and"),
        ({"a": range(10**12)}, {}, "between 1 and"),
        ({"a": [f"op{number}" for number in range(1001)]}, {}, "split it up"),
        ({"a": "conv"}, {}, "as a list"),
        ({"a": {"x", "y"}}, {}, "as a list"),
        ({"a": 3}, {}, "as a list"),
        ({"a": (1e-4, 1e-1)}, {}, r"Float\(0.0001, 0.1\).*\[0.0001, 0.1\] for choices"),
        ({"a": (1, 64, "log")}, {}, "a range or choices"),
        ({"a": Int(1, 2)}, {"members": [{"a": 1}]}, "list each gene's choices"),
        ({"a": [1]}, {"cost": lambda _: None}, "must return a number"),
        ({"a": [1]}, {"unused": lambda _: ["b"]}, "gene names"),
        ({"a": [1]}, {"canonical": lambda _: (1,)}, "Expected a mapping"),
    ],
)
def test_mistakes_are_named(genes, functions, message):
    with pytest.raises(NetwrightError, match=message):
        Study(Space(genes, **functions)).ask()
