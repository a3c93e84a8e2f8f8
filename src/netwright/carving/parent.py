"""The pretrained parent, fine-tuned on the user's images: what candidates are carved from and taught by."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from netwright.architectures.documents import from_document, to_document
from netwright.architectures.mobile import MobileArchitecture
from netwright.carving.carver import Carver
from netwright.carving.ordering import ordered
from netwright.carving.reuse import with_suitable_parent
from netwright.carving.score import logits
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError
from netwright.files import write_bytes
from netwright.networks.mobile import MobileNet, channels_last, folded
from netwright.networks.unfold import unfolded
from netwright.networks.weights import identify, load_pretrained
from netwright.progress import say
from netwright.runs.folder import PARENT_FILE, Run
from netwright.runs.job import Job, Start, split_images, trained_rows
from netwright.training.adapt import freeze_early_stages, with_new_classifier
from netwright.training.batches import Images, to_unit
from netwright.training.checkpoint import holds_tensors, load_tensors, save_tensors
from netwright.training.distil import Distillation, Teacher
from netwright.training.fit import fit

CALIBRATION_IMAGES, CALIBRATION_PER_CLASS, MOST_CALIBRATION = 512, 8, 2048
STATISTICS_PIXELS = 3_000_000  # of the images behind the channel order and new batch norms
STUDENT_RATE = 1.5e-3
MOST_PARENT_RATE = 1e-3


def require_colour(data: Survey) -> None:
    if data.channels != 3:
        raise NetwrightError(
            f"No pretrained network takes images of {data.channels} channels: use --method renas."
        )


@dataclass(frozen=True)
class AdaptedParent:
    job: Job
    source: str  # of the pretrained weights

    @property
    def resolution(self) -> int:
        return max(self.job.plan.parent_resolution, *self.job.plan.resolutions)

    @cached_property
    def calibration(self) -> Images:
        count = max(CALIBRATION_IMAGES, CALIBRATION_PER_CLASS * len(self.job.dataset.classes))
        return self.job.train.sample(min(count, MOST_CALIBRATION), self.job.seed("calibration"))

    @cached_property
    def model(self) -> MobileNet:
        """Folded, and with its channels in order. Always read from its file, as a resumed run reads it."""
        job = self.job
        path, checkpoint = job.run.network_file(PARENT_FILE), job.run.network_file("parent.checkpoint")
        if not holds_tensors(path):
            job.run.put({"parent": None})
        if job.run.get("parent") is None and job.settings.reuse:
            if earlier := with_suitable_parent(job, identify(self.source), self.resolution):
                self._copy(earlier, path)
            else:
                say(f"This budget, split or framing needs another parent than that of {job.settings.reuse}.")
        architecture = from_document(
            job.run.once("parent", lambda: self._adapt(path, checkpoint))["architecture"]
        )
        assert isinstance(architecture, MobileArchitecture)
        checkpoint.unlink(missing_ok=True)
        model = folded(MobileNet(architecture))
        model.load_state_dict(load_tensors(path)[0])
        channels_last(model, job.device)
        return model

    def start(self, architecture: MobileArchitecture) -> Start:
        """`architecture` carved from the parent, and set to be trained with the parent as its teacher."""
        carver = Carver(self.model, self.calibration, logits(self.model, self.calibration))
        student = unfolded(carver.carve(architecture).model, self._some_images(architecture.resolution))
        return self.teach(student)

    def teach(self, student: MobileNet) -> Start:
        recipe = self.job.fine_tuning(self.job.plan.epochs, STUDENT_RATE)
        return Start(student, recipe, Distillation(self._teacher, student))

    @cached_property
    def _teacher(self) -> Teacher:
        job, data = self.job, self.job.dataset
        images = split_images(data, trained_rows(data, job.plan), job.plan, job.device)
        return Teacher(self.model, self.resolution, images, self.calibration)

    def _some_images(self, resolution: int) -> torch.Tensor:
        return to_unit(next(self.calibration.centred(resolution, STATISTICS_PIXELS // resolution**2 + 2)))

    def _copy(self, earlier: Run, path: Path) -> None:
        write_bytes(path, earlier.network_file(PARENT_FILE).read_bytes())
        self.job.run.put({name: earlier.get(name) for name in ("parent", "views")})

    def _adapt(self, path: Path, checkpoint: Path) -> dict[str, object]:
        job, (parent, source) = self.job, load_pretrained(self.source)
        classes = len(job.dataset.classes)
        model = with_new_classifier(source, classes, self.resolution, job.train, job.seed("probe"))
        freeze_early_stages(model)
        rate = min(MOST_PARENT_RATE, 2 * parent.learning_rate)  # a short run takes longer strides
        fit(
            model,
            job.train,
            job.fine_tuning(job.plan.parent_epochs, rate, tested=False),
            resolution=self.resolution,
            seed=job.seed("parent"),
            label="Adapting the parent",
            checkpoint=checkpoint,
            team=job.team,
        )
        job.test_views(model, self.resolution)
        middle = job.plan.resolutions[(len(job.plan.resolutions) - 1) // 2]
        save_tensors(path, ordered(model, self._some_images(middle)).state_dict(), {})
        return {"name": parent.name, "architecture": to_document(model.architecture)}
