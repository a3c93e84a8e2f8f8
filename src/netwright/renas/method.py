"""ReNAS: search wiring and operations, then train the result from scratch. No pretrained weight is read."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from netwright.architectures.documents import Architecture, from_document, to_document
from netwright.architectures.limits import Limits
from netwright.data.dataset import Survey
from netwright.networks.build import build
from netwright.renas.derive import random_architecture
from netwright.renas.plan import WiringPlan, plan_wiring
from netwright.renas.recipe import retraining_recipe
from netwright.renas.search import search_wiring
from netwright.runs.job import Job, Start
from netwright.runs.plan import Plan, decoded_side
from netwright.runs.settings import Settings

CUTOUT, CUTOUT_FROM_EPOCHS = 0.4, 40  # a short run underfits as it is


def from_scratch(job: Job, architecture: Architecture) -> Start:
    epochs = job.plan.epochs
    augmentation = replace(job.augmentation(), cutout=CUTOUT if epochs >= CUTOUT_FROM_EPOCHS else 0)
    return Start(
        build(architecture, job.seed("weights")), retraining_recipe(epochs, augmentation, len(job.train))
    )


def wiring_plan(data: Survey, limits: Limits, gpu: bool, settings: Settings) -> WiringPlan:
    return plan_wiring(
        classes=len(data.classes),
        channels=data.channels,
        native_side=data.native_side,
        train_images=max(1, round(0.7 * data.images)),
        max_madds=limits.madds,
        max_params=limits.params,
        gpu=gpu,
        options=settings.options,
        epochs=settings.epochs,
    )


@dataclass(frozen=True)
class Wiring:
    settings: Settings

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        plan = wiring_plan(data, limits, gpu, self.settings)
        return Plan(decoded_side(plan.resolution), plan.epochs, details=asdict(plan), pretrained=False)

    def run(self, job: Job) -> None:
        # A class whose files all proved unreadable was still counted when the plan was made.
        plan = replace(WiringPlan(**job.plan.details), classes=len(job.dataset.classes))
        checkpoint = job.run.network_file("wiring.checkpoint")

        def search() -> dict[str, Any]:
            augmentation, seed = job.augmentation(tested=False), job.seed("wiring")
            found = search_wiring(
                plan,
                job.train,
                job.validation,
                augmentation=augmentation,
                seed=seed,
                checkpoint=checkpoint,
                team=job.team,
            )
            job.test_views(found.network, plan.resolution)
            return {"architecture": to_document(found.architecture), "probabilities": found.probabilities}

        winner = from_document(job.run.once("wiring", search)["architecture"])
        checkpoint.unlink(missing_ok=True)
        job.trained("searched", "the searched network", winner, partial(from_scratch, job, winner))
        if self.settings.control:
            lucky = random_architecture(plan, job.seed("control"))
            job.trained("control", "a randomly wired network", lucky, partial(from_scratch, job, lucky))
