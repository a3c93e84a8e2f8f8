"""A run's `Job` outside of `netwright search`, for benchmarks that do only some of its stages."""

from dataclasses import asdict, replace
from pathlib import Path

from netwright.data.dataset import open_dataset, survey
from netwright.pipeline.carving import Carving
from netwright.pipeline.job import Job
from netwright.pipeline.limits import Limits
from netwright.pipeline.plan import Plan
from netwright.pipeline.run import Run
from netwright.pipeline.settings import Settings
from netwright.training.hardware import choose_device, keep_freed_memory


def open_job(folder: Path, data: str, settings: Settings, **changes) -> Job:
    """With the plan in `folder`, or else with the default method's plan and `changes` to it."""
    keep_freed_memory()
    folder.mkdir(parents=True, exist_ok=True)
    run, limits, device = Run(folder), Limits(settings.max_madds), choose_device("auto")

    def planned() -> dict:
        return asdict(replace(Carving(settings).plan(survey(data), limits, device.type == "cuda"), **changes))

    plan = Plan(**run.once("plan", planned))
    return Job(
        run, settings, plan, limits, open_dataset(data, seed=settings.seed, max_side=plan.side), device
    )
