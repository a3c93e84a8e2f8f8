"""`netwright train`: the user's own architecture, from the best start that there is for it."""

from dataclasses import dataclass, replace
from functools import partial

from netwright.architectures.documents import Architecture
from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import PARENTS
from netwright.carving.parent import AdaptedParent
from netwright.carving.space import can_carve
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.henas.supernet import AdaptedSupernet, inheritance
from netwright.networks.weights import identify, load_pretrained
from netwright.progress import say
from netwright.renas.method import from_scratch, wiring_plan
from netwright.runs import plan as defaults
from netwright.runs.job import Job
from netwright.runs.plan import Plan
from netwright.runs.settings import Settings

TITLE = "the given network"


@dataclass(frozen=True)
class Given:
    settings: Settings
    architecture: Architecture

    def _parent(self, shape: Architecture) -> str | None:
        """The pretrained network that `shape` can be carved from."""
        weights = self.settings.weights
        for parent in [identify(weights)] if weights else PARENTS.values():
            if isinstance(shape, MobileArchitecture) and can_carve(shape, parent.architecture):
                load_pretrained(weights or parent.name)
                return parent.name
        if weights:
            raise NetwrightError(
                f"This architecture cannot take weights from {weights}: leave --weights out."
            )
        return None

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        shape = replace(self.architecture, classes=len(data.classes), channels=data.channels)
        side = defaults.decoded_side(shape.resolution)
        details = inheritance(shape, self.settings.weights) or {"parent": self._parent(shape)}
        if not any(details.values()):
            say("No pretrained network has this shape, so it is trained from scratch.")
            return Plan(side, wiring_plan(data, limits, gpu, self.settings).epochs, pretrained=False)
        epochs = self.settings.epochs or defaults.final_epochs(data, shape.cost().madds, gpu)
        parent_epochs = min(defaults.parent_epochs(data, gpu), epochs)
        return Plan(side, epochs, [shape.resolution], parent_epochs, details=details)

    def run(self, job: Job) -> None:
        shape = replace(self.architecture, classes=len(job.dataset.classes), channels=job.dataset.channels)
        if isinstance(shape, MobileArchitecture) and "start" in job.plan.details:
            job.trained("searched", TITLE, shape, partial(AdaptedSupernet(job, epochs=0).start, shape))
        elif isinstance(shape, MobileArchitecture) and (name := job.plan.details.get("parent")):
            parent = AdaptedParent(job, self.settings.weights or name)
            job.trained("searched", TITLE, shape, partial(parent.start, shape))
        else:
            job.trained("searched", TITLE, shape, partial(from_scratch, job, shape))
