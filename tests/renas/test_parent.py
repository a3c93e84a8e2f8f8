import runpy
from pathlib import Path

import pytest
import torch
from torch.nn import functional

from netwright.networks.kernels import links as wires
from netwright.networks.kernels import norm
from netwright.networks.mobile import channels_last
from netwright.renas.parent import Duel, ParentNet
from netwright.renas.plan import WiringPlan

literal_forward = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/speed/renas_literal.py"))[
    "literal_forward"
]
CHOICES, RIVALS = [2, 3, 0, 5, 4, 1, 2, 3], [0, 1, 5, 2, 0, 4, 3, 5]  # all six, first nodes of both kinds
LABELS = torch.tensor([0, 2, 1])
EVERY_BLOCKS = pytest.mark.parametrize("blocks", [1, 4, 8], ids=["K=1", "K=4", "K=channels"])


@pytest.fixture(autouse=True, params=["whole nodes", "block by block"])
def layout(request, monkeypatch):
    if request.param == "block by block":
        for name in "FEWEST_CHANNELS", "FEWEST_VALUES", "GROUP":
            monkeypatch.setattr(wires, name, 1)
        monkeypatch.setattr(norm, "FEWEST_VALUES", 1)


def make(blocks, dtype=torch.float64):
    torch.manual_seed(blocks)
    plan = WiringPlan(3, 2, 7, 1, 1, 2, 4, blocks, 8, False, None, None, 1, 1)
    parent = ParentNet(plan.typical()).to(dtype)
    channels_last(parent)
    for dag in parent.dags:
        dag.gamma.data *= torch.rand_like(dag.gamma)
    return parent, torch.rand(3, 2, 7, 7, dtype=dtype)


def gradients(logits, parameters):
    return torch.autograd.grad(functional.cross_entropy(logits, LABELS), parameters, allow_unused=True)


def duel(dtype=torch.float64):
    return Duel(RIVALS, torch.tensor([[1, 0]] * len(RIVALS), dtype=dtype, requires_grad=True))


@EVERY_BLOCKS
@pytest.mark.parametrize("training", [True, False])
def test_outputs_gradients_and_statistics_equal_the_literal_loop(blocks, training):
    results = []
    for forward in (ParentNet.forward, literal_forward):
        parent, images = make(blocks)
        logits = forward(parent.train(training), images.requires_grad_(), CHOICES)
        statistics = [each for each in parent.buffers() if each.is_floating_point()]
        results.append((logits, gradients(logits, [images, *parent.parameters()]), statistics))
    torch.testing.assert_close(*results, rtol=1e-9, atol=1e-11)


@EVERY_BLOCKS
def test_gate_gradients_equal_the_literal_loop(blocks):
    parent, images = make(blocks)
    fast, literal = duel(), duel()
    expected = gradients(literal_forward(parent, images, CHOICES, literal), literal.gates)
    torch.testing.assert_close(
        gradients(parent(images, CHOICES, fast), fast.gates), expected, rtol=1e-9, atol=1e-11
    )
    assert expected[0][:, 1].abs().min() > 0


def test_a_long_graph_equals_the_literal_loop():
    torch.manual_seed(0)
    parent = ParentNet(WiringPlan(3, 2, 4, 1, 1, 1, 14, 2, 4, False, None, None, 1, 1).typical()).double()
    images, choices = torch.rand(3, 2, 4, 4, dtype=torch.float64), [3, 0] * 7
    fast, literal = (
        gradients(forward(parent, images, choices), list(parent.parameters()))
        for forward in (ParentNet.forward, literal_forward)
    )
    torch.testing.assert_close(fast, literal, rtol=1e-8, atol=1e-10)


def test_only_the_sampled_operations_get_a_gradient():
    parent, images = make(4)
    parent(images, CHOICES).sum().backward()
    nodes = [node.operations for dag in parent.dags for node in dag.nodes]
    trained = [[at for at, each in enumerate(node) if each.conv.weight.grad is not None] for node in nodes]
    assert trained == [[choice] for choice in CHOICES]
    assert parent.alpha.grad is None


def test_mixed_precision_gives_nearly_the_same_gradients():
    results = []
    for enabled in (False, True):
        (parent, images), contest = make(4, torch.float32), duel(torch.float32)
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            trained, gated = parent(images, CHOICES).float(), parent(images, CHOICES, contest).float()
        results.append(
            [*gradients(trained, [dag.gamma for dag in parent.dags]), *gradients(gated, contest.gates)]
        )
    for exact, rough in zip(*results, strict=True):
        assert rough.dtype == torch.float32
        assert functional.cosine_similarity(exact.flatten(), rough.flatten(), 0) > 0.9
