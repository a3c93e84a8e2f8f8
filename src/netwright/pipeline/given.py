"""`netwright train`: the user's own architecture, from the best start that there is for it."""

from dataclasses import replace

from netwright.architectures.documents import Architecture
from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import PARENTS
from netwright.carving.parent import adapt_parent
from netwright.carving.space import can_carve
from netwright.data.dataset import Dataset, Survey
from netwright.errors import NetwrightError
from netwright.henas.supernet import adapt_supernet, inheritance
from netwright.networks.weights import identify, load_pretrained
from netwright.progress import say
from netwright.renas.method import from_scratch, wiring_plan
from netwright.runs import plan as defaults
from netwright.runs import state
from netwright.runs.final import Entrant, Start, train_final
from netwright.runs.job import Job
from netwright.runs.plan import Plan
from netwright.runs.recipes import UNTESTED
from netwright.runs.settings import Settings


def plan(settings: Settings, data: Survey, limits: Limits, gpu: bool) -> Plan:
    shape = _shaped(settings, data)
    side = defaults.decoded_side(shape.resolution)
    details = inheritance(shape, settings.weights) or {"parent": _parent(shape, settings.weights)}
    if not any(details.values()):
        say("No pretrained network has this shape, so it is trained from scratch.")
        return Plan(side, wiring_plan(data, limits, gpu, settings).epochs, pretrained=False)
    epochs = settings.epochs or defaults.final_epochs(data, shape.cost().madds, gpu)
    return Plan(
        side, epochs, [shape.resolution], min(defaults.parent_epochs(data, gpu), epochs), details=details
    )


def run(job: Job) -> None:
    shape, details = _shaped(job.settings, job.dataset), job.plan.details

    def start() -> Start:
        if isinstance(shape, MobileArchitecture) and "start" in details:
            return adapt_supernet(job, epochs=0).start(shape)
        if isinstance(shape, MobileArchitecture) and details.get("parent"):
            return adapt_parent(job, job.settings.weights or details["parent"]).start(shape)
        return from_scratch(job, shape, UNTESTED)

    train_final(job, Entrant(state.SEARCHED, "the given network", shape, start))


def _shaped(settings: Settings, data: Survey | Dataset) -> Architecture:
    assert settings.architecture is not None
    return replace(settings.architecture, classes=len(data.classes), channels=data.channels)


def _parent(shape: Architecture, weights: str | None) -> str | None:
    """The pretrained network that `shape` can be carved from."""
    for parent in [identify(weights)] if weights else PARENTS.values():
        if isinstance(shape, MobileArchitecture) and can_carve(shape, parent.architecture):
            load_pretrained(weights or parent.name)
            return parent.name
    if weights:
        raise NetwrightError(f"This architecture cannot take weights from {weights}: leave --weights out.")
    return None
