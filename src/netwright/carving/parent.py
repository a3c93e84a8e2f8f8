"""The pretrained parent, fine-tuned on the user's images: what candidates are carved from and taught by."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from statistics import median_low

import torch

from netwright.architectures.documents import from_document, to_document
from netwright.architectures.mobile import MobileArchitecture
from netwright.carving.carver import Carver
from netwright.carving.ordering import ordered
from netwright.carving.reuse import with_suitable_parent
from netwright.carving.score import logits
from netwright.carving.teacher import adapt_teacher
from netwright.files import write_bytes
from netwright.networks.mobile import MobileNet, channels_last, folded
from netwright.networks.unfold import unfolded
from netwright.networks.weights import identify, load_pretrained
from netwright.progress import say
from netwright.runs import state
from netwright.runs.continuing import EARLIER, EPOCH_SHARE, earlier_network, shortened
from netwright.runs.final import Start
from netwright.runs.folder import PARENT_FILE
from netwright.runs.job import Job, split_images, trained_rows
from netwright.runs.recipes import UNTESTED, Views, adapting, recovering, tested_views
from netwright.training.adapt import some_images, with_new_classifier
from netwright.training.batches import Images
from netwright.training.checkpoint import holds_tensors, load_tensors, save_tensors
from netwright.training.distil import Distillation
from netwright.training.fit import fit
from netwright.training.fixed import FixedLayers
from netwright.training.teachers import Lessons, Teacher, ensemble, prepare_lessons

CALIBRATION_IMAGES, CALIBRATION_PER_CLASS, MOST_CALIBRATION = 512, 8, 2048


@dataclass(frozen=True)
class AdaptedParent:
    job: Job
    model: MobileNet  # folded, and with its channels in order of importance
    resolution: int  # at which it teaches
    calibration: Images  # on which layers are refitted after a cut
    views: Views
    larger: Teacher | None = None  # which teaches beside it

    def start(self, architecture: MobileArchitecture) -> Start:
        """`architecture` carved from the parent, and set to be trained with the parent as its teacher."""
        if trained := earlier_network(self.job, state.SEARCHED, architecture):
            return shortened(self.job, self.teach(trained))
        carver = Carver(self.model, self.calibration, logits(self.model, self.calibration))
        images = some_images(self.calibration, architecture.resolution)
        return self.teach(unfolded(carver.carve(architecture).model, images))

    def teach(self, student: MobileNet) -> Start:
        return Start(student, recovering(self.job, self.views), Distillation(self._lessons, student))

    @cached_property
    def _lessons(self) -> Lessons:
        job, data = self.job, self.job.dataset
        images = split_images(data, trained_rows(data, job.plan), job.plan, job.device)
        teacher = Teacher(FixedLayers(self.model).answer, self.resolution)
        if self.larger:
            teacher = ensemble([teacher, self.larger], self.calibration)
        return prepare_lessons(teacher, images, self.calibration, remembers=not job.for_gpu)


def adapt_parent(job: Job, source: str) -> AdaptedParent:
    """Fine-tune the pretrained weights of `source`, unless this run or the one that it reuses has."""
    run, resolution = job.run, max(job.plan.parent_resolution, *job.plan.resolutions)
    path, checkpoint = run.network_file(PARENT_FILE), run.network_file("adapting.checkpoint")
    count = max(CALIBRATION_IMAGES, CALIBRATION_PER_CLASS * len(job.dataset.classes))
    calibration = job.train.sample(min(count, MOST_CALIBRATION), job.seed("calibration"))
    if not holds_tensors(path):
        run.put({state.PARENT: None})
    if run.get(state.PARENT) is None and job.settings.reuse and not job.plan.continues:
        if earlier := with_suitable_parent(job, identify(source), resolution):
            write_bytes(path, earlier.network_file(PARENT_FILE).read_bytes())
            run.put({state.PARENT: earlier[state.PARENT], state.VIEWS: earlier.get(state.VIEWS)})
        else:
            say(f"This budget, split or framing needs another parent than that of {job.settings.reuse}.")
    record = run.once(state.PARENT, partial(_fine_tune, job, source, resolution, calibration, checkpoint))
    checkpoint.unlink(missing_ok=True)
    architecture = from_document(record["architecture"])
    assert isinstance(architecture, MobileArchitecture)
    model = folded(MobileNet(architecture))
    model.load_state_dict(load_tensors(path)[0])  # always from its file, as a resumed run reads it
    channels_last(model, job.device)
    views, larger = run.get(state.VIEWS) or (), job.plan.details.get("teacher")
    return AdaptedParent(
        job, model, resolution, calibration, views, larger and adapt_teacher(job, views, **larger)
    )


def _shapes(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: each.shape for name, each in tensors.items()}


def _fine_tune(job: Job, source: str, resolution: int, calibration: Images, checkpoint: Path) -> state.Parent:
    (parent, pretrained), epochs = load_pretrained(source), job.plan.parent_epochs
    if holds_tensors(path := job.run.network_file(EARLIER + PARENT_FILE)):
        tensors = load_tensors(path)[0]
        earlier = folded(MobileNet(replace(parent.architecture, classes=len(tensors["classifier.bias"]))))
        if _shapes(earlier.state_dict()) == _shapes(tensors):  # another budget may need another parent
            earlier.load_state_dict(tensors)
            pretrained, epochs = (
                unfolded(earlier, some_images(calibration, resolution)),
                math.ceil(EPOCH_SHARE * epochs),
            )
    model = with_new_classifier(
        pretrained, len(job.dataset.classes), resolution, job.train, job.seed("probe")
    )
    fit(
        model,
        job.train,
        adapting(job, parent, epochs, UNTESTED),
        resolution=resolution,
        seed=job.seed("parent"),
        label="Adapting the parent",
        checkpoint=checkpoint,
        team=job.team,
    )
    tested_views(job, folded(model), resolution)
    in_order = ordered(model, some_images(calibration, median_low(job.plan.resolutions)))
    save_tensors(job.run.network_file(PARENT_FILE), in_order.state_dict(), {})
    return state.Parent(name=parent.name, architecture=to_document(model.architecture))
