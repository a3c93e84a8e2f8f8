"""The main job: adapt a parent, search what can be carved from it, and train the winner and a stock rival."""

import copy
from dataclasses import replace
from functools import partial
from statistics import median_low

import torch

from netwright.architectures.limits import Limits
from netwright.architectures.parents import PARENTS
from netwright.carving.allocation import allocated, gene_errors
from netwright.carving.defaults import (
    at_other_budgets,
    carving_resolutions,
    default_parent,
    evenly_thinned,
    parent_resolution,
)
from netwright.carving.parent import AdaptedParent, adapt_parent
from netwright.carving.reuse import earlier_trials
from netwright.carving.score import SCORE_NAME, CarvedScore
from netwright.carving.sensitivity import cut_errors
from netwright.carving.space import CarvedSpace
from netwright.carving.timed import within_time
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.networks.checkpoints import is_local
from netwright.networks.ofa import NO_WEIGHTS, WIDTHS
from netwright.networks.weights import identify, load_pretrained
from netwright.runs import state
from netwright.runs.continuing import earlier_candidates
from netwright.runs.job import Job
from netwright.runs.plan import (
    SMALLEST_RESOLUTION,
    Plan,
    decoded_side,
    final_epochs,
    freezes_after,
    parent_epochs,
)
from netwright.runs.searching import MakeScorer, Problem, scoring_type, search
from netwright.runs.settings import Settings
from netwright.stock.method import choose_stock, obtainable, stock_resolutions, train_beside
from netwright.studies.methods import make_strategy
from netwright.training.adapt import some_images
from netwright.training.batches import Images

EVALUATIONS = 24
SCORING_IMAGES, SCORING_PER_CLASS, MOST_SCORING = 384, 4, 2048
LEAST_SHARE = 0.9  # of the budget; a candidate that leaves more unused hardly ever wins


def plan(settings: Settings, data: Survey, limits: Limits, gpu: bool) -> Plan:
    make_strategy(settings.method, settings.options)
    if settings.weights in (*WIDTHS, NO_WEIGHTS):
        raise NetwrightError(f"--weights {settings.weights} is for a supernet: add --method henas-paper.")
    if data.channels != 3:
        raise NetwrightError(
            f"No pretrained network takes images of {data.channels} channels: use --method renas."
        )
    source = settings.weights or default_parent(data, limits).name
    parent = identify(source)
    shape = replace(parent.architecture, classes=len(data.classes))
    lowest = CarvedSpace(shape, (SMALLEST_RESOLUTION,), limits.on_memory)
    limits.require_room(lowest.decode(lowest.extreme(largest=False)))
    load_pretrained(source)
    # The uncut parent is a rival too, or its merit would pass for the search's.
    stock = obtainable(stock_resolutions(data, limits, parent), {parent.name: source}, is_local(source))
    resolutions = carving_resolutions(data, shape, limits)
    space = CarvedSpace(shape, tuple(resolutions), limits.on_memory)
    madds = max(space.decode(each).cost().madds for each in evenly_thinned(space, limits))
    teaching = parent_resolution(data, resolutions)
    usual = Plan(
        side=decoded_side(max([teaching, *stock.values()])),
        epochs=settings.epochs or final_epochs(data, madds, gpu),
        resolutions=resolutions,
        parent_epochs=min(parent_epochs(data, gpu), settings.epochs or 1000),
        parent_resolution=teaching,
        stock=stock,
        freezes_after=freezes_after(data, gpu),
        details={"parent": parent.name, "cuts_stem": True},
    )
    return within_time(usual, settings, data, parent, madds, gpu) if settings.time else usual


def run(job: Job) -> None:
    settings, name = job.settings, job.plan.details["parent"]
    source, space = settings.weights or name, carved_space(job)
    earlier = earlier_candidates(job)
    parent = adapt_parent(job, source)
    guesses, evaluations = _opening(job, space, parent, earlier)
    problem = Problem(
        space,
        SCORE_NAME,
        lambda: scorer(job, space, parent, scoring_type(job, lambda: parent.model, scoring_images(job))),
        settings.method,
        settings.evaluations or evaluations,
        settings.options,
        least_share=LEAST_SHARE,
        first_guesses=guesses,
        others=at_other_budgets(job.dataset, space.parent, job.limits) if evaluations > 1 else {},
        earlier=earlier_trials(job, space),
    )
    found = search(job, problem)
    train_beside(job, found.entrants(parent.start), choose_stock(job, {name: source}, parent.views))


def _opening(
    job: Job, space: CarvedSpace, parent: AdaptedParent, earlier: list[state.Document]
) -> tuple[list[state.Document], int]:
    """The first candidates, and the number of evaluations."""
    usable = [
        each
        for each in earlier
        if each.keys() == space.genes.keys()
        and all(each[gene] in choices for gene, choices in space.genes.items())
        and job.limits.admit(space.decode(each))
    ]
    if usable and usable[0] == earlier[0] and job.limits.share_used(space.decode(usable[0])) >= LEAST_SHARE:
        return usable[:1], 1  # its trained weights are worth more than a slightly better shape
    guesses = job.run.once(state.FIRST_GUESSES, partial(_first_guesses, space, job.limits, parent))
    return [*usable, *guesses], job.plan.details.get("evaluations", EVALUATIONS)


def _first_guesses(space: CarvedSpace, limits: Limits, parent: AdaptedParent) -> list[state.Document]:
    """At each resolution, the parent cut where it is least sensitive; then the evenly thinned ones."""
    images = some_images(parent.calibration, median_low(space.resolutions))
    errors, thinned = gene_errors(space, cut_errors(parent.model, images)), evenly_thinned(space, limits)
    return [*filter(None, (allocated(space, limits, errors, each) for each in thinned)), *thinned]


def carved_space(job: Job) -> CarvedSpace:
    plan = job.plan
    parent = replace(PARENTS[plan.details["parent"]].architecture, classes=len(job.dataset.classes))
    return CarvedSpace(parent, tuple(plan.resolutions), job.limits.on_memory, "cuts_stem" in plan.details)


def scoring_images(job: Job) -> Images:
    count = min(MOST_SCORING, max(SCORING_IMAGES, SCORING_PER_CLASS * len(job.dataset.classes)))
    return job.validation.sample(count, job.seed("scoring"))


def scorer(job: Job, space: CarvedSpace, parent: AdaptedParent, dtype: torch.dtype) -> MakeScorer:
    portable = copy.deepcopy(parent.model).cpu()
    return partial(CarvedScore, space.decode, portable, parent.calibration, scoring_images(job), dtype)
