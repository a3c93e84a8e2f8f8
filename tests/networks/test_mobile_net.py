from dataclasses import replace

import pytest
import torch
from photos import as_images, shape_images
from torch.nn import functional

from netwright.architectures.parents import SMALL
from netwright.networks import inference
from netwright.networks.kernels import tiling
from netwright.networks.kernels.depthwise import convolve
from netwright.networks.mobile import folded
from netwright.networks.unfold import unfolded
from netwright.networks.weights import load_pretrained
from netwright.training.adapt import with_new_classifier
from netwright.training.batches import to_unit

WAVE = (torch.arange(3 * 96 * 96) * 0.37).sin().view(1, 3, 96, 96) / 2 + 0.5
# Every 200th logit of timm's own models for WAVE; benchmarks.correctness.fidelity compares all.
TIMM = {
    "mobilenetv3-large": [-2.265588, 0.325106, 0.491959, 0.934214, -0.084583],
    "mobilenetv3-small": [-3.304576, -1.90848, -3.032694, -0.568429, -4.908239],
    "efficientnet-b0": [-0.63447, -0.08629, 0.483662, 0.919485, -0.799464],
}


@pytest.fixture(scope="module")
def small():
    return load_pretrained(SMALL.name)[1].requires_grad_(False)


@pytest.fixture(scope="module")
def images():
    return to_unit(next(shape_images(24).centred(64)))


@pytest.mark.parametrize("name", TIMM)
def test_logits_match_timm(name):
    assert load_pretrained(name)[1](WAVE)[0, ::200].tolist() == pytest.approx(TIMM[name], abs=1e-4)


@pytest.mark.parametrize(
    ("kernel", "stride", "side"),
    [(5, 1, 8), (5, 2, 7), (7, 2, 10), (7, 1, 3), (5, 2, 2), (3, 1, 2), (7, 1, 1)],
)
def test_strip_gradients_equal_the_plain_ones(kernel, stride, side, monkeypatch):
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 30_000)
    torch.manual_seed(0)
    inputs = torch.randn(3, 8, side, side, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(8, 1, kernel, kernel, dtype=torch.float64, requires_grad=True)
    outputs = (
        convolve(inputs, weight, None, stride, 8),
        functional.conv2d(inputs, weight, None, stride, kernel // 2, 1, 8),
    )
    torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), (inputs, weight)) for each in outputs))


def test_folding_and_chunking_change_no_logit(small, images, monkeypatch):
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 1 << 17)
    _, logits = inference.run_network(folded(small), images.split(16))
    torch.testing.assert_close(logits, small(images), atol=1e-3, rtol=0)


def test_an_unfolded_network_starts_its_training_as_the_same_function(small, images):
    model, expected = unfolded(folded(small), images), small(images)
    torch.testing.assert_close(model(images), expected, atol=2e-3, rtol=0)
    torch.testing.assert_close(model.train()(images), expected, atol=2e-3, rtol=0)


def test_a_thousand_class_checkpoint_serves_any_classes(small):
    train, unseen = shape_images(60), shape_images(30, seed=1)
    model = with_new_classifier(small, 3, 64, train, seed=0)
    assert model.architecture == replace(SMALL.architecture, classes=3, resolution=64)
    assert (model(to_unit(next(unseen.centred(64)))).argmax(1) == unseen.labels).float().mean() > 0.9


def test_the_pretrained_classifier_is_kept_only_for_its_own_classes(small):
    pixels = next(shape_images(60).centred(64))
    own = small(to_unit(pixels)).argmax(1).numpy()
    for labels, kept in (own, True), ((own + 500) % 1000, False):
        model = with_new_classifier(small, 1000, 64, as_images(pixels.permute(0, 2, 3, 1).numpy(), labels), 0)
        assert torch.equal(model.classifier.weight, small.classifier.weight) == kept
