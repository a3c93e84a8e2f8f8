"""A run's `Job` outside of `netwright search`, for benchmarks that do only some of its stages."""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from netwright.architectures.limits import Limits
from netwright.carving import method as carving
from netwright.data.dataset import survey
from netwright.metrics import Answers, Interval
from netwright.pipeline.intake import about_data, division_facts, open_afresh, reopen
from netwright.runs.folder import NETWORKS, Run
from netwright.runs.job import Job
from netwright.runs.settings import Settings
from netwright.training.hardware import choose_device, keep_freed_memory


def open_job(folder: Path, data: str, settings: Settings, **changes) -> Job:
    """With the plan in `folder`, or else with the default method's plan and `changes` to it."""
    keep_freed_memory()
    (folder / NETWORKS).mkdir(parents=True, exist_ok=True)
    run, limits, device, found = Run(folder), Limits(settings.limits), choose_device("auto"), survey(data)
    if run.begun():
        plan, dataset = reopen(found, run)
    else:
        planned = replace(carving.plan(settings, found, limits, device.type == "cuda"), **changes)
        plan, dataset = open_afresh(found, planned, settings)
        run.put({"plan": asdict(plan), "data": about_data(dataset, data), **division_facts(dataset, plan)})
    return Job(run, settings, plan, limits, dataset, device)


def paired_gain(first: np.ndarray, second: np.ndarray) -> Interval:
    """The difference in accuracy, from which images each network got right. They count as independent."""
    ours, theirs = (Answers(np.ones(len(each), int), each, np.arange(len(each))) for each in (first, second))
    return ours.lead_over(theirs, balanced=False)
