"""The development environment has OpenCV 5, and the check of the lowest versions runs this on OpenCV 4."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from export.export_samples import export, pictures, settled

from netwright.architectures.parents import EFFICIENT, SMALL
from netwright.architectures.wired import Dag, WiredArchitecture
from netwright.export.runtime import to_input
from netwright.networks.build import build

DAG = Dag(2, ("conv3", "separable5", "conv7", "conv5"), ((0, 1, 1, 0), (1, 0, 3, 0), (0, 1, 3, 1)))
ARCHITECTURES = {
    "hardswish": replace(SMALL.architecture, classes=3, resolution=44),
    "silu": replace(EFFICIENT.architecture, classes=3, resolution=40),
    "wired": WiredArchitecture(18, 3, 4, 1, (6, 12), (1, 2), (DAG, DAG)),
}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_opencv_gives_torchs_logits_at_any_batch_size(name, tmp_path):
    images = pictures(32, ARCHITECTURES[name].resolution)
    model = settled(build(ARCHITECTURES[name]), images)
    network = cv2.dnn.readNetFromONNX(str(export(model, tmp_path / "model.onnx", images[:3], "abc")))
    for batch in to_input(images[3:4]), to_input(images[4:7]):
        network.setInput(batch)
        expected = model(torch.from_numpy(batch)).detach().numpy()
        assert network.forward() == pytest.approx(expected, abs=1e-3)
    assert np.ptp(expected, axis=0).max() > 0.01
