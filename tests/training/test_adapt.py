import numpy as np
import pytest
import torch
from photos import as_images, shape_images

from netwright.networks.weights import load_pretrained
from netwright.training.adapt import some_images, with_new_classifier
from netwright.training.fit import accuracy, fit, predict
from netwright.training.recipe import Recipe


def test_a_classifier_of_as_many_other_classes_is_not_kept():
    train, unseen = shape_images(90), shape_images(30, seed=1)
    source = with_new_classifier(load_pretrained("mobilenetv3-small")[1], 3, 48, train, 0)
    with torch.no_grad():  # one class in three stays right, which is chance
        for each in source.classifier.parameters():
            each.copy_(each[[1, 0, 2]])
    assert accuracy(predict(source, unseen, 48), unseen) == pytest.approx(1 / 3, abs=0.1)
    assert accuracy(predict(with_new_classifier(source, 3, 48, train, 0), unseen, 48), unseen) > 0.9


def test_a_classifier_that_beats_a_probe_is_kept():
    source = load_pretrained("mobilenetv3-small")[1]
    pixels = np.random.default_rng(0).integers(0, 256, (60, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)
    own = predict(source, as_images(pixels, np.zeros(60, int)), 32).argmax(1)
    model = with_new_classifier(source, 1000, 32, as_images(pixels, own), 0)
    assert torch.equal(model.classifier.weight, source.classifier.weight)


def test_training_starts_from_the_probed_function_with_filters_of_one_length():
    source, train = load_pretrained("mobilenetv3-small")[1], shape_images(90)
    model = with_new_classifier(source, 3, 48, train, 0)
    images = some_images(train, 48)
    with torch.no_grad():
        torch.testing.assert_close(model.train().pooled(images), source.pooled(images), atol=0.02, rtol=0.02)
        lengths = model.blocks[5].expand.conv.weight.flatten(1).norm(dim=1)
    torch.testing.assert_close(lengths, torch.ones_like(lengths))


@pytest.mark.parametrize("stages, depthwise", [(0, False), (0, True), (3, False), (3, True)])
def test_only_what_is_not_frozen_learns(stages, depthwise):
    train = shape_images(64)
    model = with_new_classifier(load_pretrained("mobilenetv3-small")[1], 3, 32, train, 0)
    before = {name: each.clone() for name, each in model.named_parameters()}
    fit(
        model,
        train,
        Recipe(1, frozen_stages=stages, frozen_depthwise=depthwise),
        resolution=32,
        seed=0,
        label="",
    )
    learnt = {name for name, each in model.named_parameters() if not torch.equal(each, before[name])}
    assert ("blocks.1.expand.conv.weight" in learnt) == (not stages)
    assert ("blocks.7.depthwise.conv.weight" in learnt) == (not depthwise)
    assert {"blocks.7.depthwise.norm.weight", "blocks.7.expand.conv.weight"} <= learnt
    assert all(each.requires_grad for each in model.parameters())
