"""The way through a run: check everything, open or resume the folder, run the method, publish."""

import os
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from netwright.data.dataset import Dataset, Survey, open_dataset
from netwright.errors import NetwrightError
from netwright.export.latency import THREADS, LatencyProfile, cpu_name, measure_profile
from netwright.export.session import MODEL_FILE
from netwright.networks.ofa import WIDTHS
from netwright.pipeline.carving import Carving
from netwright.pipeline.elastic import FROM_SCRATCH
from netwright.pipeline.following import Briefing
from netwright.pipeline.given import Given
from netwright.pipeline.job import Job, Method
from netwright.pipeline.limits import Limits
from netwright.pipeline.paper import Paper
from netwright.pipeline.plan import Plan
from netwright.pipeline.publish import publish
from netwright.pipeline.result import Result
from netwright.pipeline.reuse import require_reusable
from netwright.pipeline.run import REPORT_FILE, RESULT_FILE, WEIGHTS_FILE, Run
from netwright.pipeline.settings import Settings, require_same
from netwright.pipeline.wiring import Wiring
from netwright.progress import say
from netwright.spaces.architectures import ARCHITECTURE_FILE
from netwright.training.hardware import choose_device, keep_freed_memory
from netwright.training.team import join_team, own_device

OUTPUTS = (RESULT_FILE, MODEL_FILE, WEIGHTS_FILE, ARCHITECTURE_FILE, REPORT_FILE)


def _method(settings: Settings) -> Method:
    if settings.architecture is not None:
        return Given(settings, settings.architecture)
    if settings.method == "henas-paper":
        return Paper(settings)
    if settings.weights in (*WIDTHS, FROM_SCRATCH):
        raise NetwrightError(f"--weights {settings.weights} is for a supernet: add --method henas-paper.")
    return Wiring(settings) if settings.method == "renas" else Carving(settings)


def _profile(run: Run, settings: Settings) -> LatencyProfile | None:
    if stored := run.get("profile"):
        return LatencyProfile(**stored)
    if settings.latency_profile:
        return LatencyProfile.load(settings.latency_profile)
    return measure_profile() if settings.max_latency else None


def _about_data(dataset: Dataset, name: str) -> dict[str, Any]:
    notices = [
        f"{len(groups):,} {what}"
        for groups, what in (
            (
                dataset.duplicates,
                "sets of identical images were found, and no split made here separates one.",
            ),
            (dataset.conflicts, "of those sets carry more than one label; netwright check lists them."),
        )
        if groups
    ]
    splits = {"Training": dataset.train, "Validation": dataset.validation, "Test": dataset.test}
    return {
        "name": Path(name).name or name,
        "classes": dataset.classes,
        "splits": {split: len(rows) for split, rows in splits.items()},
        "skipped": dataset.skipped,
        "notices": notices,
    }


def _about_run(job: Job, name: str) -> dict[str, Any]:
    settings, profile = job.settings, job.limits.profile
    verb = ["search"] if settings.architecture is None else ["train", str(job.run.folder / ARCHITECTURE_FILE)]
    latency = profile.describe() if profile else f"{THREADS} thread of {cpu_name()}"
    return {
        "command": ["netwright", *verb, name, *settings.arguments()],
        "latency": latency + ", as its profile predicts" * bool(settings.latency_profile),
        "settings": {
            "Seed": str(settings.seed),
            "Epochs": str(job.plan.epochs),
            "Device": torch.cuda.get_device_name(job.device) if job.device.type == "cuda" else cpu_name(),
            "Versions": ", ".join(f"{each} {version(each)}" for each in ("netwright", "torch")),
        },
    }


def _require_same_data(run: Run, dataset: Dataset, about: dict[str, Any]) -> None:
    if run.get("fingerprint") == dataset.fingerprint:
        return
    stored, change = run.get("data"), "some images, labels or splits differ"
    if differing := sorted(set(stored["classes"]) ^ set(dataset.classes)):
        change = f"the class {differing[0]!r} is in only one of them"
    elif (before := sum(stored["splits"].values())) != (now := sum(about["splits"].values())):
        change = f"it had {before:,} images and there are now {now:,}"
    raise NetwrightError(
        f"{run.folder} holds a run on other data ({change}): restore the data, or give another --out."
    )


def _is_finished(run: Run, settings: Settings) -> bool:
    """Whether the outputs are there, and hold all that is asked for now."""
    outcome = run.get("outcome")
    if not (outcome and all((run.folder / name).exists() for name in OUTPUTS)):
        return False
    result = outcome["result"]
    extends = (settings.evaluations or 0) > result["evaluations"] and settings.evaluations != run.get("asked")
    return not (extends or any(getattr(settings, name) and not result[name] for name in ("control", "int8")))


def execute(source: object, data: Survey, run: Run, settings: Settings) -> Result:
    """Nothing is written to the run's folder until all that can be checked has been."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    device, method = own_device(choose_device(settings.device)), _method(settings)
    limits = Limits(settings.max_madds, settings.max_params, settings.max_latency, _profile(run, settings))
    resumed = run.begun()
    plan = Plan(**run.get("plan")) if resumed else method.plan(data, limits, device.type == "cuda")
    dataset = open_dataset(data, seed=settings.seed, max_side=plan.side)
    about = _about_data(dataset, name)
    if not resumed:
        require_reusable(settings, dataset.fingerprint)
    with run.locked():
        job = Job(run, settings, plan, limits, dataset, device, join_team(device))
        if not run.begun():
            facts = {"settings": settings.identity(), "fingerprint": dataset.fingerprint, "data": about}
            profile = limits.profile and asdict(limits.profile)
            run.put({**facts, "plan": asdict(plan), "profile": profile, "about": _about_run(job, name)})
        require_same(run.get("settings"), settings.identity(), run.folder)
        _require_same_data(run, dataset, about)
        if not _is_finished(run, settings):
            say(dataset.describe())
            if resumed:
                say(f"Resuming the run in {run.folder}.")
            _carry_out(job, method, name)
        result = Result(run.folder)
    job.team.send(dict(result))
    return result


def _carry_out(job: Job, method: Method, name: str) -> None:
    keep_freed_memory()
    job.team.send(Briefing(job.plan.side, job.plan.crop_fraction, job.dataset.fingerprint))
    with torch.random.fork_rng([job.device] if job.device.type == "cuda" else []), torch.enable_grad():
        try:
            method.run(job)
        except torch.OutOfMemoryError as error:
            raise NetwrightError(
                "The GPU ran out of memory even in small batches: free it, or add --device cpu, "
                "and repeat the command to resume."
            ) from error
        job.run.put({"about": _about_run(job, name), "asked": job.settings.evaluations, "outcome": None})
        publish(job)
