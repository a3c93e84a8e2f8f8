"""`--reuse`: start from the parent and the evaluations of another run on the same data."""

from typing import Any

from netwright.architectures.parents import PARENTS, Parent
from netwright.carving.space import CarvedSpace
from netwright.errors import NetwrightError
from netwright.runs import state
from netwright.runs.folder import PARENT_FILE, Run
from netwright.runs.job import Job
from netwright.runs.settings import Settings, flag
from netwright.studies.store import read_trials
from netwright.training.checkpoint import holds_tensors


def require_reusable(settings: Settings) -> None:
    if settings.reuse is None:
        return
    earlier = Run.existing(settings.reuse)
    if earlier.get(state.PARENT) is None or earlier.get(state.SCORE_NAME) is None:
        raise NetwrightError(
            f"{earlier.folder} has no adapted parent: give --reuse a run that has begun its search."
        )
    for name in ("seed", "weights", "mirror", "turn"):
        if (stored := earlier[state.SETTINGS].get(name)) != settings.identity()[name]:
            raise NetwrightError(
                f"{earlier.folder} has {flag(name)} {stored}: use the same, or leave --reuse out."
            )


def comparable_run(job: Job) -> Run | None:
    """The run to reuse, if it split, framed and weighed the images as this one does."""
    if job.settings.reuse is None or job.plan.continues:
        return None
    earlier = Run.existing(job.settings.reuse)
    same_splits = (earlier.get(state.DIVISION) or {}).get("splits") == job.dataset.division.splits.tolist()
    plan, names = earlier[state.PLAN], ("crop_fraction", "levels", "balanced")
    return earlier if same_splits and all(plan.get(n) == getattr(job.plan, n) for n in names) else None


def with_suitable_parent(job: Job, parent: Parent, resolution: int) -> Run | None:
    """The run to reuse, if it adapted this parent at no much lower resolution."""
    if not ((earlier := comparable_run(job)) and holds_tensors(earlier.network_file(PARENT_FILE))):
        return None
    adapted = earlier[state.PARENT]
    suits = adapted["name"] == parent.name and adapted["architecture"]["resolution"] >= 0.65 * resolution
    return earlier if suits else None


def earlier_trials(job: Job, space: CarvedSpace) -> list[Any]:
    """Copied into the run at its start, so that it does not depend on what becomes of the other."""

    def read() -> list[Any]:
        earlier = with_suitable_parent(job, PARENTS[job.plan.details["parent"]], job.plan.parent_resolution)
        return [
            (dict(trial), trial.score, trial.info)
            for trial in (read_trials(earlier.database) if earlier else ())
            if trial.score is not None
            and trial.keys() == space.genes.keys()
            and trial["resolution"] in space.resolutions
        ]

    return job.run.once(state.REUSED_TRIALS, read)
