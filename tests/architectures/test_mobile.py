from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from netwright.architectures.mobile import round_channels
from netwright.architectures.ofa import PaperSpace, from_ofa
from netwright.architectures.parents import LARGE, PARENTS, SMALL
from netwright.carving.space import CarvedSpace, can_carve
from netwright.networks.mobile import MobileNet

SPACES = [
    CarvedSpace(parent.architecture, (32, 100, 196), compact)
    for parent in PARENTS.values()
    for compact in (False, True)
]


def candidates(space):
    genes = st.fixed_dictionaries({name: st.sampled_from(each) for name, each in space.genes.items()})
    return st.tuples(st.just(space), genes)


def counted(architecture):
    madds = []
    with torch.device("meta"):
        model = MobileNet(architecture).eval()
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
                layer.register_forward_hook(
                    lambda each, _, out: madds.append(out.numel() * each.weight[0].numel())
                )
        model(torch.empty(1, 3, architecture.resolution, architecture.resolution))
    return sum(madds), sum(each.numel() for each in model.parameters())


@settings(max_examples=16)
@given(st.one_of(*map(candidates, [*SPACES, PaperSpace(classes=7, width=1.2)])))
def test_cost_by_arithmetic_equals_a_count_on_the_network(pair):
    space, candidate = pair
    architecture = space.decode(candidate)
    architecture.check()
    assert architecture.cost() == counted(architecture)


@pytest.mark.parametrize(
    ("width", "kernel", "expansion", "depth", "resolution", "cost"),
    [
        (1.0, 3, 3, 2, 192, (89_841_344, 3_410_792)),
        (1.0, 3, 3, 2, 196, (102_285_840, 3_410_792)),
        (1.0, 7, 6, 4, 224, (566_170_656, 7_664_760)),
        (1.2, 3, 3, 2, 128, (65_536_896, 4_602_456)),
        (1.2, 7, 6, 4, 256, (1_099_061_760, 10_701_632)),
    ],
)
def test_known_once_for_all_subnets(width, kernel, expansion, depth, resolution, cost):
    assert from_ofa(resolution, [depth] * 5, [kernel] * 20, [expansion] * 20, width=width).cost() == cost


def test_channels_round_as_in_mobilenet():
    assert [round_channels(each) for each in (3, 18, 19.2, 28.8, 36, 134.4)] == [8, 24, 24, 32, 40, 136]


def test_the_paper_has_46_genes():
    assert len(PaperSpace().genes) == 46


@given(st.one_of(*map(candidates, [*SPACES, PaperSpace()])), st.data())
def test_exactly_the_unused_genes_leave_the_network_unchanged(pair, data):
    space, candidate = pair
    name = data.draw(st.sampled_from([name for name, each in space.genes.items() if len(each) > 1]))
    other = data.draw(st.sampled_from([each for each in space.genes[name] if each != candidate[name]]))
    same = space.decode(candidate | {name: other}) == space.decode(candidate)
    assert same == (name in set(space.unused(candidate)))


@given(st.one_of(*map(candidates, SPACES)))
def test_every_candidate_lies_between_the_extremes_and_within_its_parent(pair):
    space, candidate = pair
    least, own, most = (space.decode(each) for each in (space.extreme(False), candidate, space.extreme(True)))
    assert most == replace(space.parent, resolution=196)
    assert least.cost().madds <= own.cost().madds <= most.cost().madds
    assert least.cost().params <= own.cost().params <= most.cost().params
    assert [can_carve(own, each.parent) for each in SPACES] == [
        each.parent is space.parent for each in SPACES
    ]


def test_wider_or_other_blocks_cannot_be_carved():
    assert not can_carve(replace(LARGE.architecture, head=1000), LARGE.architecture)
    assert not can_carve(from_ofa(224, [2] * 5, [7] * 20, [3] * 20), LARGE.architecture)
    assert can_carve(replace(SMALL.architecture, classes=2, resolution=64), SMALL.architecture)
