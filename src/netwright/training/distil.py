"""Train a student on its teacher's answers and pooled features, as well as on the labels."""

from collections.abc import Iterator
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.networks.mobile import MobileNet
from netwright.networks.regression import refit
from netwright.training.batches import Batch, to_unit
from netwright.training.checkpoint import Part
from netwright.training.fit import Objective
from netwright.training.fixed import FixedLayers
from netwright.training.teachers import Lessons, feature_variance

TEACHER_SHARE, TEMPERATURE, FEATURE_WEIGHT = 0.5, 2.0, 3.0


class Distillation(Objective):
    def __init__(self, lessons: Lessons, student: MobileNet) -> None:
        """The adapter starts from a fit on the teacher's sample, so the student's norms must suit it."""
        self.lessons = lessons
        images, wanted = lessons.sample.centred(student.architecture.resolution), lessons.features
        own, _ = FixedLayers(student).answer(map(to_unit, images))
        self.variance = feature_variance(wanted)
        self.adapter = nn.Linear(own.shape[1], wanted.shape[1], device=own.device)
        self.adapter.load_state_dict(dict(zip(("weight", "bias"), refit(own, wanted, None), strict=True)))

    def parameters(self, model: nn.Module) -> list[tuple[nn.Parameter, bool]]:
        return super().parameters(model) + super().parameters(self.adapter)

    def parts(self) -> dict[str, Part]:
        return {"adapter": self.adapter}

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        features, answers = self.lessons.answers(batch)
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
