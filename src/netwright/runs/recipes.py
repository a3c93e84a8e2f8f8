"""How a run's images are augmented, and the recipe for fine-tuning on them."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from torch import nn

from netwright.architectures.parents import Parent
from netwright.data.mirroring import names_allow_mirroring, names_allow_turning
from netwright.runs import state
from netwright.runs.job import Job
from netwright.runs.plan import BATCH_SIZE, EARLY_STAGES, TINY_SIDE, batch_size, frozen_stages
from netwright.training.batches import Augmentation
from netwright.training.recipe import Recipe
from netwright.training.symmetry import harmless_views

Views = Collection[str]  # those of mirror, flip and turn that are known to be harmless
UNTESTED: Views = ()
STUDENT_RATE = 1.5e-3


def tested_views(job: Job, model: nn.Module, resolution: int) -> list[str]:
    """The views that do no harm to `model`, which was trained with `UNTESTED`. The run stores them."""
    classes, settings = job.dataset.classes, job.settings
    names = ["mirror"] * names_allow_mirroring(classes) + ["flip", "turn"] * names_allow_turning(classes)
    names = [name for name in names if settings.views([name]) != settings.views([])]  # left to the test
    return job.run.once(
        state.VIEWS, lambda: names and harmless_views(model, job.validation, resolution, names)
    )


def augmentation(job: Job, views: Views) -> Augmentation:
    """Images are mirrored, flipped and turned as the user says, or else as `views` allows."""
    shown: dict[str, Any] = job.settings.views(views)
    if job.dataset.native_side <= TINY_SIDE:
        return Augmentation(smallest_area=0.85, largest_area=1.1, stretch=0.15, overhang=0.04, **shown)
    if job.plan.crop_fraction:
        return Augmentation(**shown)
    # Evidence may lie anywhere, so the scale varies by showing the image smaller, and not by cutting it.
    return Augmentation(smallest_area=0.85, largest_area=1.6, stretch=0.3, **shown)


def fine_tuning(job: Job, epochs: int, learning_rate: float, views: Views, **changes: Any) -> Recipe:
    """`learning_rate` is for the smallest batch, and grows with the root of a larger one."""
    size = batch_size(len(job.train), job.for_gpu)
    rate = learning_rate * math.sqrt(size / BATCH_SIZE)
    recipe = Recipe(epochs, rate, batch_size=size, grows=True, augmentation=augmentation(job, views))
    return replace(recipe, **changes)


def adapting(
    job: Job, pretrained: Parent, epochs: int, views: Views, whole: bool = False, **changes: Any
) -> Recipe:
    """For an uncut pretrained network. On a GPU it is trained `whole`, and then bears only half the rate."""
    if whole or job.for_gpu:
        return fine_tuning(job, epochs, pretrained.learning_rate / 2, views, **changes)
    frozen = {"frozen_stages": frozen_stages(job.dataset), "frozen_depthwise": True}
    return fine_tuning(job, epochs, pretrained.learning_rate, views, **frozen, **changes)


def recovering(job: Job, views: Views) -> Recipe:
    """For a network that has been cut out of a pretrained one."""
    recipe = fine_tuning(job, job.plan.epochs, STUDENT_RATE, views, frozen_depthwise=not job.for_gpu)
    if share := job.plan.freezes_after:
        return replace(recipe, frozen_stages=EARLY_STAGES, frozen_from=share)
    return recipe
