"""The final training, which is the same for every method: train, calibrate, export and record a network."""

import math
import threading
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from netwright.architectures.documents import Architecture, digest, to_document
from netwright.export.onnx import export_onnx
from netwright.networks.build import Network
from netwright.runs.folder import BEFORE_LAST_PASS
from netwright.runs.job import Job
from netwright.runs.state import Fact, Trained
from netwright.runs.timing import latency
from netwright.runs.validation import validation_answers, validation_logits
from netwright.training.batches import to_unit
from netwright.training.calibration import fit_temperature, fold_temperature
from netwright.training.checkpoint import holds_tensors, load_network, save_tensors
from netwright.training.fit import Objective, accuracy, fit
from netwright.training.recipe import Recipe

# Of the last pass: how often a validation image is seen for each epoch, and its share of the learning rate.
LAST_PASS_SHARE, LAST_PASS_RATE = 2 / 3, 0.7
_EXPORTING = threading.Lock()  # torch's exporter keeps its state in globals


class Start(NamedTuple):
    """A network about to be trained."""

    model: Network
    recipe: Recipe
    objective: Objective | None = None


class Entrant(NamedTuple):
    """A network that is to fill one of the run's roles."""

    role: Fact[Trained]
    title: str
    architecture: Architecture
    start: Callable[[], Start]  # called only if the role is not yet filled with this architecture


def train_final(job: Job, entrant: Entrant) -> Trained:
    role, title, architecture, start = entrant
    name, run = f"{role}-{digest(architecture)}", job.run
    record = run.get(role)
    if not (record and record["name"] == name and holds_tensors(run.network_file(f"{name}.safetensors"))):
        record = _train(job, name, title, start())
        export_network(job, name)
        run.put({role: record})
    for checkpoint in run.network_file("").glob(f"{name}*.checkpoint"):
        checkpoint.unlink()
    return record


def _train(job: Job, name: str, title: str, start: Start) -> Trained:
    model, recipe, objective = start.model, start.recipe, start.objective or Objective()
    architecture, data, file = model.architecture, job.dataset, job.run.network_file
    curve = fit(
        model,
        job.train,
        recipe,
        resolution=architecture.resolution,
        seed=job.seed("final"),
        label=f"Training {title}",
        objective=objective,
        validation=job.validation,
        checkpoint=file(f"{name}.checkpoint"),
        team=job.team,
    )
    logits = validation_logits(model, data, job.plan.crop_fraction)
    images = job.validation.to(torch.device("cpu"))
    temperature = fit_temperature(
        logits, images.labels, torch.tensor(data.division.groups[data.validation]).long()
    )
    notes = {"classes": data.classes, "architecture": to_document(architecture)}
    if job.plan.last_pass:
        save_tensors(file(name + BEFORE_LAST_PASS), model.state_dict(), notes)
        last_pass(
            job, Start(model, recipe, objective), architecture.resolution, file(f"{name}-last.checkpoint")
        )
    fold_temperature(model.classifier, temperature)
    save_tensors(file(f"{name}.safetensors"), model.state_dict(), notes)
    return Trained(
        name=name,
        title=title,
        architecture=to_document(architecture),
        curve=[asdict(epoch) for epoch in curve],
        validation_accuracy=accuracy(logits, images),
        validation=validation_answers(logits / temperature, data),
        latency_ms=latency(job, architecture),
    )


def last_pass_share(job: Job) -> float:
    """Where validation images are many, the pass is held to half the work of the epochs."""
    return job.plan.last_pass * min(LAST_PASS_SHARE, len(job.train) / len(job.validation) / 4)


def last_pass(job: Job, start: Start, resolution: int, checkpoint: Path | None = None) -> None:
    """Train on the validation images several times over, and as many training images, lest those be lost."""
    data, generator, (model, recipe, objective) = job.dataset, np.random.default_rng(job.seed("last")), start
    new = data.validation.repeat(math.ceil(last_pass_share(job) * recipe.epochs))
    rows = np.concatenate([new, np.resize(generator.permutation(data.train), len(new))])
    if objective:
        objective.trusts_labels = True
    fit(
        model,
        job.train.with_rows(rows),
        replace(
            recipe, epochs=1, learning_rate=LAST_PASS_RATE * recipe.learning_rate, grows=False, frozen_from=0
        ),
        resolution=resolution,
        seed=job.seed("last"),
        label="Adding the validation images",
        objective=objective,
        checkpoint=checkpoint,
        team=job.team,
    )


def export_network(job: Job, name: str) -> None:
    """Write a trained network's ONNX file beside its weights."""
    model = load_network(job.run.network_file(f"{name}.safetensors"))
    with _EXPORTING:
        export_onnx(
            model,
            job.run.network_file(f"{name}.onnx"),
            size=model.architecture.resolution,
            channels=job.dataset.channels,
            classes=job.dataset.classes,
            samples=to_unit(next(job.train.centred(model.architecture.resolution, 3))),
            crop_fraction=job.plan.crop_fraction,
            levels=job.dataset.listing.levels,
        )
