import hashlib
import json
import shutil

import pytest
import torch
from photos import QUICK
from safetensors.torch import load_file, save_file

import netwright as nw
from netwright.architectures.parents import LARGE, SMALL
from netwright.errors import NetwrightError
from netwright.export.session import open_session
from netwright.networks import checkpoints
from netwright.networks.checkpoints import is_local, weights_file, weights_identity
from netwright.networks.supernet import Subnets, embed, untrained
from netwright.networks.weights import identify, load_pretrained

IMAGES = torch.rand(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
HALVES = {"mean": [0.5, 0.5, 0.5], "std": [0.5, 0.5, 0.5]}
NAMES = ("mean", "mean"), ("std", "deviation")


@pytest.fixture(scope="module")
def small():
    return load_pretrained(SMALL.name)[1]


@pytest.fixture(scope="module")
def tensors():
    return load_file(weights_file(SMALL.name))


@pytest.fixture
def folder(tmp_path):
    def folder(parent=SMALL, **configuration):
        (path := tmp_path / "weights").mkdir(exist_ok=True)
        shutil.copyfile(weights_file(parent.name), path / "model.safetensors")
        (path / "config.json").write_text(json.dumps({"architecture": parent.timm_name} | configuration))
        return path

    return folder


@pytest.mark.parametrize("prefix", ["", "timm/", "hf_hub:timm/", "hf-hub:timm/", "hf_hub:"])
@pytest.mark.parametrize("tag", ["", ".lamb_in1k"])
def test_timms_names_lead_to_the_same_file(prefix, tag):
    source = f"{prefix}mobilenetv3_small_100{tag}"
    assert identify(source) is SMALL and weights_file(source) == weights_file(SMALL.name)
    assert not is_local(source) and weights_identity(source) == source


@pytest.mark.parametrize(
    ("source", "repository"),
    [("mobilenetv3_small_100.other", "timm/mobilenetv3_small_100.other"), ("hf_hub:me/mine", "me/mine")],
)
def test_other_hub_weights_bring_their_configuration(folder, monkeypatch, source, repository):
    hub = {repository: folder(pretrained_cfg=HALVES)}
    monkeypatch.setattr(checkpoints, "_download", lambda repository, name: hub[repository] / name)
    assert load_pretrained(source)[1].standardise.deviation.flatten().tolist() == HALVES["std"]


@pytest.mark.parametrize("configuration", [{"pretrained_cfg": HALVES}, HALVES], ids=["nested", "flat"])
@pytest.mark.parametrize("spelling", ["{}", "local-dir:{}", "{}/model.safetensors"])
def test_the_configured_mean_and_deviation_are_computed(small, folder, configuration, spelling):
    source = spelling.format(folder(**configuration, model_args={"drop_rate": 0.2, "global_pool": "avg"}))
    same_inputs = (2 * IMAGES - 1) * small.standardise.deviation + small.standardise.mean
    torch.testing.assert_close(load_pretrained(source)[1](IMAGES), small(same_inputs), atol=1e-3, rtol=0)
    assert is_local(source)


def test_they_reach_the_supernets_subnets(folder):
    _, parent = load_pretrained(str(folder(LARGE, pretrained_cfg=HALVES)))
    subnets = Subnets(1000, 1.0, hidden_bias=True)
    embed(parent, supernet := untrained(subnets, seed=0))
    torch.testing.assert_close(
        supernet.extract(subnets.choose(max))(IMAGES), parent(IMAGES), atol=1e-3, rtol=0
    )


def test_they_reach_every_network_of_a_run(folder, photos, tmp_path):
    weights = str(folder(pretrained_cfg=HALVES))
    run = nw.search(
        photos, out=tmp_path / "run", **QUICK | {"weights": weights, "evaluations": 2, "epochs": 1}
    )
    saved = [load_file(path) for path in run.folder.glob("networks/*.safetensors")]
    assert len(saved) == 5  # the parent, and the two networks before and after the last pass
    for state in *saved, (model := nw.load(run.folder)).state_dict():
        assert {name: state[f"standardise.{ours}"].flatten().tolist() for name, ours in NAMES} == HALVES
    side = model.architecture.resolution
    images = IMAGES[..., :side, :side].contiguous()
    (logits,) = open_session(run.folder / "model.onnx").run(None, {"images": images.numpy()})
    assert logits == pytest.approx(model(images).detach().numpy(), abs=1e-3)


@pytest.mark.parametrize(
    ("configuration", "cause"),
    [
        ({"architecture": "tf_mobilenetv3_small_100"}, "TensorFlow's padding"),
        ({"architecture": "mobilenetv3_small_075"}, "for mobilenetv3_small_075, which"),
        ({"architecture": "efficientnet_b0"}, "read as efficientnet_b0"),
        ({"model_args": {"act_layer": "relu"}}, "sets act_layer to 'relu'"),
        ({"model_args": {"bn_eps": 0.001}}, "sets bn_eps"),
        ({"model_args": {"pad_type": "same"}}, "sets pad_type"),
        ({"global_pool": "max"}, "sets global_pool"),
        ({"pretrained_cfg": {"std": [0, 0, 0]}}, "as its std"),
        ({"pretrained_cfg": {"mean": "imagenet"}}, "as its mean"),
        ({"pretrained_cfg": []}, "needs objects"),
    ],
)
def test_what_would_be_computed_differently_is_refused(folder, configuration, cause):
    with pytest.raises(NetwrightError, match=cause):
        load_pretrained(str(folder(**configuration)))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("tf_efficientnet_b0.in1k", "TensorFlow's padding"),
        ("timm/resnet18.a1_in1k", "cannot compute"),
        ("mistyped/model.safetensors", "There are no weights"),
    ],
)
def test_other_names_are_refused_without_asking_the_hub(monkeypatch, source, cause):
    monkeypatch.delattr(checkpoints, "_download")
    with pytest.raises(NetwrightError, match=cause):
        identify(source)


