"""The options of `henas-paper`, checked, and their defaults."""

import math
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from statistics import median_low
from typing import Any

from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MOST_RESOLUTION
from netwright.architectures.ofa import RESOLUTIONS
from netwright.architectures.parents import LARGE
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.henas.supernet import (
    CALIBRATION_IMAGES,
    FROM_OFA,
    FROM_PARENT,
    FROM_SCRATCH,
)
from netwright.networks.ofa import WIDTHS, ofa_width
from netwright.networks.supernet import Subnets
from netwright.networks.weights import identify
from netwright.runs import plan as defaults
from netwright.runs.plan import LARGEST_RESOLUTION, SMALLEST_RESOLUTION
from netwright.runs.settings import Settings
from netwright.studies.methods import make_strategy
from netwright.studies.published_henas import PaperHenas

SCORE_NAMES = {"inherit": "inherited", "finetune": "fine-tuned"}
COUNTS = {"supernet_epochs": 0, "finetune_epochs": 1, "calibration_images": 2, "scoring_images": 1}  # least
OWN_OPTIONS = ("evaluation", "resolutions", "width", *COUNTS)
MOST_COUNT = 100_000
SCRATCH_PATIENCE = 8  # times the epochs that a pretrained supernet gets
STEP = RESOLUTIONS[1] - RESOLUTIONS[0]


def _start(weights: str | None) -> tuple[str, float | None]:
    """What the supernet starts from, and the width that this settles."""
    if weights == FROM_SCRATCH:
        return FROM_SCRATCH, None
    if weights and (width := ofa_width(weights)):
        return FROM_OFA, width
    source = weights or LARGE.name
    if identify(source) == LARGE:
        return FROM_PARENT, 1.0
    raise NetwrightError(
        f"The supernet cannot start from {weights}: give --weights {LARGE.name}, {', '.join(WIDTHS)}, "
        f"a file that holds one of them, or {FROM_SCRATCH}."
    )


def read_resolutions(value: Any) -> list[int]:
    """One size, a list such as 160,192, or a range such as 128-224 in the paper's steps."""
    text = re.sub(r"[\s\[\]()]", "", str(list(value) if isinstance(value, range) else value)).rstrip(",")
    if re.fullmatch(r"[0-9]{1,4}(-[0-9]{1,4}|(,[0-9]{1,4})*)", text):
        sizes = [int(each) for each in re.split("[-,]", text)]
        sizes = list(range(sizes[0], sizes[1] + 1, STEP)) if "-" in text else sorted(set(sizes))
        if sizes and sizes[0] >= SMALLEST_RESOLUTION and sizes[-1] <= MOST_RESOLUTION:
            return sizes
    raise NetwrightError(
        f"The option resolutions is {value!r}: give sizes from {SMALLEST_RESOLUTION} to {MOST_RESOLUTION}, "
        "such as 160,192 or 128-224."
    )


def fitting_resolutions(data: Survey, subnets: Subnets, limits: Limits, gpu: bool) -> list[int]:
    """The paper's range, lowered until the images justify it and a middling subnet fits at its low end.

    On a CPU it must fit at the high end, which nearly halves the cost of training the supernet.
    """
    largest = defaults.largest_resolution(data)
    highest = RESOLUTIONS[-1] if largest == LARGEST_RESOLUTION else largest
    middling = subnets.choose(median_low)
    sized = limits.on_resolution()
    for top in range(highest, SMALLEST_RESOLUTION, -STEP):
        low = max(SMALLEST_RESOLUTION, STEP * math.ceil(top * RESOLUTIONS[0] / RESOLUTIONS[-1] / STEP))
        if low == SMALLEST_RESOLUTION or sized.admit(replace(middling, resolution=low if gpu else top)):
            break
    return list(range(low, top + 1, STEP))


def scheduled_evaluations(strategy: PaperHenas) -> int:
    reached = len(range(strategy.first_update, strategy.generations + 1, strategy.update_interval))
    rounds = min(strategy.updates, reached) * (strategy.best + strategy.uncertain)
    return strategy.initial + rounds + strategy.final


def schedule(evaluations: int | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The strategy's options. A smaller budget keeps the five rounds, and spends a third on the start."""
    paper, checked = PaperHenas(), make_strategy("henas-paper", options)
    chosen = {name: getattr(checked, name) for name in options}
    if evaluations is None:
        return chosen
    if evaluations < scheduled_evaluations(paper) - paper.final:
        size = max(1, 2 * evaluations // (3 * paper.updates))
        uncertain = min(size // 4, math.ceil(size * paper.uncertain / (paper.best + paper.uncertain)))
        updates = min(paper.updates, max(0, evaluations - 4) // 2)
        chosen = {"updates": updates, "best": size - uncertain, "uncertain": uncertain} | chosen
    strategy = replace(paper, **chosen)
    spare, least = (
        evaluations - scheduled_evaluations(strategy) + strategy.initial,
        min(paper.initial, evaluations // 4),
    )
    return {"initial": max(2, least, min(MOST_COUNT, spare))} | chosen


def read_options(settings: Settings, data: Survey, gpu: bool, parent_epochs: int) -> dict[str, Any]:
    """The method's own options, checked and with their defaults."""
    names = [*OWN_OPTIONS, *(each.name for each in fields(PaperHenas))]
    if unknown := [name for name in settings.options if name not in names]:
        raise NetwrightError(f"henas-paper has no option {unknown[0]!r}: it takes {', '.join(names)}.")
    own = {name: value for name, value in settings.options.items() if name in OWN_OPTIONS}
    for name, least in COUNTS.items():
        if name in own and not (type(own[name]) is int and least <= own[name] <= MOST_COUNT):
            raise NetwrightError(
                f"The option {name} is {own[name]!r}: give a whole number from {least} to {MOST_COUNT:,}."
            )
    start, width = _start(settings.weights)
    for name, allowed in (
        ("evaluation", list(SCORE_NAMES)),
        ("width", [width] if width else [*WIDTHS.values()]),
    ):
        if own.setdefault(name, allowed[0]) not in allowed:
            remedy = " or ".join(map(str, allowed)) + ", as these weights have" * (len(allowed) == 1)
            raise NetwrightError(f"The option {name} is {own[name]!r}: give {remedy}.")
    if "finetune_epochs" in own and own["evaluation"] != "finetune":
        raise NetwrightError(
            "The option finetune_epochs has nothing to act on: add --set evaluation=finetune."
        )
    epochs = parent_epochs * (SCRATCH_PATIENCE if start == FROM_SCRATCH else 1)
    return {
        "start": start,
        # The paper fine-tunes each candidate straight from the ImageNet supernet.
        "supernet_epochs": 0 if (start, own["evaluation"]) == (FROM_OFA, "finetune") else epochs,
        "finetune_epochs": 5,
        "calibration_images": 2000 if gpu else CALIBRATION_IMAGES,
        "scoring_images": 5000 if gpu else max(1024, 4 * len(data.classes)),
        **own,
        "schedule": schedule(
            settings.evaluations, {name: each for name, each in settings.options.items() if name not in own}
        ),
    }
