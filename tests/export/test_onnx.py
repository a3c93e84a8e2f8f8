import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from export.export_samples import export, pictures, settled
from torch import nn

import netwright
from netwright.architectures.parents import EFFICIENT, LARGE
from netwright.carving.space import CarvedSpace
from netwright.errors import NetwrightError
from netwright.export.graph import timing_graph
from netwright.export.latency import random_architecture
from netwright.export.runtime import to_input
from netwright.export.session import open_session
from netwright.networks.mobile import MobileNet, channels_last

SPACE = CarvedSpace(LARGE.architecture, (36, 52))
ARCHITECTURES = {
    "smallest": SPACE.decode(SPACE.extreme(largest=False)),
    "largest": SPACE.decode(SPACE.extreme(largest=True)),
    "silu": replace(EFFICIENT.architecture, resolution=40),
    **{
        f"random {seed}": replace(random_architecture(np.random.default_rng(seed)), resolution=44)
        for seed in (1, 2)
    },
}


class Faulty(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.finish = finish

    def forward(self, images):
        return self.finish(images.mean((2, 3)))


def operators(model):
    """With the shape of each one's weights."""
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    return Counter(
        (node.op_type, shapes[node.input[1]] if node.op_type in ("Conv", "Gemm") else None)
        for node in model.graph.node
        if node.op_type not in ("Constant", "Identity")
    )


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_the_file_matches_torch_and_the_timing_graph(name, tmp_path):
    torch.manual_seed(0)
    architecture = replace(ARCHITECTURES[name], classes=3)
    images = pictures(32, architecture.resolution)
    model = settled(MobileNet(architecture), images)
    channels_last(model)
    session = open_session(export(model, tmp_path / "model.onnx", images[:3], "abc"))
    for batch in (images[3:4], images[4:7]):
        expected = model(torch.from_numpy(to_input(batch))).detach().numpy()
        assert session.run(None, {"images": to_input(batch)})[0] == pytest.approx(expected, abs=1e-4)
    assert np.ptp(expected, axis=0).max() > 0.01
    assert operators(onnx.load(tmp_path / "model.onnx")) == operators(
        onnx.load_from_string(timing_graph(architecture))
    )


def test_one_quiet_file_with_metadata_and_no_local_paths(tmp_path, capfd, recwarn):
    model = MobileNet(replace(ARCHITECTURES["smallest"], classes=2, channels=5)).train()
    path = export(model, tmp_path / "model.onnx", pictures(1, 36, channels=5), ["rosé", '"向日葵"'])
    onnx.checker.check_model(path, full_check=True)
    metadata = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert metadata == {"labels": ["rosé", '"向日葵"'], "size": 36, "crop_fraction": 0.875}
    assert list(tmp_path.iterdir()) == [path]
    for private in (Path(netwright.__file__).parent, Path(torch.__file__).parent, tmp_path, "mobile.py"):
        assert str(private).encode() not in path.read_bytes()
    assert (*capfd.readouterr(), len(recwarn)) == ("", "", 0)
    assert model.training


@pytest.mark.parametrize(
    "finish",
    [lambda x: x * float(x.sum()), lambda x: x * float("nan"), lambda x: x[:, :2]],
    ids=["frozen value", "diverged", "too few classes"],
)
def test_a_wrong_export_replaces_nothing(finish, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"earlier")
    with pytest.raises(NetwrightError, match="not written"):
        export(Faulty(finish), path, pictures(3, 8), "abc")
    assert path.read_bytes() == b"earlier"