def test_the_known_weights_need_no_configuration(small, tensors, tmp_path):
    save_file(tensors, tmp_path / "a.safetensors")
    torch.save({"state_dict": tensors}, tmp_path / "b.pth")
    (tmp_path / "config.json").write_text('{"of": "another program"}')
    for name in "a.safetensors", "b.pth":
        parent, model = load_pretrained(str(tmp_path / name))
        assert parent is SMALL and torch.equal(model(IMAGES), small(IMAGES))


def test_other_weights_need_one(tensors, tmp_path):
    save_file(tensors | {"bn1.bias": tensors["bn1.bias"] + 1}, path := tmp_path / "tuned.safetensors")
    with pytest.raises(NetwrightError, match=r"put their timm config\.json beside them"):
        load_pretrained(str(path))
    (tmp_path / "config.json").write_text('{"architecture": "mobilenetv3_small_100"}')
    assert torch.equal(load_pretrained(str(path))[1].stem.norm.bias, tensors["bn1.bias"] + 1)


def test_local_weights_count_by_their_content(folder, tmp_path):
    first = weights_identity(str(path := folder()))
    file = path / "model.safetensors"
    assert weights_identity(str(file)) == f"file {hashlib.sha256(file.read_bytes()).hexdigest()[:12]}"
    assert weights_identity(str(path.rename(tmp_path / "moved"))) == first
    assert weights_identity(str(folder(pretrained_cfg=HALVES))) != first


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_faulty_weights_are_refused(tensors, tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(weights_file(SMALL.name).read_bytes()[:100_000])
    save_file(
        {name: each for name, each in tensors.items() if name != "bn1.bias"}, tmp_path / "gap.safetensors"
    )
    save_file(tensors | {"bn1.bias": torch.zeros(3)}, tmp_path / "shape.safetensors")
    save_file(tensors | {"blocks.1.2.bn1.bias": torch.zeros(3)}, tmp_path / "deeper.safetensors")
    torch.save({}, tmp_path / "empty.pth")
    torch.save({"state_dict": Touches(tmp_path / "ran")}, tmp_path / "code.pth")
    causes = {
        "cut.safetensors": "cut short",
        "gap.safetensors": "has no bn1.bias",
        "shape.safetensors": "another shape",
        "deeper.safetensors": "has blocks.1.2.bn1.bias, which this network lacks",
        "empty.pth": "is not one of",
        "code.pth": "more than plain weights",
        "absent": "There are no weights",
    }
    for name, cause in causes.items():
        with pytest.raises(NetwrightError, match=cause):
            load_pretrained(str(tmp_path / name))
    assert not (tmp_path / "ran").exists()
