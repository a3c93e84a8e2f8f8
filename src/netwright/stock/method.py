"""The baseline: the best stock network within the same limits, fine-tuned as long as the searched one."""

from collections.abc import Sequence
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
from netwright.runs.continuing import earlier_network, earlier_weights, shortened
from netwright.runs.final import Entrant, Start, train_final
from netwright.runs.job import Job
from netwright.runs.lanes import side_by_side
from netwright.runs.pace import with_timed_epochs
from netwright.runs.plan import SMALLEST_RESOLUTION, largest_resolution
from netwright.runs.recipes import Views, adapting
from netwright.runs.timing import is_fast_enough
from netwright.training.adapt import probed, with_new_classifier
from netwright.training.calibration import calibrated_losses
from netwright.training.fit import DivergedError, predict

RESOLUTION_STEP = 4
JUDGING_IMAGES = 512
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


def best_stock(job: Job, sources: dict[str, str]) -> tuple[str, MobileArchitecture] | None:
    """The one whose linear probe has the lowest validation loss. `sources` has the user's own weights.

    One that a continued run has trained already is kept.
    """
    shapes = {name: shape for name in job.plan.stock if (shape := highest_when_timed(job, name))}
    trained = {name: each for name, each in shapes.items() if earlier_weights(job, state.STOCK, each)}
    shapes = trained or shapes

    def probe_loss(name: str) -> float:
        images, shape = job.validation.sample(JUDGING_IMAGES, job.seed("probe")), shapes[name]
        source = load_pretrained(sources.get(name, name))[1]
        model = probed(source, shape.classes, shape.resolution, job.train, job.seed("probe"))
        logits = predict(model, images, shape.resolution)
        return float(images.weights @ calibrated_losses(logits, images))

    def stored_loss(name: str) -> float:
        return job.run.once(state.Fact[float](f"trial/{name}"), partial(probe_loss, name))

    if len(shapes) < 2:
        return next(iter(shapes.items()), None)
    return min(shapes.items(), key=lambda each: stored_loss(each[0]))


def choose_stock(job: Job, sources: dict[str, str], views: Views) -> Entrant | None:
    if not (best := best_stock(job, sources)):
        could_fit = not job.plan.stock and stock_resolutions(job.dataset, job.limits)
        job.run.put({state.NO_STOCK: NONE_AT_HAND if could_fit else NONE_FITS})
        return None
    name, shape = best

    def start() -> Start:
        whole = job.plan.freezes_after is None  # as the searched network is
        # Without a teacher, growing images cost accuracy.
        recipe = adapting(job, PARENTS[name], job.plan.epochs, views, whole, grows=False)
        if trained := earlier_network(job, state.STOCK, shape):
            return shortened(job, Start(trained, recipe))
        source = load_pretrained(sources.get(name, name))[1]
        model = with_new_classifier(source, shape.classes, shape.resolution, job.train, job.seed("probe"))
        return Start(model, recipe)

    return Entrant(state.STOCK, PARENTS[name].title, shape, start)


def train_beside(job: Job, entrants: Sequence[Entrant], stock: Entrant | None) -> None:
    """Train a method's networks, and the stock network meanwhile, for the same number of epochs."""
    own, rivals = with_timed_epochs(job, entrants, [stock] if stock else [])

    def train_own() -> None:
        for entrant in own:
            train_final(job, entrant)

    def train_rival() -> None:
        try:
            train_final(job, rivals[0])
        except (DivergedError, ExportError) as error:  # which must not cost the user the searched network
            say(f"The stock network is left out. {error}")
            job.run.put({state.NO_STOCK: FAILED})

    if rivals:
        side_by_side(job, train_own, train_rival)
    else:
        train_own()
