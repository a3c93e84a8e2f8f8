"""ReNAS: search wiring and operations, then train the result from scratch. No pretrained weight is read."""

from dataclasses import asdict, replace
from functools import partial

from netwright.architectures.documents import Architecture, from_document, to_document
from netwright.architectures.limits import Limits
from netwright.data.dataset import Survey
from netwright.networks.build import build
from netwright.renas.derive import random_architecture
from netwright.renas.plan import WiringPlan, plan_wiring
from netwright.renas.recipe import retraining_recipe
from netwright.renas.search import search_wiring
from netwright.runs import state
from netwright.runs.final import Entrant, Start, train_final
from netwright.runs.job import Job
from netwright.runs.plan import Plan, decoded_side
from netwright.runs.recipes import UNTESTED, Views, augmentation, tested_views
from netwright.runs.settings import Settings

CUTOUT, CUTOUT_FROM_EPOCHS = 0.4, 40  # a short run underfits as it is


def from_scratch(job: Job, architecture: Architecture, views: Views) -> Start:
    epochs = job.plan.epochs
    augmented = replace(augmentation(job, views), cutout=CUTOUT if epochs >= CUTOUT_FROM_EPOCHS else 0)
    return Start(
        build(architecture, job.seed("weights")), retraining_recipe(epochs, augmented, len(job.train))
    )


def wiring_plan(data: Survey, limits: Limits, gpu: bool, settings: Settings) -> WiringPlan:
    return plan_wiring(
        classes=len(data.classes),
        channels=data.channels,
        native_side=data.native_side,
        train_images=max(1, round(0.7 * data.images)),
        gpu=gpu,
        options=settings.options,
        epochs=settings.epochs,
        target=limits.target,
        **{f"max_{name}": amount for name, amount in limits.amounts.items()},
    )


def plan(settings: Settings, data: Survey, limits: Limits, gpu: bool) -> Plan:
    wiring = wiring_plan(data, limits, gpu, settings)
    return Plan(decoded_side(wiring.resolution), wiring.epochs, details=asdict(wiring), pretrained=False)


def run(job: Job) -> None:
    # A class whose files all proved unreadable was still counted when the plan was made.
    wiring = replace(WiringPlan.from_document(job.plan.details), classes=len(job.dataset.classes))
    winner, views = _search(job, wiring)
    train_final(
        job,
        Entrant(state.SEARCHED, "the searched network", winner, partial(from_scratch, job, winner, views)),
    )
    if job.settings.control:
        lucky = random_architecture(wiring, job.seed("control"))
        train_final(
            job,
            Entrant(
                state.CONTROL, "a randomly wired network", lucky, partial(from_scratch, job, lucky, views)
            ),
        )


def _search(job: Job, wiring: WiringPlan) -> tuple[Architecture, Views]:
    checkpoint = job.run.network_file("wiring.checkpoint")

    def search() -> state.Wiring:
        found = search_wiring(
            wiring,
            job.train,
            job.validation,
            augmentation=augmentation(job, UNTESTED),
            seed=job.seed("wiring"),
            checkpoint=checkpoint,
            team=job.team,
        )
        tested_views(job, found.network, wiring.resolution)
        return state.Wiring(architecture=to_document(found.architecture), probabilities=found.probabilities)

    winner = from_document(job.run.once(state.WIRING, search)["architecture"])
    checkpoint.unlink(missing_ok=True)
    return winner, job.run.get(state.VIEWS) or ()
