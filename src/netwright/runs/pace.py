"""Measure how fast this machine trains, and fit the final training into the time that is left."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from netwright.networks.build import Network
from netwright.progress import in_background
from netwright.runs import state
from netwright.runs.final import Entrant, Start, last_pass_share
from netwright.runs.job import Job
from netwright.runs.lanes import has_lanes, side_by_side
from netwright.training.batches import Images
from netwright.training.fit import CURVE_IMAGES, fit, predict

REHEARSED_STEPS = {"cpu": 6, "cuda": 100}
LONG_SECONDS = 150  # with more than this left, twice as many steps are worth their time
FEWEST_EPOCHS, MOST_EPOCHS = 2, 1000
# For exporting, testing and reporting: once, for each quantised file, and for each held-out image.
ENDING_SECONDS, QUANTISING_SECONDS, SECONDS_PER_IMAGE = 5.0, 5.0, 0.003
LAST_PASS_COST = 1.1  # of an image, over one of the epochs, whose early images are smaller


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    with in_background(threading.Event()):
        work()
    return time.monotonic() - began


def seconds_per_image(start: Start, images: Images, steps: int) -> float:
    """In training by this recipe. Timing two lengths leaves out what a training costs only once."""
    model, recipe = start.model, replace(start.recipe, epochs=1)
    train = partial(
        fit, resolution=model.architecture.resolution, seed=0, label="Timing", objective=start.objective
    )

    def timed(count: int) -> float:
        return _seconds(partial(train, model, images.with_rows(np.resize(images.rows, count)), recipe))

    count = steps * recipe.batch_size
    _, short, long = timed(4 * count), timed(count), timed(4 * count)  # the first chooses all the kernels
    return max((long - short) / 3, long / 8) / count


def ending_seconds(held_out: float, quantised: int) -> float:
    return ENDING_SECONDS + quantised * QUANTISING_SECONDS + (1 + quantised) * held_out * SECONDS_PER_IMAGE


def with_timed_epochs(job: Job, own: Sequence[Entrant], stock: Sequence[Entrant]) -> list[list[Entrant]]:
    """Under a time limit, the same entrants with as many epochs as the time left allows.

    The number is stored. A run that resumes before this point has no deadline, and keeps to its plan.
    """
    if job.settings.time is None:
        return [list(own), list(stock)]
    epochs = job.run.once(state.TIMED_EPOCHS, partial(_affordable_epochs, job, own, stock))

    def start(entrant: Entrant) -> Start:
        started = entrant.start()
        return started._replace(recipe=replace(started.recipe, epochs=epochs))

    return [[each._replace(start=partial(start, each)) for each in lane] for lane in (own, stock)]


def _affordable_epochs(job: Job, own: Sequence[Entrant], stock: Sequence[Entrant]) -> int:
    if job.deadline is None:
        return job.plan.epochs
    images = len(job.train) + LAST_PASS_COST * 2 * last_pass_share(job) * len(job.validation)
    steps = REHEARSED_STEPS[job.device.type] * (1 + (job.deadline - time.monotonic() > LONG_SECONDS))
    watched = job.validation.sample(CURVE_IMAGES, 0)

    def curve_seconds(model: Network) -> float:
        def validate() -> None:
            predict(model, watched, model.architecture.resolution).cpu()

        validate()  # which chooses the kernels
        return _seconds(validate)

    def epoch_seconds(starts: Sequence[Start]) -> float:
        return sum(
            images * seconds_per_image(each, job.train, steps) + curve_seconds(each.model) for each in starts
        )

    first, second = (partial(epoch_seconds, [each.start() for each in lane]) for lane in (own, stock))
    seconds = (max if has_lanes(job) else sum)(side_by_side(job, first, second)) if stock else first()
    held_out = len(job.dataset.validation) + len(job.dataset.test)
    left = job.deadline - time.monotonic() - ending_seconds(held_out, job.settings.int8 + job.settings.tflite)
    return max(FEWEST_EPOCHS, min(MOST_EPOCHS, int(left / seconds)))
