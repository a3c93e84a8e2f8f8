"""A run's images: grouped, split and framed once at its start, and read in the same way when it resumes."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from netwright.data.dataset import Dataset, Labelled, Survey, open_divided
from netwright.data.division import Division
from netwright.data.listing import VALIDATION
from netwright.data.summary import notices
from netwright.errors import NetwrightError
from netwright.pipeline import format1
from netwright.pipeline.preview import centre_is_clearly_better, pretrained_embedder
from netwright.progress import say
from netwright.runs import state
from netwright.runs.continuing import with_earlier_splits
from netwright.runs.folder import Run
from netwright.runs.job import planned_dataset, trained_rows
from netwright.runs.plan import Plan, centre_fraction, decoded_side
from netwright.runs.settings import Settings

MOST_KEPT = 0.95  # of the long side; a centre that is nearly the whole image is not worth a test


def open_afresh(data: Survey, plan: Plan, settings: Settings) -> tuple[Plan, Dataset]:
    """The method's plan, completed by the framing and the objective, and the images."""
    embedder = pretrained_embedder(data, settings.weights) if plan.pretrained else None
    divided, fraction = open_divided(data, seed=settings.seed, embedder=embedder), centre_fraction(data)
    is_centred, earlier = settings.crop == "centre", settings.reuse and Run.existing(settings.reuse)
    if earlier and (
        earlier[state.FINGERPRINT] != divided.fingerprint or earlier[state.PLAN].get("continues")
    ):
        plan, divided = replace(plan, continues=True), with_earlier_splits(divided, earlier)
        is_centred = is_centred or (settings.crop is None and bool(earlier[state.PLAN]["crop_fraction"]))
    elif settings.crop is None and embedder and fraction * data.native_side < MOST_KEPT * data.long_side:
        is_centred = centre_is_clearly_better(divided, embedder, fraction, settings.seed)
        if is_centred:
            say("The validation images clearly favour the centre of each image; --crop whole overrides that.")
    if is_centred:
        plan = replace(plan, crop_fraction=fraction, side=decoded_side(plan.side / fraction))
    levels = data.listing.levels
    plan = replace(
        plan,
        levels=list(levels) if levels else None,
        balanced=settings.objective != "accuracy",
        last_pass=VALIDATION not in divided.given,  # the user's own validation images are never trained on
    )
    return plan, planned_dataset(data, plan, lambda usable: divided.division)


def reopen(data: Survey, run: Run) -> tuple[Plan, Dataset]:
    def division(usable: Labelled) -> Division:
        _require_same_data(run, usable)
        if run.get(state.FORMAT_VERSION) == 1:
            return format1.drawn_division(usable, run[state.SETTINGS]["seed"])
        return Division.from_document(run[state.DIVISION])

    plan = Plan(**run[state.PLAN])
    return plan, planned_dataset(data, plan, division)


def division_facts(data: Dataset, plan: Plan, reuse: Path | None = None) -> dict[state.Fact[Any], Any]:
    """The splits are stored, because features differ in their last digits from one machine to the next."""
    earlier = Run(reuse)[state.TRAINED_ON] if reuse and plan.continues else []
    held_out = {"validation": data.validation, "test": data.test}
    return {
        state.HELD_OUT: {name: np.unique(data.digests[rows]).tolist() for name, rows in held_out.items()},
        state.FINGERPRINT: data.fingerprint,
        state.KNOWN_GROUPS: _groups_digest(data),
        state.DIVISION: data.division.document(),
        state.TRAINED_ON: sorted({*earlier, *data.digests[trained_rows(data, plan)].ravel().tolist()}),
    }


def about_data(data: Dataset, name: str) -> dict[str, Any]:
    summary = data.summary()
    said = notices(summary)
    if conflicts := summary["conflicts"]:
        said.append(
            f"{len(conflicts):,} sets of identical images differ in label; netwright check lists them."
        )
    splits = {"Training": data.train, "Validation": data.validation, "Test": data.test}
    return {
        "name": Path(name).name or name,
        "classes": data.classes,
        "splits": {split: len(rows) for split, rows in splits.items()},
        "skipped": data.skipped,
        "notices": said,
    }


def _groups_digest(data: Labelled) -> str:
    """Of which images the user put together, whatever the groups are called."""
    _, first, which = np.unique(data.known_groups, return_index=True, return_inverse=True)
    return hashlib.sha256(np.where(data.known_groups < 0, -1, first[which]).tobytes()).hexdigest()


def _require_same_data(run: Run, data: Labelled) -> None:
    if run.get(state.FINGERPRINT) == data.fingerprint and run.get(state.KNOWN_GROUPS) in (
        None,
        _groups_digest(data),
    ):
        return
    stored, change = run[state.DATA], "some images, labels, groups or splits differ"
    if differing := sorted(set(stored["classes"]) ^ set(data.classes)):
        change = f"the class {differing[0]!r} is in only one of them"
    elif (before := sum(stored["splits"].values())) != len(data.labels):
        change = f"it had {before:,} images and there are now {len(data.labels):,}"
    raise NetwrightError(
        f"{run.folder} holds a run on other data ({change}): restore the data, or give another --out."
    )
