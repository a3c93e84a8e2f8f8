"""Train a student on its teacher's answers and pooled features, as well as on the labels."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.networks.inference import run_network
from netwright.networks.mobile import MobileNet, folded
from netwright.networks.regression import refit
from netwright.progress import progress
from netwright.training.batches import Batch, Images, to_unit
from netwright.training.checkpoint import Part
from netwright.training.fit import Objective

TEACHER_SHARE, TEMPERATURE, FEATURE_WEIGHT = 0.5, 2.0, 3.0
MOST_REMEMBERED_BYTES = 1 << 29


def feature_variance(features: Tensor) -> Tensor:
    """The unit in which a student's error in its teacher's features is measured."""
    return features.var(0).mean() + 1e-6


class Teacher:
    """On a CPU it answers once for each image, which costs one pass for all its students and their epochs."""

    def __init__(self, model: MobileNet, resolution: int, train: Images, sample: Images) -> None:
        """`model` is folded and sees images at `resolution`. The rows of `train` are in rising order."""
        self.model, self.resolution, self.sample = model, resolution, sample
        self.features, _ = run_network(model, map(to_unit, sample.centred(resolution)))
        self.remembered = None
        size = 4 * len(train) * (model.architecture.head + model.architecture.classes)
        if train.device.type == "cpu" and size < MOST_REMEMBERED_BYTES:
            self.remembered = torch.from_numpy(train.rows), *run_network(model, self._counted(train))

    def _counted(self, train: Images) -> Iterator[Tensor]:
        with progress("Asking the parent", len(train)) as advance:
            for pixels in train.centred(self.resolution):
                yield to_unit(pixels)
                advance(len(pixels))


class Distillation(Objective):
    def __init__(self, teacher: Teacher, student: MobileNet) -> None:
        """The adapter starts from a fit on the teacher's sample, so the student's norms must suit it."""
        self.teacher, self.resolution, self.remembered = teacher.model, teacher.resolution, teacher.remembered
        images, wanted = teacher.sample.centred(student.architecture.resolution), teacher.features
        own, _ = run_network(folded(student), map(to_unit, images))
        self.variance = feature_variance(wanted)
        self.adapter = nn.Linear(own.shape[1], wanted.shape[1], device=own.device)
        self.adapter.load_state_dict(dict(zip(("weight", "bias"), refit(own, wanted, None), strict=True)))

    def parameters(self, model: nn.Module) -> list[tuple[nn.Parameter, bool]]:
        return super().parameters(model) + super().parameters(self.adapter)

    def parts(self) -> dict[str, Part]:
        return {"adapter": self.adapter}

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        if self.remembered:
            rows, *outputs = self.remembered
            features, answers = (each[torch.searchsorted(rows, batch.rows)] for each in outputs)
        else:
            features, answers = run_network(self.teacher, [batch.images(self.resolution)])
        if self.trusts_labels:
            places = torch.stack([batch.labels, answers.argmax(1)], 1)
            answers = answers.scatter(1, places, answers.gather(1, places.flip(1)))
        student = cast(MobileNet, model)
        pooled = student.pooled(batch.images())
        logits = student.classifier(student.embed(pooled))
        hard = functional.cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)
        soft = functional.cross_entropy(logits / TEMPERATURE, (answers / TEMPERATURE).softmax(1))
        hint = functional.mse_loss(self.adapter(pooled), features) / self.variance
        yield torch.lerp(hard, soft * TEMPERATURE**2, TEACHER_SHARE) + FEATURE_WEIGHT * hint
