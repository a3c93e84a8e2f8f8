"""What every stage of a run works with, and the one way in which a network is trained and exported."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import torch
from torch import nn

from netwright.data.dataset import Dataset, Survey
from netwright.export.graph import timing_graph
from netwright.export.latency import measure_latency
from netwright.export.onnx import export_onnx
from netwright.export.runtime import Classifier
from netwright.networks.mobile import MobileNet
from netwright.pipeline.limits import Limits
from netwright.pipeline.plan import BATCH_SIZE, TINY_SIDE, Plan, batch_size
from netwright.pipeline.run import Run
from netwright.pipeline.settings import Settings
from netwright.seeds import derive_seed
from netwright.spaces.architectures import Architecture, digest, to_document
from netwright.spaces.mobile import MobileArchitecture
from netwright.training.batches import Augmentation, Images, to_unit
from netwright.training.checkpoint import save_tensors
from netwright.training.fit import Objective, fit
from netwright.training.hardware import bfloat16_agrees, has_bfloat16
from netwright.training.mirror import mirroring_is_harmless
from netwright.training.recipe import Recipe
from netwright.training.team import ALONE, Team


class Start(NamedTuple):
    """A network about to be trained."""

    model: nn.Module
    recipe: Recipe
    objective: Objective | None = None


@dataclass(frozen=True)
class Job:
    run: Run
    settings: Settings
    plan: Plan
    limits: Limits
    dataset: Dataset
    device: torch.device
    team: Team = ALONE

    @cached_property
    def train(self) -> Images:
        data = self.dataset
        return Images(data.pixels, data.labels, data.train, self.device, self.plan.crop_fraction)

    @cached_property
    def validation(self) -> Images:
        data = self.dataset
        return Images(data.pixels, data.labels, data.validation, self.device, self.plan.crop_fraction)

    def seed(self, *step: int | str) -> int:
        return derive_seed(self.settings.seed, *step)

    def augmentation(self, *, tested: bool = True) -> Augmentation:
        """Images are mirrored if the user says so, or once `test_mirroring` has allowed it."""
        mirror = self.settings.mirror
        if mirror is None:
            mirror = tested and self.run.get("mirror", False)
        if self.dataset.native_side <= TINY_SIDE:
            return Augmentation(smallest_area=0.75, stretch=0.15, overhang=0.06, mirror=mirror)
        return Augmentation(mirror=mirror)

    def fine_tuning(
        self, epochs: int, learning_rate: float, *, tested: bool = True, grows: bool = True
    ) -> Recipe:
        """`learning_rate` is for the smallest batch, and grows with the root of a larger one."""
        size = batch_size(len(self.train), self.device.type == "cuda")
        rate = learning_rate * math.sqrt(size / BATCH_SIZE)
        return Recipe(
            epochs, rate, batch_size=size, grows=grows, augmentation=self.augmentation(tested=tested)
        )

    def test_mirroring(self, model: nn.Module, resolution: int) -> None:
        """With a network that was trained on `augmentation(tested=False)`."""
        if self.settings.mirror is None and self.dataset.mirror_safe:
            self.run.once("mirror", lambda: mirroring_is_harmless(model, self.validation, resolution))

    def scoring_type(self, trained: Callable[[], MobileNet], images: Images) -> torch.dtype:
        """bf16 if the device has it and a folded, trained network answers nearly the same in it."""
        rounds = has_bfloat16(self.device) and self.run.once(
            "bfloat16", lambda: bfloat16_agrees(trained(), images)
        )
        return torch.bfloat16 if rounds else torch.float32

    def latency(self, architecture: Architecture) -> float | None:
        """Milliseconds under a latency limit: timed here, or predicted if the profile is another device's."""
        profile = self.limits.profile
        if profile is None or not isinstance(architecture, MobileArchitecture):
            return None
        if self.settings.latency_profile:
            return profile.predict(architecture)
        name = f"latency/{digest(architecture)}"
        return self.run.once(name, lambda: measure_latency(timing_graph(architecture), profile.threads))

    def is_fast_enough(self, architecture: Architecture) -> bool:
        return (self.latency(architecture) or 0) <= (self.limits.latency or 0)

    def trained(self, role: str, title: str, architecture: Architecture, start: Callable[[], Start]) -> None:
        """Train, export and validate a network unless that is done, and record it as the run's `role`."""
        name, run = f"{role}-{digest(architecture)}", self.run
        checkpoint, exported = run.network_file(f"{name}.checkpoint"), run.network_file(f"{name}.onnx")
        if run.get(role, {}).get("name") != name:
            model, recipe, objective = start()
            resolution, data = architecture.resolution, self.dataset
            curve = fit(
                model,
                self.train,
                recipe,
                resolution=resolution,
                seed=self.seed("final"),
                label=f"Training {title}",
                objective=objective,
                validation=self.validation,
                checkpoint=checkpoint,
                team=self.team,
            )
            save_tensors(
                run.network_file(f"{name}.safetensors"),
                model.state_dict(),
                {"classes": data.classes, "architecture": to_document(architecture)},
            )
            export_onnx(
                model,
                exported,
                size=resolution,
                channels=data.channels,
                classes=data.classes,
                crop_fraction=self.plan.crop_fraction,
                samples=to_unit(next(self.train.centred(resolution, 3))),
            )
            answers = Classifier(exported).classify_dataset(data, data.validation).classes
            record = {
                "name": name,
                "title": title,
                "architecture": to_document(architecture),
                "curve": [asdict(epoch) for epoch in curve],
                "validation_accuracy": float((answers == data.labels[data.validation]).mean()),
                "latency_ms": self.latency(architecture),
            }
            run.put({role: record})
        checkpoint.unlink(missing_ok=True)


class Method(Protocol):
    """A way from data to the network in the role "searched", and perhaps to "stock" and "control"."""

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        """Raises for whatever would stop the run later, before anything is written."""

    def run(self, job: Job) -> None: ...
