"""A supernet for the user's classes: started from a checkpoint, the parent or nothing, and then trained."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from netwright.architectures.documents import Architecture
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import LARGE
from netwright.carving.parent import AdaptedParent, adapt_parent
from netwright.carving.reuse import comparable_run
from netwright.carving.space import can_carve
from netwright.errors import NetwrightError
from netwright.files import write_bytes
from netwright.henas.sandwich import Sandwich
from netwright.henas.score import calibrated
from netwright.networks.mobile import MobileNet, channels_last
from netwright.networks.ofa import NO_WEIGHTS, load_ofa, ofa_width
from netwright.networks.supernet import Subnets, Supernet, embed, untrained
from netwright.networks.unfold import unfolded
from netwright.networks.weights import identify, load_pretrained
from netwright.runs import state
from netwright.runs.final import Start
from netwright.runs.job import Job
from netwright.runs.recipes import UNTESTED, Views, fine_tuning, tested_views
from netwright.training.adapt import some_images, with_new_classifier
from netwright.training.batches import Images
from netwright.training.checkpoint import holds_tensors, load_tensors, save_tensors
from netwright.training.fit import fit

FROM_OFA, FROM_PARENT, FROM_SCRATCH = "ofa", "parent", NO_WEIGHTS
SUPERNET_FILE = "supernet.safetensors"
CALIBRATION_IMAGES = 300


def inheritance(shape: Architecture, weights: str | None) -> dict[str, Any] | None:
    """A plan's details for a given network that is a subnet, unless carving is the better start for it."""
    if weights and (width := ofa_width(weights)):
        if not (isinstance(shape, MobileArchitecture) and Subnets(shape.classes, width).holds(shape)):
            raise NetwrightError(f"This architecture is no subnet of {weights}: leave --weights out.")
        load_ofa(weights)
        return {"start": FROM_OFA, "width": width}
    if (
        isinstance(shape, MobileArchitecture)
        and Subnets(shape.classes, hidden_bias=shape.hidden_bias).holds(shape)
        and not can_carve(shape, LARGE.architecture)
        and identify(weights or LARGE.name) == LARGE
    ):
        load_pretrained(weights or LARGE.name)
        return {"start": FROM_PARENT, "width": 1.0}
    return None


@dataclass(frozen=True)
class AdaptedSupernet:
    job: Job
    model: Supernet  # on the CPU
    subnets: Subnets
    calibration: Images  # on which a subnet's batch norms are re-estimated
    views: Views
    parent: AdaptedParent | None  # if the supernet was made from one
    is_trained: bool

    def inherited(self, architecture: MobileArchitecture) -> MobileNet:
        model = self.model.extract(architecture)
        channels_last(model, self.job.device)
        return calibrated(model, self.calibration)

    def start(self, architecture: MobileArchitecture) -> Start:
        """`architecture` with inherited weights, and with the parent as its teacher if there is one."""
        job, model = self.job, self.inherited(architecture)
        if not self.is_trained:  # then the classifier has only ever seen the largest subnet's features
            model = _probed(job, model)
        if self.parent:
            return self.parent.teach(model)
        return Start(model, fine_tuning(job, job.plan.epochs, LARGE.learning_rate, self.views))


def adapt_supernet(job: Job, epochs: int) -> AdaptedSupernet:
    """Train the supernet that the plan describes, unless this run or the one that it reuses has."""
    run, data, details = job.run, job.dataset, job.plan.details
    path, checkpoint = run.network_file(SUPERNET_FILE), run.network_file("supernet.checkpoint")
    has_parent, resolution = details["start"] == FROM_PARENT, max(job.plan.resolutions)
    subnets = Subnets(
        len(data.classes), details["width"], tuple(job.plan.resolutions), has_parent, data.channels
    )
    calibration = job.train.sample(
        details.get("calibration_images", CALIBRATION_IMAGES), job.seed("calibration")
    )
    parent = adapt_parent(job, job.settings.weights or LARGE.name) if has_parent else None
    recipe = {"epochs": epochs, "resolutions": job.plan.resolutions}

    def train() -> dict[str, Any]:
        supernet = _initial(job, subnets, calibration, parent)
        curve = fit(
            supernet,
            job.train,
            fine_tuning(job, epochs, LARGE.learning_rate, parent.views if parent else UNTESTED),
            resolution=resolution,
            seed=job.seed("sandwich"),
            label="Training the supernet",
            objective=Sandwich(subnets),
            checkpoint=checkpoint,
            team=job.team,
        )
        if not parent:
            tested_views(job, calibrated(supernet.largest, calibration), resolution)
        save_tensors(path, supernet.state_dict(), {})
        return {"recipe": recipe, "curve": [asdict(each) for each in curve]}

    if not holds_tensors(path):
        run.put({state.SUPERNET: None})
    if run.get(state.SUPERNET) is None and (earlier := comparable_run(job)):
        record, file = earlier.get(state.SUPERNET), earlier.network_file(SUPERNET_FILE)
        if record and record["recipe"] == recipe and holds_tensors(file):
            write_bytes(path, file.read_bytes())
            run.put({state.SUPERNET: record, state.VIEWS: earlier.get(state.VIEWS)})
    run.once(state.SUPERNET, train)
    checkpoint.unlink(missing_ok=True)
    model = untrained(subnets, 0)
    model.load_state_dict(load_tensors(path)[0])  # always from its file, as a resumed run reads it
    return AdaptedSupernet(job, model, subnets, calibration, run.get(state.VIEWS) or (), parent, epochs > 0)


def _probed(job: Job, model: MobileNet) -> MobileNet:
    classes, resolution = len(job.dataset.classes), model.architecture.resolution
    return with_new_classifier(model, classes, resolution, job.train, job.seed("probe"))


def _initial(job: Job, subnets: Subnets, calibration: Images, parent: AdaptedParent | None) -> Supernet:
    resolution = max(subnets.resolutions)
    if job.plan.details["start"] == FROM_OFA:
        supernet = load_ofa(str(job.settings.weights))
        largest = supernet.extract(replace(supernet.largest.architecture, resolution=resolution))
        channels_last(largest, job.device)
        supernet.largest = _probed(job, calibrated(largest, calibration))
        return supernet
    supernet = untrained(subnets, job.seed("supernet"))
    if parent:  # whose channels are in order of importance, so that narrow subnets keep the best ones
        embed(unfolded(parent.model, some_images(calibration, resolution)), supernet)
    return supernet
