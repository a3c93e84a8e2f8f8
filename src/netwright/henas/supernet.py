"""A supernet for the user's classes: started from a checkpoint, the parent or nothing, and then trained."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from netwright.architectures.documents import Architecture
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import LARGE
from netwright.carving.parent import STATISTICS_PIXELS, AdaptedParent
from netwright.carving.reuse import comparable_run
from netwright.carving.space import can_carve
from netwright.errors import NetwrightError
from netwright.files import write_bytes
from netwright.henas.sandwich import Sandwich
from netwright.henas.score import calibrated
from netwright.networks.mobile import MobileNet, channels_last
from netwright.networks.ofa import load_ofa, ofa_width
from netwright.networks.supernet import Subnets, Supernet, embed, untrained
from netwright.networks.unfold import unfolded
from netwright.networks.weights import identify, load_pretrained
from netwright.runs.folder import Run
from netwright.runs.job import Job, Start
from netwright.training.adapt import with_new_classifier
from netwright.training.batches import Images, to_unit
from netwright.training.checkpoint import holds_tensors, load_tensors, save_tensors
from netwright.training.fit import fit

FROM_OFA, FROM_PARENT, FROM_SCRATCH = "ofa", "parent", "none"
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
    epochs: int

    @cached_property
    def subnets(self) -> Subnets:
        data, plan = self.job.dataset, self.job.plan
        bias = plan.details["start"] == FROM_PARENT
        return Subnets(len(data.classes), plan.details["width"], tuple(plan.resolutions), bias, data.channels)

    @cached_property
    def calibration(self) -> Images:
        count = self.job.plan.details.get("calibration_images", CALIBRATION_IMAGES)
        return self.job.train.sample(count, self.job.seed("calibration"))

    @cached_property
    def model(self) -> Supernet:
        """On the CPU, and always read from its file, as a resumed run reads it."""
        run = self.job.run
        path, checkpoint = run.network_file(SUPERNET_FILE), run.network_file("supernet.checkpoint")
        if not holds_tensors(path):
            run.put({"supernet": None})
        if run.get("supernet") is None and (earlier := comparable_run(self.job)):
            self._copy(earlier, path)
        run.once("supernet", lambda: self._train(path, checkpoint))
        checkpoint.unlink(missing_ok=True)
        supernet = untrained(self.subnets, 0)
        supernet.load_state_dict(load_tensors(path)[0])
        return supernet

    def inherited(self, architecture: MobileArchitecture) -> MobileNet:
        model = self.model.extract(architecture)
        channels_last(model, self.job.device)
        return calibrated(model, self.calibration)

    def start(self, architecture: MobileArchitecture) -> Start:
        """`architecture` with inherited weights, and with the parent as its teacher if there is one."""
        job, model = self.job, self.inherited(architecture)
        if not self.epochs:  # then the classifier has only ever seen the largest subnet's features
            model = self._probed(model)
        if self._parent:
            return self._parent.teach(model)
        return Start(model, job.fine_tuning(job.plan.epochs, LARGE.learning_rate))

    @cached_property
    def _parent(self) -> AdaptedParent | None:
        if self.job.plan.details["start"] != FROM_PARENT:
            return None
        return AdaptedParent(self.job, self.job.settings.weights or LARGE.name)

    def _probed(self, model: MobileNet) -> MobileNet:
        job, resolution = self.job, model.architecture.resolution
        return with_new_classifier(model, self.subnets.classes, resolution, job.train, job.seed("probe"))

    def _copy(self, earlier: Run, path: Path) -> None:
        """A supernet that was trained as this one would be."""
        recipe = (earlier.get("supernet") or {}).get("recipe")
        if recipe == self._recipe and holds_tensors(earlier.network_file(SUPERNET_FILE)):
            write_bytes(path, earlier.network_file(SUPERNET_FILE).read_bytes())
            self.job.run.put({name: earlier.get(name) for name in ("supernet", "views")})

    @property
    def _recipe(self) -> dict[str, Any]:
        return {"epochs": self.epochs, "resolutions": self.job.plan.resolutions}

    def _initial(self) -> Supernet:
        job, resolution = self.job, max(self.subnets.resolutions)
        if job.plan.details["start"] == FROM_OFA:
            supernet = load_ofa(str(job.settings.weights))
            largest = supernet.extract(replace(supernet.largest.architecture, resolution=resolution))
            channels_last(largest, job.device)
            supernet.largest = self._probed(calibrated(largest, self.calibration))
            return supernet
        supernet = untrained(self.subnets, job.seed("supernet"))
        if self._parent:
            # The parent's channels are in order of importance, so narrow subnets keep the best ones.
            pixels = next(self.calibration.centred(resolution, STATISTICS_PIXELS // resolution**2 + 2))
            embed(unfolded(self._parent.model, to_unit(pixels)), supernet)
        return supernet

    def _train(self, path: Path, checkpoint: Path) -> dict[str, Any]:
        job, supernet, resolution = self.job, self._initial(), max(self.subnets.resolutions)
        curve = fit(
            supernet,
            job.train,
            job.fine_tuning(self.epochs, LARGE.learning_rate, tested=bool(self._parent)),
            resolution=resolution,
            seed=job.seed("sandwich"),
            label="Training the supernet",
            objective=Sandwich(self.subnets),
            checkpoint=checkpoint,
            team=job.team,
        )
        if not self._parent:
            job.test_views(calibrated(supernet.largest, self.calibration), resolution)
        save_tensors(path, supernet.state_dict(), {})
        return {"recipe": self._recipe, "curve": [asdict(each) for each in curve]}
