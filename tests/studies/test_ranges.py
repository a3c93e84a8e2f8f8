import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netwright import Float, Int, NetwrightError, Space, Study


def drawn(gene, count):
    return [each["x"] for each in Study(Space({"x": gene}), "random").ask(count)]


@given(st.floats(-1e9, 1e9))
def test_a_given_value_is_kept_exactly(value):
    study = Study(Space({"x": Float(-1e9, 1e9)}))
    study.enqueue([{"x": value}])
    assert study.ask() == [{"x": value}]


def test_draws_are_even_on_the_ranges_scale():
    rates = drawn(Float(1e-6, 1, log=True), 600)
    assert np.histogram(np.log10(rates), 3, (-6, 0))[0] == pytest.approx([200] * 3, abs=35)
    codes = Space({"x": Int(1, 3)}).sample(600, np.random.default_rng(0))
    assert np.bincount(np.ravel(codes)) == pytest.approx([200] * 3, abs=35)


@pytest.mark.parametrize(
    ("gene", "values"),
    [
        (Int(-3, 8, step=5), [-3, 2, 7]),
        (Int(1, 40, log=True), list(range(1, 41))),
        (Float(0, 0.3, step=0.1), [0, 0.1, 0.2, 0.3]),
        (Float(2, 2), [2]),
    ],
)
def test_a_range_with_few_values_is_used_up(gene, values):
    assert sorted(drawn(gene, 50)) == values


def test_henas_closes_in_on_an_optimum_between_marks():
    def loss(each):
        dropout = (each["dropout"] - 0.2) ** 2 if each["op"] == "conv" else 1
        return math.log10(each["rate"] / 3e-3) ** 2 + math.log(each["units"] / 777) ** 2 + dropout

    genes = {"rate": Float(1e-5, 1, log=True), "units": Int(8, 10**5, log=True), "dropout": Float(0, 1)}
    space = Space(genes | {"op": ["conv", "pool"]}, unused=lambda each: ["dropout"] * (each["op"] == "pool"))
    assert Study(space, direction="minimize").optimize(loss, 40).score < 0.02


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Float(1, 0), "backwards"),
        (lambda: Float(0, 1, log=True), "no logarithm"),
        (lambda: Int(0, 9, log=True), "no logarithm"),
        (lambda: Float(0, math.inf), "finite number"),
        (lambda: Float("1e-4", 1), "finite number"),
        (lambda: Int(0.5, 3), "whole number"),
        (lambda: Int(1, 3, step=0), "no step"),
        (lambda: Study(Space({"x": Float(0, 1)})).add({"x": 1.5}, 1), "not a choice"),
        (lambda: Study(Space({"x": Int(0, 8, step=2)})).add({"x": 3}, 1), "not a choice"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(NetwrightError, match=message):
        mistake()
