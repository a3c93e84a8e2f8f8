"""HENAS as published: search the subnets of an elastic supernet, scored with inherited weights."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from statistics import median_low
from typing import Any

import torch

from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MOST_RESOLUTION
from netwright.architectures.ofa import RESOLUTIONS
from netwright.architectures.parents import LARGE
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.henas.score import FineTuning, InheritedScore
from netwright.henas.supernet import (
    CALIBRATION_IMAGES,
    FROM_OFA,
    FROM_PARENT,
    FROM_SCRATCH,
    AdaptedSupernet,
)
from netwright.networks.checkpoints import is_local
from netwright.networks.mobile import folded
from netwright.networks.ofa import WIDTHS, load_ofa, ofa_width
from netwright.networks.supernet import Subnets
from netwright.networks.weights import identify, load_pretrained
from netwright.progress import say
from netwright.runs import plan as defaults
from netwright.runs.job import Job
from netwright.runs.plan import LARGEST_RESOLUTION, SMALLEST_RESOLUTION, Plan
from netwright.runs.searching import Problem, search_and_train
from netwright.runs.settings import Settings
from netwright.runs.threads import Evaluate
from netwright.stock.method import obtainable, stock_resolutions, train_stock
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


def _require_weights(start: str, weights: str | None, data: Survey) -> None:
    if start == FROM_SCRATCH:
        return
    if data.channels != 3:
        raise NetwrightError(
            f"No pretrained network takes images of {data.channels} channels: use --weights {FROM_SCRATCH}."
        )
    (load_ofa if start == FROM_OFA else load_pretrained)(weights or LARGE.name)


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
    timed = replace(limits, params=None)  # resolution costs no parameters
    for top in range(highest, SMALLEST_RESOLUTION, -STEP):
        low = max(SMALLEST_RESOLUTION, STEP * math.ceil(top * RESOLUTIONS[0] / RESOLUTIONS[-1] / STEP))
        if low == SMALLEST_RESOLUTION or timed.load(replace(middling, resolution=low if gpu else top)) <= 1:
            break
    return list(range(low, top + 1, STEP))


def _scheduled(strategy: PaperHenas) -> int:
    reached = len(range(strategy.first_update, strategy.generations + 1, strategy.update_interval))
    rounds = min(strategy.updates, reached) * (strategy.best + strategy.uncertain)
    return strategy.initial + rounds + strategy.final


def schedule(evaluations: int | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """The strategy's options. A smaller budget keeps the five rounds, and spends a third on the start."""
    paper, checked = PaperHenas(), make_strategy("henas-paper", options)
    chosen = {name: getattr(checked, name) for name in options}
    if evaluations is None:
        return chosen
    if evaluations < _scheduled(paper) - paper.final:
        size = max(1, 2 * evaluations // (3 * paper.updates))
        uncertain = min(size // 4, math.ceil(size * paper.uncertain / (paper.best + paper.uncertain)))
        updates = min(paper.updates, max(0, evaluations - 4) // 2)
        chosen = {"updates": updates, "best": size - uncertain, "uncertain": uncertain} | chosen
    strategy = replace(paper, **chosen)
    spare, least = evaluations - _scheduled(strategy) + strategy.initial, min(paper.initial, evaluations // 4)
    return {"initial": max(2, least, min(MOST_COUNT, spare))} | chosen


def _details(settings: Settings, data: Survey, gpu: bool, parent_epochs: int) -> dict[str, Any]:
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


@dataclass(frozen=True)
class Paper:
    settings: Settings

    def _stock_sources(self, start: str) -> dict[str, str]:
        return {LARGE.name: self.settings.weights or LARGE.name} if start == FROM_PARENT else {}

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        parent_epochs = min(defaults.parent_epochs(data, gpu), self.settings.epochs or MOST_COUNT)
        details, weights = _details(self.settings, data, gpu, parent_epochs), self.settings.weights
        start = details["start"]
        subnets = Subnets(
            len(data.classes), details["width"], RESOLUTIONS, start == FROM_PARENT, data.channels
        )
        if "resolutions" in details:
            resolutions = read_resolutions(details.pop("resolutions"))
        else:
            resolutions = fitting_resolutions(data, subnets, limits, gpu)
        smallest = [replace(subnets.choose(min), resolution=each) for each in resolutions]
        limits.require_room(smallest[0])
        resolutions = [each.resolution for each in smallest if limits.load(each) <= 1]
        _require_weights(start, weights, data)
        stock = {}
        if start != FROM_SCRATCH:  # whoever asks for no pretrained weights must not be shipped any
            local = weights is not None and is_local(weights)
            stock = obtainable(stock_resolutions(data, limits), self._stock_sources(start), local)
        madds = replace(subnets.choose(median_low), resolution=resolutions[0]).cost().madds
        return Plan(
            side=defaults.decoded_side(max(*resolutions, *stock.values(), 0)),
            epochs=self.settings.epochs or defaults.final_epochs(data, madds, gpu),
            resolutions=resolutions,
            parent_epochs=parent_epochs,
            stock=stock,
            details=details,
            pretrained=start != FROM_SCRATCH,
        )

    def run(self, job: Job) -> None:
        details = job.plan.details
        job = replace(job, settings=replace(job.settings, options=details["schedule"]))
        supernet = AdaptedSupernet(job, details["supernet_epochs"])

        def evaluator() -> Callable[[torch.device], Evaluate]:
            model, subnets, tuning = supernet.model, supernet.subnets, None
            scoring = job.validation.sample(details["scoring_images"], job.seed("scoring"))
            if details["evaluation"] == "finetune":
                tuning = FineTuning(
                    job.train, details["finetune_epochs"], job.augmentation(), job.seed("tuning")
                )

            dtype = job.scoring_type(lambda: folded(supernet.inherited(subnets.choose(min))), scoring)
            return partial(InheritedScore, subnets, model, supernet.calibration, scoring, tuning, dtype)

        scheduled, asked = _scheduled(PaperHenas(**details["schedule"])), self.settings.evaluations
        if (asked or 0) > scheduled:
            say(f"This run's schedule ends after {scheduled:,} evaluations, so it makes no more than that.")
        name = f"{'Mean recall' if job.plan.balanced else 'Accuracy'}, {SCORE_NAMES[details['evaluation']]}"
        problem = Problem(
            supernet.subnets, name, evaluator, supernet.start, asked and min(asked, scheduled), scheduled
        )
        search_and_train(job, problem)
        if details["start"] != FROM_SCRATCH:
            train_stock(job, self._stock_sources(details["start"]))
