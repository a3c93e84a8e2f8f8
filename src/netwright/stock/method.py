"""The baseline: the best stock network within the same limits, fine-tuned as long as the searched one."""

import math
from dataclasses import replace
from functools import partial
from itertools import takewhile

from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import PARENTS, STOCK, Parent
from netwright.data.dataset import Dataset, Survey
from netwright.errors import NetwrightError
from netwright.export.onnx import ExportError
from netwright.networks.weights import load_pretrained
from netwright.progress import say
from netwright.runs import state
from netwright.runs.final import Start, train_final
from netwright.runs.job import Job
from netwright.runs.plan import SMALLEST_RESOLUTION, largest_resolution
from netwright.runs.recipes import Views, fine_tuning
from netwright.runs.timing import is_fast_enough
from netwright.training.adapt import with_new_classifier
from netwright.training.fit import DivergedError, fit, log_losses, predict

RESOLUTION_STEP = 4
TRIAL_SHARE = 1 / 6  # of the epochs, for choosing between the stock networks
NONE_FITS = "No stock network fits these limits, so there is none to compare with."
FAILED = "The stock network failed in training or export, so there is none to compare with."
NONE_AT_HAND = "The stock networks that fit these limits could not be downloaded, so none is compared with."


def _shaped(name: str, classes: int, resolution: int) -> MobileArchitecture:
    return replace(PARENTS[name].architecture, classes=classes, resolution=resolution)


def stock_resolutions(data: Survey | Dataset, limits: Limits, *others: Parent) -> dict[str, int]:
    """For the stock networks and `others`, the highest resolution that fits, if any does."""
    every = range(SMALLEST_RESOLUTION, largest_resolution(data) + 1, RESOLUTION_STEP)
    return {
        parent.name: max(fitting)
        for parent in (*STOCK, *others)
        if (
            fitting := [each for each in every if limits.admit(_shaped(parent.name, len(data.classes), each))]
        )
    }


def obtainable(stock: dict[str, int], sources: dict[str, str], offline: bool) -> dict[str, int]:
    """Fetch the weights now, not after the search. A user with local weights may have no network."""
    kept = {}
    for name, resolution in stock.items():
        try:
            load_pretrained(sources.get(name, name))
            kept[name] = resolution
        except NetwrightError:
            if not offline:
                raise
            say(f"{PARENTS[name].title} cannot be downloaded, so the result is not compared with it.")
    return kept


def highest_when_timed(job: Job, name: str) -> MobileArchitecture | None:
    """The plan's resolution came from a profile, which errs both ways and keeps a margin."""
    planned, untimed = job.plan.stock[name], job.limits.only(lambda limit: limit != "latency")

    def fits(shape: MobileArchitecture) -> bool:
        return untimed.admit(shape) and is_fast_enough(job, shape)

    shaped = partial(_shaped, name, len(job.dataset.classes))
    higher = range(planned + RESOLUTION_STEP, largest_resolution(job.dataset) + 1, RESOLUTION_STEP)
    lower = range(planned, SMALLEST_RESOLUTION - 1, -RESOLUTION_STEP)
    if fitting := list(takewhile(fits, map(shaped, higher))):
        return fitting[-1]
    return next(filter(fits, map(shaped, lower)), None)


def train_stock(job: Job, sources: dict[str, str], views: Views) -> None:
    """`sources` has the user's own file for a stock network, where they gave one."""
    classes = len(job.dataset.classes)
    entrants = {name: shape for name in job.plan.stock if (shape := highest_when_timed(job, name))}

    def start(name: str, epochs: int) -> Start:
        _, source = load_pretrained(sources.get(name, name))
        model = with_new_classifier(source, classes, entrants[name].resolution, job.train, job.seed("probe"))
        # Without a teacher, and at its low learning rate, growing images cost Small over a point.
        return Start(model, fine_tuning(job, epochs, PARENTS[name].learning_rate, views, grows=False))

    def trial_loss(name: str) -> float:
        model, recipe, _ = start(name, math.ceil(TRIAL_SHARE * job.plan.epochs))
        resolution, label = entrants[name].resolution, f"Trying {PARENTS[name].title}"
        checkpoint = job.run.network_file(f"{name}-trial.checkpoint")
        fit(
            model,
            job.train,
            recipe,
            resolution=resolution,
            seed=job.seed("trial"),
            label=label,
            checkpoint=checkpoint,
            team=job.team,
        )
        images = job.validation
        return float(images.weights @ log_losses(predict(model, images, resolution), images))

    if not entrants:
        could_fit = not job.plan.stock and stock_resolutions(job.dataset, job.limits)
        job.run.put({state.NO_STOCK: NONE_AT_HAND if could_fit else NONE_FITS})
        return
    try:
        best = next(iter(entrants))
        if len(entrants) > 1:
            best = min(
                entrants,
                key=lambda name: job.run.once(state.Fact[float](f"trial/{name}"), partial(trial_loss, name)),
            )
        train_final(
            job, state.STOCK, PARENTS[best].title, entrants[best], partial(start, best, job.plan.epochs)
        )
    except (DivergedError, ExportError) as error:  # which must not cost the user the searched network
        say(f"The stock network is left out. {error}")
        job.run.put({state.NO_STOCK: FAILED})
