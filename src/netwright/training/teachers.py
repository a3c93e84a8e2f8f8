"""Teachers: anything that gives features and logits for images."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from netwright.progress import progress
from netwright.training.batches import Batch, Images, to_unit
from netwright.training.crops import resize

MOST_REMEMBERED_BYTES = 1 << 29


class Teacher(NamedTuple):
    answer: Callable[[Iterable[Tensor]], tuple[Tensor, Tensor]]  # batches in 0..1 → all features, all logits
    resolution: int  # at which it wants its images


def feature_variance(features: Tensor) -> Tensor:
    """The unit in which a student's error in its teacher's features is measured."""
    return features.var(0).mean() + 1e-6


def ensemble(teachers: Sequence[Teacher], sample: Images) -> Teacher:
    """One teacher with the mean of their logits and all their features, each teacher's on the same scale."""
    shown = (each.answer(map(to_unit, sample.centred(each.resolution)))[0] for each in teachers)
    scales = [feature_variance(features).rsqrt() for features in shown]

    def answer_one(images: Tensor) -> tuple[Tensor, Tensor]:
        features, logits = zip(
            *(each.answer([resize(images, each.resolution)]) for each in teachers), strict=True
        )
        return torch.cat(list(map(torch.mul, features, scales, strict=True)), 1), torch.stack(logits).mean(0)

    def answer(batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        features, logits = zip(*map(answer_one, batches), strict=True)
        return torch.cat(features), torch.cat(logits)

    return Teacher(answer, max(each.resolution for each in teachers))


@dataclass(frozen=True)
class Lessons:
    """A teacher's answers on a run's images."""

    teacher: Teacher
    sample: Images
    features: Tensor  # of the sample
    remembered: tuple[Tensor, Tensor, Tensor] | None  # rows, features and logits

    def answers(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if not self.remembered:
            return self.teacher.answer([batch.images(self.teacher.resolution)])
        rows, features, logits = self.remembered
        places = torch.searchsorted(rows, batch.rows)
        return features[places], logits[places]


def prepare_lessons(teacher: Teacher, train: Images, sample: Images, remembers: bool = True) -> Lessons:
    """If it `remembers`, the teacher answers once for each image, and not for each random crop.

    That teaches about as well in half the time. The rows of `train` are in rising order, and include
    those of `sample`.
    """

    def counted() -> Iterator[Tensor]:
        with progress("Asking the teacher", len(train)) as advance:
            for pixels in train.centred(teacher.resolution):
                yield to_unit(pixels)
                advance(len(pixels))

    def ask(part: slice = slice(None)) -> tuple[Tensor, Tensor]:
        return teacher.answer(map(to_unit, sample.centred(teacher.resolution, part=part)))

    if not remembers or len(train) * sum(each.nbytes for each in ask(part=slice(1))) >= MOST_REMEMBERED_BYTES:
        return Lessons(teacher, sample, ask()[0], None)
    features, logits = teacher.answer(counted())
    rows = torch.from_numpy(train.rows).to(train.device)
    return Lessons(
        teacher, sample, features[np.searchsorted(train.rows, sample.rows)], (rows, features, logits)
    )
