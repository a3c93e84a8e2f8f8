"""HENAS as published: search the subnets of an elastic supernet, scored with inherited weights."""

from dataclasses import replace
from functools import partial
from statistics import median_low

from netwright.architectures.limits import Limits
from netwright.architectures.ofa import RESOLUTIONS
from netwright.architectures.parents import LARGE
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.henas.options import (
    MOST_COUNT,
    SCORE_NAMES,
    fitting_resolutions,
    read_options,
    read_resolutions,
    scheduled_evaluations,
)
from netwright.henas.score import FineTuning, InheritedScore
from netwright.henas.supernet import (
    FROM_OFA,
    FROM_PARENT,
    FROM_SCRATCH,
    adapt_supernet,
)
from netwright.networks.checkpoints import is_local
from netwright.networks.mobile import folded
from netwright.networks.ofa import load_ofa
from netwright.networks.supernet import Subnets
from netwright.networks.weights import load_pretrained
from netwright.progress import say
from netwright.runs import plan as defaults
from netwright.runs.job import Job
from netwright.runs.plan import Plan
from netwright.runs.recipes import augmentation
from netwright.runs.searching import MakeScorer, Problem, scoring_type, search
from netwright.runs.settings import Settings
from netwright.stock.method import choose_stock, obtainable, stock_resolutions, train_beside
from netwright.studies.published_henas import PaperHenas


def plan(settings: Settings, data: Survey, limits: Limits, gpu: bool) -> Plan:
    parent_epochs = min(defaults.parent_epochs(data, gpu), settings.epochs or MOST_COUNT)
    details, weights = read_options(settings, data, gpu, parent_epochs), settings.weights
    start = details["start"]
    subnets = Subnets(len(data.classes), details["width"], RESOLUTIONS, start == FROM_PARENT, data.channels)
    if "resolutions" in details:
        resolutions = read_resolutions(details.pop("resolutions"))
    else:
        resolutions = fitting_resolutions(data, subnets, limits, gpu)
    smallest = [replace(subnets.choose(min), resolution=each) for each in resolutions]
    limits.require_room(smallest[0])
    resolutions = [each.resolution for each in smallest if limits.admit(each)]
    _require_weights(start, weights, data)
    stock = {}
    if start != FROM_SCRATCH:  # whoever asks for no pretrained weights must not be shipped any
        local = weights is not None and is_local(weights)
        stock = obtainable(stock_resolutions(data, limits), _stock_sources(settings, start), local)
    madds = replace(subnets.choose(median_low), resolution=resolutions[0]).cost().madds
    return Plan(
        side=defaults.decoded_side(max(*resolutions, *stock.values(), 0)),
        epochs=settings.epochs or defaults.final_epochs(data, madds, gpu),
        resolutions=resolutions,
        parent_epochs=parent_epochs,
        stock=stock,
        details=details,
        pretrained=start != FROM_SCRATCH,
    )


def run(job: Job) -> None:
    details = job.plan.details
    supernet = adapt_supernet(job, details["supernet_epochs"])

    def scorer() -> MakeScorer:
        subnets, tuning = supernet.subnets, None
        scoring = job.validation.sample(details["scoring_images"], job.seed("scoring"))
        if details["evaluation"] == "finetune":
            augmented = augmentation(job, supernet.views)
            tuning = FineTuning(job.train, details["finetune_epochs"], augmented, job.seed("tuning"))
        dtype = scoring_type(job, lambda: folded(supernet.inherited(subnets.choose(min))), scoring)
        return partial(InheritedScore, subnets, supernet.model, supernet.calibration, scoring, tuning, dtype)

    scheduled, asked = scheduled_evaluations(PaperHenas(**details["schedule"])), job.settings.evaluations
    if (asked or 0) > scheduled:
        say(f"This run's schedule ends after {scheduled:,} evaluations, so it makes no more than that.")
    name = f"{'Mean recall' if job.plan.balanced else 'Accuracy'}, {SCORE_NAMES[details['evaluation']]}"
    evaluations = asked and min(asked, scheduled)
    problem = Problem(
        supernet.subnets, name, scorer, "henas-paper", evaluations, details["schedule"], scheduled
    )
    found, stock = search(job, problem), None
    if details["start"] != FROM_SCRATCH:
        stock = choose_stock(job, _stock_sources(job.settings, details["start"]), supernet.views)
    train_beside(job, found.entrants(supernet.start), stock)


def _stock_sources(settings: Settings, start: str) -> dict[str, str]:
    return {LARGE.name: settings.weights or LARGE.name} if start == FROM_PARENT else {}


def _require_weights(start: str, weights: str | None, data: Survey) -> None:
    if start == FROM_SCRATCH:
        return
    if data.channels != 3:
        raise NetwrightError(
            f"No pretrained network takes images of {data.channels} channels: use --weights {FROM_SCRATCH}."
        )
    (load_ofa if start == FROM_OFA else load_pretrained)(weights or LARGE.name)
