import pytest
import torch
from torch import nn

from netwright.training.calibration import fit_temperature, fold_temperature


@pytest.mark.parametrize("excess", [0.4, 3])
def test_the_temperature_undoes_too_much_or_too_little_confidence(excess):
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 4, generator=generator)
    labels = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    assert fit_temperature(excess * logits, labels, torch.arange(len(labels))) == pytest.approx(
        excess, rel=0.1
    )


def test_a_few_right_answers_do_not_make_a_network_certain():
    logits = 3 * torch.eye(2).repeat(4, 1)
    confidence = (
        (logits / fit_temperature(logits, logits.argmax(1), torch.arange(len(logits)))).softmax(1).max()
    )
    assert float(confidence) == pytest.approx(0.9, abs=0.01)


def test_a_folded_temperature_divides_the_logits():
    classifier, features = nn.Linear(4, 3), torch.randn(5, 4)
    wanted = classifier(features) / 2.5
    fold_temperature(classifier, 2.5)
    torch.testing.assert_close(classifier(features), wanted)


def test_many_views_of_one_mistaken_object_do_not_set_the_temperature():
    generator = torch.Generator().manual_seed(0)
    logits = 3 * torch.randn(300, 4, generator=generator)
    labels = logits.softmax(1).multinomial(1, generator=generator)[:, 0]
    alone = fit_temperature(logits, labels, torch.arange(300))
    logits[:80], labels[:80] = torch.tensor([4.0, 0, 0, 0]), 1
    assert fit_temperature(logits, labels, torch.arange(300)) > 1.5 * alone
    assert fit_temperature(logits, labels, torch.arange(300).clamp(min=79)) == pytest.approx(alone, rel=0.25)
