"""The main job: adapt a parent, search what can be carved from it, and train the winner and a stock rival."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

from netwright.architectures.limits import Limits
from netwright.architectures.parents import PARENTS
from netwright.carving.parent import AdaptedParent, require_colour
from netwright.carving.reuse import earlier_trials
from netwright.carving.score import SCORE_NAME, CarvedScore
from netwright.carving.space import CarvedSpace
from netwright.data.dataset import Survey
from netwright.networks.checkpoints import is_local
from netwright.networks.weights import identify, load_pretrained
from netwright.runs import plan as defaults
from netwright.runs.job import Job
from netwright.runs.plan import Plan
from netwright.runs.searching import Problem, search_and_train
from netwright.runs.settings import Settings
from netwright.runs.threads import Evaluate
from netwright.stock.method import obtainable, stock_resolutions, train_stock
from netwright.studies.methods import make_strategy
from netwright.training.batches import Images

EVALUATIONS = 64
SCORING_IMAGES, SCORING_PER_CLASS, MOST_SCORING = 384, 4, 2048
LEAST_LOAD = 0.9  # a candidate that leaves more of the budget unused hardly ever wins


@dataclass(frozen=True)
class Carving:
    settings: Settings

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        make_strategy(self.settings.method, self.settings.options)
        require_colour(data)
        source = self.settings.weights or defaults.default_parent(data, limits).name
        parent = identify(source)
        shape = replace(parent.architecture, classes=len(data.classes))
        lowest = CarvedSpace(shape, (defaults.SMALLEST_RESOLUTION,))
        limits.require_room(lowest.decode(lowest.extreme(largest=False)))
        load_pretrained(source)
        # The uncut parent is a rival too, or its merit would pass for the search's.
        stock = obtainable(stock_resolutions(data, limits, parent), {parent.name: source}, is_local(source))
        resolutions = defaults.carving_resolutions(data, shape, limits)
        space = CarvedSpace(shape, tuple(resolutions))
        madds = max(space.decode(each).cost().madds for each in _first_guesses(space, limits))
        teaching = defaults.parent_resolution(data, max(resolutions))
        return Plan(
            side=defaults.decoded_side(max([teaching, *stock.values()])),
            epochs=self.settings.epochs or defaults.final_epochs(data, madds, gpu),
            resolutions=resolutions,
            parent_epochs=min(defaults.parent_epochs(data, gpu), self.settings.epochs or 1000),
            parent_resolution=teaching,
            stock=stock,
            details={"parent": parent.name},
        )

    def run(self, job: Job) -> None:
        name = job.plan.details["parent"]
        source = self.settings.weights or name
        space, parent = carved_space(job), AdaptedParent(job, source)

        def evaluator() -> Callable[[torch.device], Evaluate]:
            return scorer(job, space, parent, job.scoring_type(lambda: parent.model, scoring_images(job)))

        problem = Problem(
            space,
            SCORE_NAME,
            evaluator,
            parent.start,
            self.settings.evaluations or EVALUATIONS,
            least_load=LEAST_LOAD,
            first_guesses=() if self.settings.method == "random" else _first_guesses(space, job.limits),
            earlier=earlier_trials(job, space),
        )
        search_and_train(job, problem)
        train_stock(job, {name: source})


def carved_space(job: Job) -> CarvedSpace:
    parent = PARENTS[job.plan.details["parent"]].architecture
    return CarvedSpace(replace(parent, classes=len(job.dataset.classes)), tuple(job.plan.resolutions))


def scoring_images(job: Job) -> Images:
    count = min(MOST_SCORING, max(SCORING_IMAGES, SCORING_PER_CLASS * len(job.dataset.classes)))
    return job.validation.sample(count, job.seed("scoring"))


def scorer(
    job: Job, space: CarvedSpace, parent: AdaptedParent, dtype: torch.dtype
) -> Callable[[torch.device], Evaluate]:
    portable = copy.deepcopy(parent.model).cpu()
    return partial(CarvedScore, space.decode, portable, parent.calibration, scoring_images(job), dtype)


def _first_guesses(space: CarvedSpace, limits: Limits) -> list[dict[str, int]]:
    """At each resolution, the widest evenly thinned parent that fits."""
    guesses = []
    for resolution in space.resolutions:
        thinned = [space.uniform(resolution, percent / 100) for percent in range(100, 0, -2)]
        # Then the same without the blocks that can be left out, and last the smallest network.
        optional = {
            name: 0 for name, choices in space.genes.items() if name.startswith("hidden") and 0 in choices
        }
        thinned += [each | optional for each in thinned]
        thinned.append(space.extreme(largest=False) | {"resolution": resolution})
        guesses.append(next(each for each in thinned if limits.load(space.decode(each)) <= 1))
    return guesses
