import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.flop_counter import FlopCounterMode

from netwright.architectures.wired import OPERATIONS, Dag, WiredArchitecture
from netwright.errors import NetwrightError
from netwright.export.onnx import export_onnx
from netwright.networks.kernels import links as wires
from netwright.networks.mobile import channels_last
from netwright.networks.wired import WiredNet
from netwright.renas.derive import derive_dag
from netwright.renas.parent import ParentNet

# Node 2 is not built, and nodes 0 and 1 compute one block of their two.
SPARSE = Dag(2, ("conv3", "separable5", "conv7", "conv5"), ((0, 1, 1, 0), (1, 0, 3, 0), (0, 1, 3, 1)))
SMALL = WiredArchitecture(9, 3, 4, 1, (6, 12), (1, 2), (SPARSE, SPARSE), channels=5)


@st.composite
def architectures(draw):
    generator = np.random.default_rng(draw(st.integers(0, 999)))
    nodes, blocks, width = draw(st.integers(2, 4)), draw(st.integers(1, 3)), draw(st.integers(1, 3))
    dags = tuple(
        derive_dag(generator.random((nodes, len(OPERATIONS))), generator.random([nodes * blocks] * 2))
        for _ in range(2)
    )
    stem_stride, channels = draw(st.integers(1, 2)), draw(st.sampled_from([1, 3, 13]))
    widths = width * blocks, (width + 1) * blocks
    return WiredArchitecture(draw(st.integers(5, 11)), 3, 4, stem_stride, widths, (1, 2), dags, channels)


def images(architecture, count=3):
    torch.manual_seed(0)
    return torch.rand(count, architecture.channels, architecture.resolution, architecture.resolution)


@given(architectures())
def test_the_counted_cost_is_the_built_networks(architecture):
    network = WiredNet(architecture).eval()
    with FlopCounterMode(display=False) as counter:
        network(images(architecture, 1))
    params = sum(each.numel() for each in network.parameters())
    assert architecture.cost() == (counter.get_total_flops() // 2, params)


def test_dead_parts_are_not_built():
    network = WiredNet(SMALL)
    assert [each.norm.num_features for each in network.dags[0].operations] == [3, 3, 6]
    network(images(SMALL)).square().sum().backward()
    assert all(each.grad.abs().sum() > 0 for each in network.parameters())


@given(architectures(), st.sampled_from([1, 1000]))
def test_training_and_inference_compute_the_same_function(architecture, fewest):
    inputs = images(architecture).double()
    plain = WiredNet(architecture).double()
    fused = copy.deepcopy(plain)
    channels_last(fused)
    for dag in plain.dags:
        dag.training = False  # the inference form of the links, while batch norm still trains
    results = []
    for network in (plain, fused):
        with mock.patch.multiple(wires, FEWEST_CHANNELS=fewest, FEWEST_VALUES=1):  # block by block, or not
            logits = network(inputs)
        results.append((logits, torch.autograd.grad(logits.square().sum(), list(network.parameters()))))
    torch.testing.assert_close(*results)


def test_links_mean_in_the_derived_network_what_they_meant_in_the_parent():
    links = ((0, 0, 1, 1), (0, 1, 1, 0), (0, 1, 2, 0), (1, 0, 2, 0), (1, 0, 2, 1), (1, 1, 2, 1))
    architecture = replace(SMALL, widths=(6,), strides=(2,), dags=(Dag(2, ("conv3",) * 3, links),))
    inputs, parent, derived = (
        images(architecture),
        ParentNet(architecture).eval(),
        WiredNet(architecture).eval(),
    )
    derived.stem, derived.classifier = parent.stem, parent.classifier
    choice, whole, kept = list(OPERATIONS).index("conv3"), parent.dags[0], derived.dags[0]
    for node, operation in enumerate(kept.operations):
        operation.conv.weight.data = whole.nodes[node].weights(choice)[0].detach()
    whole.gamma.data.zero_()
    weights = torch.cat([each.weight.flatten() for each in kept.links])
    for link, weight in zip(sorted(links, key=lambda link: link[2:]), weights, strict=True):
        whole.gamma.data[2 * link[2] + link[3], 2 * link[0] + link[1]] = weight.item()
    torch.testing.assert_close(derived(inputs), parent(inputs, [choice] * 3))


def test_a_second_backward_pass_is_refused_rather_than_wrong():
    loss = WiredNet(SMALL)(images(SMALL)).sum()
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="only once"):
        loss.backward()


def test_the_export_matches_and_holds_one_convolution_for_a_nodes_links(tmp_path):
    samples, path = images(SMALL), tmp_path / "model.onnx"
    network = WiredNet(SMALL)
    network(samples)
    assert (
        export_onnx(network, path, size=9, channels=5, classes="abc", crop_fraction=1, samples=samples) < 1e-5
    )
    kinds = [node.op_type for node in onnx.load(path).graph.node]
    assert kinds.count("Conv") == 1 + 2 * (4 + 2)  # stem; in each DAG four for operations, two for links
    assert "Mul" not in kinds


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"operations": ("conv3", "pool", "conv3", "conv3")}, "'pool' is no operation"),
        ({"operations": ("conv3",)}, "1 nodes"),
        ({"blocks": 0}, "blocks is 0"),
        ({"links": (*SPARSE.links, (3, 0, 1, 0))}, r"\[3, 0, 1, 0\] is no link"),
        ({"links": (*SPARSE.links, (0, 2, 1, 0))}, "blocks from 0 to 1"),
        ({"links": (*SPARSE.links, (0, 1, 4, 0))}, "nodes from 0 to 3"),
        ({"links": (*SPARSE.links, (0, 1, 3))}, "is no link"),
        ({"links": SPARSE.links * 2}, "listed twice"),
        ({"links": SPARSE.links[1:]}, "block 0 of node 1 has no input"),
        ({"links": SPARSE.links[:2]}, "block 1 of node 3 has no input"),
        ({"links": ()}, "has no input"),
        ({"links": (*SPARSE.links, (0, 1, 2, 0))}, "nothing reads block 0 of node 2"),
        ({"links": (*SPARSE.links, (0, 1, 3, 0))}, "node 3 differ in their number of links"),
    ],
)
def test_a_bad_dag_is_named(change, words):
    with pytest.raises(NetwrightError, match=words):
        replace(SPARSE, **change)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"resolution": 0}, "resolution is 0"),
        ({"resolution": 32.5}, "whole number"),
        ({"classes": True}, "classes is True"),
        ({"widths": (6,)}, "differ in length"),
        ({"widths": (6, 13)}, "multiple of 2"),
        ({"widths": (6, 10**9)}, "1 to 8192"),
        ({"strides": (1, 3)}, "stride is 3"),
        ({"dags": ()}, "number of DAGs is 0"),
    ],
)
def test_bad_sizes_are_named(change, words):
    with pytest.raises(NetwrightError, match=words):
        replace(SMALL, **change)
