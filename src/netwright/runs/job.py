"""What every stage of a run works with, and the one way in which a network is trained and exported."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import nn

from netwright.architectures.documents import Architecture, digest, to_document
from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.data.dataset import Dataset, Labelled, Survey, open_dataset
from netwright.data.division import Division
from netwright.data.mirroring import names_allow_mirroring, names_allow_turning
from netwright.export.graph import timing_graph
from netwright.export.latency import measure_latency
from netwright.export.onnx import export_onnx
from netwright.networks.build import Network
from netwright.networks.mobile import MobileNet
from netwright.runs.folder import Run
from netwright.runs.plan import BATCH_SIZE, TINY_SIDE, Plan, batch_size
from netwright.runs.settings import Settings
from netwright.runs.validation import validation_answers, validation_logits
from netwright.seeds import derive_seed
from netwright.training.batches import Augmentation, Images, to_unit
from netwright.training.calibration import fit_temperature, fold_temperature
from netwright.training.checkpoint import holds_tensors, load_network, save_tensors
from netwright.training.fit import Objective, accuracy, fit
from netwright.training.hardware import bfloat16_agrees, has_bfloat16
from netwright.training.recipe import Recipe
from netwright.training.symmetry import harmless_views
from netwright.training.team import ALONE, Team

CPU = torch.device("cpu")
# Of the last pass: how often a validation image is seen for each epoch, and its share of the learning rate.
LAST_PASS_SHARE, LAST_PASS_RATE = 2 / 3, 0.7


class Start(NamedTuple):
    """A network about to be trained."""

    model: Network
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
        return split_images(self.dataset, self.dataset.train, self.plan, self.device)

    @cached_property
    def validation(self) -> Images:
        return split_images(self.dataset, self.dataset.validation, self.plan, self.device)

    def seed(self, *step: int | str) -> int:
        return derive_seed(self.settings.seed, *step)

    def augmentation(self, *, tested: bool = True) -> Augmentation:
        """Images are mirrored, flipped and turned if the user says so, or once `test_views` allows it."""
        views: dict[str, Any] = self.settings.views(self.run.get("views", []) if tested else [])
        if self.dataset.native_side <= TINY_SIDE:
            return Augmentation(smallest_area=0.85, largest_area=1.1, stretch=0.15, overhang=0.04, **views)
        if self.plan.crop_fraction:
            return Augmentation(**views)
        # Evidence may lie anywhere, so the scale varies by showing the image smaller, and not by cutting it.
        return Augmentation(smallest_area=0.85, largest_area=1.6, stretch=0.3, **views)

    def fine_tuning(
        self, epochs: int, learning_rate: float, *, tested: bool = True, grows: bool = True
    ) -> Recipe:
        """`learning_rate` is for the smallest batch, and grows with the root of a larger one."""
        size = batch_size(len(self.train), self.device.type == "cuda")
        rate = learning_rate * math.sqrt(size / BATCH_SIZE)
        return Recipe(
            epochs, rate, batch_size=size, grows=grows, augmentation=self.augmentation(tested=tested)
        )

    def test_views(self, model: nn.Module, resolution: int) -> None:
        """With a network that was trained on `augmentation(tested=False)`."""
        classes, settings = self.dataset.classes, self.settings
        names = ["mirror"] * names_allow_mirroring(classes) + ["flip", "turn"] * names_allow_turning(classes)
        names = [name for name in names if settings.views([name]) != settings.views([])]  # left to the test
        self.run.once("views", lambda: names and harmless_views(model, self.validation, resolution, names))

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
        """Train, calibrate and export a network unless that is done, and record it as the run's `role`."""
        name, run, data = f"{role}-{digest(architecture)}", self.run, self.dataset
        weights = run.network_file(f"{name}.safetensors")
        checkpoints = [run.network_file(f"{name}{stage}.checkpoint") for stage in ("", "-last")]
        if (run.get(role) or {}).get("name") != name or not holds_tensors(weights):
            model, recipe, objective = start()
            objective = objective or Objective()
            train = partial(
                fit, model, resolution=architecture.resolution, objective=objective, team=self.team
            )
            curve = train(
                self.train,
                recipe,
                seed=self.seed("final"),
                label=f"Training {title}",
                validation=self.validation,
                checkpoint=checkpoints[0],
            )
            logits, images = validation_logits(model, data, self.plan.crop_fraction), self.validation.to(CPU)
            temperature = fit_temperature(logits, images.labels)
            if self.plan.last_pass:
                objective.trusts_labels = True
                train(
                    self._with_validation(recipe.epochs),
                    replace(
                        recipe, epochs=1, learning_rate=LAST_PASS_RATE * recipe.learning_rate, grows=False
                    ),
                    seed=self.seed("last"),
                    label="Adding the validation images",
                    checkpoint=checkpoints[1],
                )
            fold_temperature(model.classifier, temperature)
            notes = {"classes": data.classes, "architecture": to_document(architecture)}
            save_tensors(weights, model.state_dict(), notes)
            self.export(name)
            record = {
                "name": name,
                "title": title,
                "architecture": to_document(architecture),
                "curve": [asdict(epoch) for epoch in curve],
                # As in the curve, this is the mean recall if that is the objective.
                "validation_accuracy": accuracy(logits, images),
                "validation": validation_answers(logits / temperature, data),
                "latency_ms": self.latency(architecture),
            }
            run.put({role: record})
        for checkpoint in checkpoints:
            checkpoint.unlink(missing_ok=True)

    def _with_validation(self, epochs: int) -> Images:
        """The validation images several times over, and as many training images, lest those be forgotten."""
        data, generator = self.dataset, np.random.default_rng(self.seed("last"))
        # Where validation images are many, the pass is held to half the work of the epochs.
        share = min(LAST_PASS_SHARE, len(data.train) / len(data.validation) / 4)
        new = data.validation.repeat(math.ceil(share * epochs))
        rows = np.concatenate([new, np.resize(generator.permutation(data.train), len(new))])
        return split_images(data, rows, self.plan, self.device)

    def export(self, name: str) -> None:
        """Write a trained network's ONNX file beside its weights."""
        model = load_network(self.run.network_file(f"{name}.safetensors"))
        export_onnx(
            model,
            self.run.network_file(f"{name}.onnx"),
            size=model.architecture.resolution,
            channels=self.dataset.channels,
            classes=self.dataset.classes,
            samples=to_unit(next(self.train.centred(model.architecture.resolution, 3))),
            crop_fraction=self.plan.crop_fraction,
            levels=self.dataset.listing.levels,
        )


def planned_dataset(data: Survey, plan: Plan, division: Callable[[Labelled], Division]) -> Dataset:
    levelled = data.with_levels((plan.levels[0], plan.levels[1]) if plan.levels else None)
    return open_dataset(levelled, max_side=plan.side, centred=bool(plan.crop_fraction), division=division)


def trained_rows(data: Dataset, plan: Plan) -> np.ndarray:
    return np.union1d(data.train, data.validation) if plan.last_pass else data.train


def split_images(data: Dataset, rows: np.ndarray, plan: Plan, device: torch.device) -> Images:
    return Images(data.pixels, data.labels, rows, device, plan.crop_fraction or 1, plan.balanced)


class Method(Protocol):
    """A way from data to the network in the role "searched", and perhaps to "stock" and "control"."""

    def plan(self, data: Survey, limits: Limits, gpu: bool) -> Plan:
        """Raises for whatever would stop the run later, before anything is written."""

    def run(self, job: Job) -> None: ...
