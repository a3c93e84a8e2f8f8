"""`--reuse`: start from the parent and the evaluations of another run on the same data."""

from typing import Any

from netwright.errors import NetwrightError
from netwright.pipeline.job import Job
from netwright.pipeline.run import Run
from netwright.pipeline.settings import Settings, flag
from netwright.spaces.carved import CarvedSpace
from netwright.studies.store import read_trials


def require_reusable(settings: Settings, fingerprint: str) -> None:
    """Another split would put images that the parent was trained on among this run's test images."""
    if settings.reuse is None:
        return
    earlier = Run.existing(settings.reuse)
    if earlier.get("parent") is None or earlier.get("score_name") is None:
        raise NetwrightError(
            f"{earlier.folder} has no adapted parent: give --reuse a run that has begun its search."
        )
    if earlier.get("fingerprint") != fingerprint:
        raise NetwrightError(f"{earlier.folder} was run on other data: leave --reuse out.")
    for name in ("seed", "weights", "mirror"):
        if (stored := earlier.get("settings")[name]) != settings.identity()[name]:
            raise NetwrightError(
                f"{earlier.folder} has {flag(name)} {stored}: use the same, or leave --reuse out."
            )


def earlier_trials(job: Job, space: CarvedSpace) -> list[Any]:
    """Copied into the run at its start, so that it does not depend on what becomes of the other."""
    if job.settings.reuse is None:
        return []
    folder = job.settings.reuse
    return job.run.once(
        "reused_trials",
        lambda: [
            (dict(trial), trial.score, trial.info)
            for trial in read_trials(Run.existing(folder).database)
            if trial.score is not None and trial["resolution"] in space.resolutions
        ],
    )
