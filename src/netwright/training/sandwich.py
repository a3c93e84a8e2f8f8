"""Train all of a supernet's subnets at once: the sandwich rule, with in-place distillation."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.networks.supernet import Subnets
from netwright.training.batches import Batch
from netwright.training.fit import Objective

RANDOM_SUBNETS = 2
TEACHER_SHARE = 0.5  # of the smaller subnets' targets; the rest is the label


def _any_of(choices: Sequence[int]) -> int:
    """By torch's generator, which `fit` seeds for each step."""
    return choices[int(torch.randint(len(choices), ()))]


class Sandwich(Objective):
    """In each step the largest subnet learns the labels, and teaches the smallest and some random ones."""

    def __init__(self, subnets: Subnets) -> None:
        self.subnets = subnets

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        images = batch.images(_any_of(self.subnets.resolutions))
        logits = model(images, self.subnets.choose(max))
        yield functional.cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)
        labels = functional.one_hot(batch.labels, self.subnets.classes).float()
        targets = torch.lerp(labels, logits.detach().float().softmax(1), TEACHER_SHARE)
        for choice in [min] + [_any_of] * RANDOM_SUBNETS:
            yield functional.cross_entropy(model(images, self.subnets.choose(choice)), targets)
