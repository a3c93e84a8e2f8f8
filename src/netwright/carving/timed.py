"""`--time`: share the time between the parent, a larger teacher, the search and the final training.

Times are estimated from one measurement, that of the parent's training on this machine. The final epochs
are settled later, from the time that is really left.
"""

import math
from dataclasses import replace

import numpy as np

from netwright.architectures.parents import EFFICIENT, LARGE, SMALL, Parent
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.networks.mobile import MobileNet
from netwright.networks.weights import load_pretrained
from netwright.progress import say
from netwright.runs.final import Start
from netwright.runs.pace import FEWEST_EPOCHS, MOST_EPOCHS, REHEARSED_STEPS, ending_seconds, seconds_per_image
from netwright.runs.plan import Plan, batch_size, decoded_side, frozen_stages, largest_resolution
from netwright.runs.settings import Settings
from netwright.training.batches import Images
from netwright.training.hardware import choose_device
from netwright.training.recipe import Recipe

PARENT_SHARE, TEACHER_SHARE, SEARCH_SHARE = 0.1, 0.22, 0.04  # of the time that is not fixed
LONE_PARENT_SHARE = 0.22  # where there is no second teacher, since a student ends level with what teaches it
LARGER = {SMALL.name: LARGE, LARGE.name: EFFICIENT}
TEACHER_RESOLUTIONS = (224, 192, 160, 128)
FEWEST_EVALUATIONS, MOST_EVALUATIONS = 4, 256
# What other work costs for each multiply-add and image, as a multiple of the parent's training.
INFERENCE, FROZEN_TRAINING, EARLY_TRAINING, EVALUATION = 0.55, 3.0, 1.8, 330
GROUPING_MADDS, DECODING_SECONDS, STARTING_SECONDS = 18e6, 0.002, 25
PREPARATION = 70  # evaluations' worth: the probes, the report's estimates, carving the winner, and rehearsing


def within_time(plan: Plan, settings: Settings, data: Survey, parent: Parent, madds: int, gpu: bool) -> Plan:
    """`plan` is the default one, for candidates of about `madds`."""
    assert settings.time is not None
    pace, train = _pace(settings, data, parent, plan.parent_resolution, gpu), 0.7 * data.images

    def epoch(network: Parent, resolution: int) -> float:
        return pace * train * replace(network.architecture, resolution=resolution).cost().madds

    parent_epoch, evaluation = epoch(parent, plan.parent_resolution), pace * madds * EVALUATION
    training = FROZEN_TRAINING + (plan.freezes_after or 1) * EARLY_TRAINING
    final_epoch = pace * train * madds * training * (1 + settings.control)
    fixed = (
        STARTING_SECONDS
        + data.images * (DECODING_SECONDS + pace * GROUPING_MADDS * INFERENCE)
        + INFERENCE * parent_epoch
        + PREPARATION * evaluation
        + ending_seconds(data.images - train, settings.int8 + settings.tflite)
    )
    spare = settings.time - fixed

    def afford(share: float, each: float, least: int, most: int) -> int:
        return max(least, min(most, int(share * spare / each)))

    fewest = settings.evaluations or FEWEST_EVALUATIONS
    if (least := fixed + parent_epoch + fewest * evaluation + FEWEST_EPOCHS * final_epoch) > settings.time:
        raise NetwrightError(
            f"--time {settings.time:g}s is too short for these images and this budget on this machine: "
            f"give at least {10 * math.ceil(0.115 * least)}s."  # with room for the next measurement
        )
    evaluations = settings.evaluations or afford(SEARCH_SHARE, evaluation, fewest, MOST_EVALUATIONS)
    left = spare - evaluations * evaluation * (1 + settings.control)
    details, side = {**plan.details, "evaluations": evaluations}, plan.side
    # The user's own weights are not overruled by another teacher, and may be all that there is.
    if (larger := LARGER.get(parent.name)) and not settings.weights:
        for resolution in (each for each in TEACHER_RESOLUTIONS if each <= largest_resolution(data)):
            epochs = afford(TEACHER_SHARE, epoch(larger, resolution), 0, 3 * plan.parent_epochs)
            if epochs >= plan.parent_epochs:
                load_pretrained(larger.name)
                details["teacher"] = {"name": larger.name, "resolution": resolution, "epochs": epochs}
                left -= (epochs + INFERENCE * 2) * epoch(larger, resolution)
                side = max(side, decoded_side(resolution))
                break
    share = PARENT_SHARE if "teacher" in details else LONE_PARENT_SHARE
    parent_epochs = afford(share, parent_epoch, 1, 3 * plan.parent_epochs)
    left -= parent_epochs * parent_epoch
    epochs = max(FEWEST_EPOCHS, min(MOST_EPOCHS, int(left / final_epoch)))
    teacher = f", a {larger.title} as a second teacher" if larger and "teacher" in details else ""
    say(f"The time allows {evaluations} evaluations{teacher} and about {epochs} epochs.")
    return replace(plan, side=side, epochs=epochs, parent_epochs=parent_epochs, details=details)


def _pace(settings: Settings, data: Survey, parent: Parent, resolution: int, gpu: bool) -> float:
    """Seconds for each image and multiply-add in adapting the parent."""
    device, size = choose_device(settings.device), batch_size(round(0.7 * data.images), gpu)
    noise = np.random.default_rng(0).integers(0, 256, (size, resolution, resolution, 3), np.uint8)
    images = Images(noise, np.zeros(size, np.int64), np.arange(size), device, 1)
    shape = replace(parent.architecture, resolution=resolution)
    recipe = Recipe(
        1,
        0,
        batch_size=size,
        grows=True,
        frozen_stages=0 if gpu else frozen_stages(data),
        frozen_depthwise=not gpu,
    )
    seconds = seconds_per_image(Start(MobileNet(shape), recipe), images, REHEARSED_STEPS[device.type] // 2)
    return seconds / shape.cost().madds
