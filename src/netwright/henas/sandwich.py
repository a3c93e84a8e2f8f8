"""Train all of a supernet's subnets at once: the sandwich rule, with in-place distillation."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.networks.supernet import Subnets, Supernet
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
        subnets = map(self.subnets.choose, [max, min] + [_any_of] * RANDOM_SUBNETS)
        answers = cast(Supernet, model).in_turn(images, subnets)
        logits = next(answers)
        yield functional.cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)
        labels = functional.one_hot(batch.labels, self.subnets.classes).float()
        targets = torch.lerp(labels, logits.detach().float().softmax(1), TEACHER_SHARE)
        for logits in answers:
            yield functional.cross_entropy(logits, targets)
