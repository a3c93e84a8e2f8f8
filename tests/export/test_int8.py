from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from export.export_samples import export, pictures, settled
from torch import nn

from netwright.architectures.parents import EFFICIENT, SMALL
from netwright.architectures.wired import Dag, WiredArchitecture
from netwright.export.int8 import export_int8
from netwright.export.runtime import Classifier, to_input
from netwright.export.session import open_session
from netwright.networks.mobile import MobileNet
from netwright.networks.wired import WiredNet

SIZE = 32
DAG = Dag(2, ("conv3", "separable5", "conv3"), ((0, 0, 1, 0), (0, 1, 1, 1), (1, 1, 2, 0), (1, 0, 2, 1)))


def shallow(parent, **changes):
    shape = parent.architecture
    return MobileNet(replace(shape, stages=shape.stages[:3], classes=4, **changes))


def lopsided():
    """Channel ranges that differ 300-fold, and a dead filter: one scale for a tensor would lose most."""
    first, second = nn.Conv2d(3, 32, 3), nn.Conv2d(32, 64, 1)
    with torch.no_grad():
        factors = torch.logspace(0, 2.5, 32)
        first.weight *= factors.view(-1, 1, 1, 1)
        first.bias *= factors
        second.weight /= factors.view(1, -1, 1, 1)
        second.weight[0] = 1e-30
    return nn.Sequential(
        first, nn.ReLU(), second, nn.Hardswish(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 4)
    )


NETWORKS = {
    "hardswish": lambda: shallow(SMALL, hidden_bias=False),
    "silu": lambda: shallow(EFFICIENT),
    "wired": lambda: WiredNet(WiredArchitecture(SIZE, 4, 16, 2, (32, 64), (1, 2), (DAG, DAG))),
    "lopsided": lopsided,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_int8_follows_the_float_model_on_new_images(name, tmp_path):
    torch.manual_seed(0)
    images, unseen = pictures(64, SIZE), {"images": to_input(pictures(32, SIZE, seed=1))}
    source = export(settled(NETWORKS[name](), images), tmp_path / "model.onnx", images, "abcd")
    path = tmp_path / "model.int8.onnx"
    export_int8(source, path, images)
    onnx.checker.check_model(path, full_check=True)
    exact, rounded = (open_session(each).run(None, unseen)[0] for each in (source, path))
    assert 0 < np.median(np.abs(exact - rounded)) < 0.1 * exact.std(axis=0).mean()
    classifier = Classifier(path)
    assert (classifier.labels, classifier.size, classifier.crop_fraction) == (tuple("abcd"), SIZE, 0.875)
    before, after = (
        sum(np.prod(tensor.dims) for tensor in onnx.load(each).graph.initializer if tensor.data_type == kind)
        for each, kind in ((source, onnx.TensorProto.FLOAT), (path, onnx.TensorProto.INT8))
    )
    assert 0.95 < after / before < 1.05
