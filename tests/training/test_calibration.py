import pytest
import torch
from torch import nn

from netwright.metrics import image_weights
from netwright.training.calibration import fit_calibration

SIZES = torch.tensor([9000, 900, 100])


def fitted(balanced):
    """On logits that are three times too sure, and whose classes are as common as `SIZES`."""
    generator = torch.Generator().manual_seed(0)
    labels = torch.arange(3).repeat_interleave(SIZES)
    evidence = 1.5 * (torch.randn(len(labels), 3, generator=generator) + 1.5 * torch.eye(3)[labels])
    logits = 3 * (evidence + SIZES.log())
    weights = torch.from_numpy(image_weights(labels.numpy(), balanced))
    return logits, labels, fit_calibration(logits, labels, weights, SIZES)


def test_the_temperature_undoes_overconfidence():
    _, _, calibration = fitted(balanced=False)
    assert calibration.scale == pytest.approx(1 / 3, rel=0.1) and calibration.offsets.abs().max() < 0.5


def test_for_mean_recall_the_rare_class_is_raised_and_confidence_still_matches_accuracy():
    logits, labels, calibration = fitted(balanced=True)
    confidences, answers = calibration(logits).softmax(1).max(1)
    before, after = ((each[labels == 2] == 2).float().mean() for each in (logits.argmax(1), answers))
    assert after > before + 0.15
    assert float(confidences.mean()) == pytest.approx(float((answers == labels).float().mean()), abs=0.04)


def test_a_folded_calibration_gives_the_same_logits():
    calibration, model, features = fitted(balanced=True)[2], nn.Module(), torch.randn(5, 4)
    model.classifier = nn.Linear(4, 3)
    wanted = calibration(model.classifier(features))
    calibration.fold_into(model)
    torch.testing.assert_close(model.classifier(features), wanted)
