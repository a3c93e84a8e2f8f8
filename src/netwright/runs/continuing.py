"""`--reuse` after images or classes were added: keep the earlier splits, and train on from its weights."""

import math
from dataclasses import replace

import numpy as np

from netwright.architectures.mobile import MobileArchitecture
from netwright.data.dataset import Divided
from netwright.data.listing import TEST, TRAIN, VALIDATION, some
from netwright.errors import NetwrightError
from netwright.files import write_bytes
from netwright.networks.mobile import MobileNet
from netwright.runs import state
from netwright.runs.final import Start
from netwright.runs.folder import BEFORE_LAST_PASS, PARENT_FILE, Run
from netwright.runs.job import Job
from netwright.studies.store import read_trials
from netwright.training.adapt import with_new_classifier
from netwright.training.checkpoint import holds_tensors, load_network

EPOCH_SHARE = 0.25  # of the usual epochs, for a network that has been trained before
KEPT_CANDIDATES = 8
EARLIER = "earlier-"  # begins the names of this run's copies of the other's files


def with_earlier_splits(data: Divided, earlier: Run) -> Divided:
    """No image moves on from training to validation or test, or from validation to test, nor its group."""
    if not (held_out := earlier.get(state.HELD_OUT)):
        raise NetwrightError(
            f"{earlier.folder} was run on other data, by a version that kept no list of its images: "
            "leave --reuse out."
        )
    division, unknown = data.division, TEST + 1
    before = np.full(len(data.labels), unknown)
    lists = {TEST: held_out["test"], TRAIN: earlier[state.TRAINED_ON], VALIDATION: held_out["validation"]}
    for split, digests in lists.items():
        before[np.isin(data.digests, np.array(digests, np.uint64)).sum(axis=1) > 0] = split
    is_given = data.given > TRAIN
    if len(seen := np.flatnonzero(is_given & (before < data.given))):
        raise NetwrightError(
            f"{earlier.folder} has learnt from images that are now held out, such as "
            f"{some([data.names[seen[0]]])}: leave --reuse out."
        )
    # Only splits that are drawn take images; those that the user gave stay as they are.
    before[np.isin(before, data.given[is_given]) & ~is_given] = unknown
    by_group = np.full(division.groups.max() + 1, unknown)
    np.minimum.at(by_group, division.groups, before)
    inherited = by_group[division.groups]
    splits = np.where(is_given | (inherited == unknown), division.splits, inherited)
    if not {VALIDATION, TEST} <= set(splits.tolist()):
        raise NetwrightError(
            f"{earlier.folder} has learnt from all that could be held out: leave --reuse out."
        )
    familiar = division.familiar[splits[division.familiar] != TRAIN]
    return replace(data, division=replace(division, splits=splits, familiar=familiar))


def earlier_candidates(job: Job) -> list[state.Document]:
    """The best of the run that this one continues. Its weights are copied, so that it may then be deleted."""

    def copy() -> list[state.Document]:
        assert job.settings.reuse is not None
        earlier = Run.existing(job.settings.reuse)
        ending = BEFORE_LAST_PASS if earlier[state.PLAN]["last_pass"] else ".safetensors"
        files = {
            f"{role}.safetensors": each["name"] + ending
            for role in state.ROLES
            if (each := earlier.get(role))
        }
        for name, theirs in {**files, PARENT_FILE: PARENT_FILE}.items():
            if holds_tensors(path := earlier.network_file(theirs)):
                write_bytes(job.run.network_file(EARLIER + name), path.read_bytes())
        scored = [
            trial
            for trial in read_trials(earlier.database)
            if trial.score is not None and (trial.cost or 0) <= 1
        ]
        return list(map(dict, sorted(scored, key=lambda trial: -(trial.score or 0))[:KEPT_CANDIDATES]))

    return job.run.once(state.CONTINUED, copy) if job.plan.continues else []


def earlier_weights(job: Job, role: str, architecture: MobileArchitecture) -> MobileNet | None:
    """The continued run's network in that role, if it has this shape apart from its classes."""
    if not holds_tensors(path := job.run.network_file(f"{EARLIER}{role}.safetensors")):
        return None
    model, classes = load_network(path), architecture.classes
    if not isinstance(model, MobileNet) or replace(model.architecture, classes=classes) != architecture:
        return None
    return model


def earlier_network(job: Job, role: str, architecture: MobileArchitecture) -> MobileNet | None:
    """The same, with a classifier for these classes."""
    model, seed = earlier_weights(job, role, architecture), job.seed("probe")
    return model and with_new_classifier(
        model, architecture.classes, architecture.resolution, job.train, seed
    )


def shortened(job: Job, start: Start) -> Start:
    """For a network that has been trained before."""
    epochs = job.settings.epochs or math.ceil(EPOCH_SHARE * start.recipe.epochs)
    return start._replace(recipe=replace(start.recipe, epochs=epochs, frozen_from=0, grows=False))
