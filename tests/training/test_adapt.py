import numpy as np
import pytest
import torch
from photos import as_images, shape_images

from netwright.networks.weights import load_pretrained
from netwright.training.adapt import with_new_classifier
from netwright.training.fit import accuracy, predict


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
