"""Teachers: anything that gives features and logits for images."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from netwright.progress import progress
from netwright.training.batches import Batch, Images, to_unit

MOST_REMEMBERED_BYTES = 1 << 29


class Teacher(NamedTuple):
    answer: Callable[[Iterable[Tensor]], tuple[Tensor, Tensor]]  # batches in 0..1 → all features, all logits
    resolution: int  # at which it wants its images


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


def prepare_lessons(teacher: Teacher, train: Images, sample: Images) -> Lessons:
    """On a CPU the teacher answers once for each image, which serves all its students and their epochs.

    The rows of `train` are in rising order.
    """

    def counted() -> Iterator[Tensor]:
        with progress("Asking the teacher", len(train)) as advance:
            for pixels in train.centred(teacher.resolution):
                yield to_unit(pixels)
                advance(len(pixels))

    features, logits = teacher.answer(map(to_unit, sample.centred(teacher.resolution)))
    size = len(train) * (features[0].nbytes + logits[0].nbytes)
    if train.device.type != "cpu" or size >= MOST_REMEMBERED_BYTES:
        return Lessons(teacher, sample, features, None)
    return Lessons(teacher, sample, features, (torch.from_numpy(train.rows), *teacher.answer(counted())))
