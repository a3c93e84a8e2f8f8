"""The way through a run: check everything, open or resume the folder, run the method, publish."""

import json
import os
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

import torch

from netwright.architectures.documents import ARCHITECTURE_FILE
from netwright.architectures.limits import Limits, Target
from netwright.carving.reuse import require_reusable
from netwright.data.dataset import Survey
from netwright.errors import NetwrightError, is_out_of_memory
from netwright.export.latency import LITERT, ONNXRUNTIME, THREADS, LatencyProfile, cpu_name, measure_profile
from netwright.pipeline import format1
from netwright.pipeline.assessment import assess
from netwright.pipeline.following import Briefing
from netwright.pipeline.intake import about_data, division_facts, open_afresh, reopen
from netwright.pipeline.methods import Stages, method_of
from netwright.pipeline.publish import INT8_FILES, outputs_are_sound, publish, restore_networks
from netwright.pipeline.reporting import current_outcome
from netwright.pipeline.result import Result
from netwright.progress import ending_at, say
from netwright.runs import state
from netwright.runs.folder import NETWORKS, Run
from netwright.runs.job import Job
from netwright.runs.settings import Settings, require_same
from netwright.training.hardware import choose_device, freed_memory_kept
from netwright.training.team import join_team, own_device


def _profile(run: Run, settings: Settings) -> LatencyProfile | None:
    if stored := run.get(state.PROFILE):
        return LatencyProfile(**stored)
    runtime = LITERT if settings.tflite else ONNXRUNTIME
    if not settings.latency_profile:
        return measure_profile(runtime=runtime) if "latency" in settings.limits else None
    profile = LatencyProfile.load(settings.latency_profile)
    if profile.runtime != runtime:
        remedy = "measure one with `netwright profile --tflite`" if settings.tflite else "add --tflite"
        raise NetwrightError(
            f"{settings.latency_profile} was timed in {profile.runtime}, and the limit is for the file "
            f"that runs in {runtime}: {remedy}."
        )
    return profile


def _about_run(job: Job, name: str) -> dict[str, Any]:
    settings, profile = job.settings, job.limits.target.profile
    verb = ["search"] if settings.architecture is None else ["train", str(job.run.folder / ARCHITECTURE_FILE)]
    latency = profile.describe() if profile else f"{THREADS} thread of {cpu_name()}"
    return {
        "command": ["netwright", *verb, name, *settings.arguments()],
        "latency": latency + ", as its profile predicts" * bool(settings.latency_profile),
        "settings": {
            "Seed": str(settings.seed),
            "Epochs": str(job.run.get(state.TIMED_EPOCHS) or job.plan.epochs),
            "Device": torch.cuda.get_device_name(job.device) if job.device.type == "cuda" else cpu_name(),
            "Versions": ", ".join(f"{each} {version(each)}" for each in ("netwright", "torch")),
        },
    }


def _sufficient_outcome(run: Run, settings: Settings) -> dict[str, Any] | None:
    """The stored outcome, unless more is to be searched or trained."""
    if not (outcome := current_outcome(run)):
        return None
    result = outcome["result"]
    extends = (settings.evaluations or 0) > result["evaluations"] and settings.evaluations != run.get(
        state.ASKED
    )
    return None if extends or (settings.control and not result["control"]) else outcome


def _is_finished(run: Run, settings: Settings) -> bool:
    """Whether the outputs are there, and hold all that is asked for now."""
    outcome = _sufficient_outcome(run, settings)
    if outcome is None or any(
        getattr(settings, each) and not outcome["result"].get(each) for each in INT8_FILES
    ):
        return False
    return outputs_are_sound(run, outcome)


@freed_memory_kept()
def execute(source: object, data: Survey, run: Run, settings: Settings, deadline: float | None) -> Result:
    """Nothing is written to the run's folder until all that can be checked has been."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__
    device, method = own_device(choose_device(settings.device)), method_of(settings).stages()
    profile = _profile(run, settings)
    limits = Limits(settings.limits, Target(profile, settings.tflite, len(json.dumps(list(data.classes)))))
    if resumed := run.begun():
        plan, dataset = reopen(data, run)
    else:
        require_reusable(settings)
        gpu = device.type == "cuda"
        plan, dataset = open_afresh(
            data, replace(method.plan(settings, data, limits, gpu), for_gpu=gpu), settings
        )
    with run.locked():
        if not resumed and (resumed := run.begun()):  # another process began it meanwhile
            plan, dataset = reopen(data, run)
        job = Job(
            run, settings, plan, limits, dataset, device, join_team(device), None if resumed else deadline
        )
        if not run.begun():
            run.put(
                {
                    state.SETTINGS: settings.identity(),
                    state.DATA: about_data(dataset, name),
                    state.PLAN: asdict(plan),
                    state.PROFILE: profile and asdict(profile),
                    state.ABOUT: _about_run(job, name),
                    **division_facts(dataset, plan, settings.reuse),
                }
            )
        require_same(run[state.SETTINGS], settings.identity(), run.folder)
        if not _is_finished(run, settings):
            if run.get(state.FORMAT_VERSION) == 1:
                format1.forget_unfinished_fine_tuning(run)
                run.put({**format1.migrated_facts(run, dataset), **division_facts(dataset, plan)})
            say(dataset.describe())
            if resumed:
                say(f"Resuming the run in {run.folder}.")
            with ending_at(job.deadline):
                _carry_out(job, method, name)
        result = Result(run.folder)
    job.team.send(dict(result))
    return result


def _carry_out(job: Job, method: Stages, name: str) -> None:
    run = job.run
    job.team.send(Briefing(job.plan, job.dataset.division, job.dataset.fingerprint))
    (run.folder / NETWORKS).mkdir(exist_ok=True)
    with torch.random.fork_rng([job.device] if job.device.type == "cuda" else []), torch.enable_grad():
        try:
            restore_networks(job)
            if outcome := _sufficient_outcome(run, job.settings):
                publish(job, outcome)
                return
            method.run(job)
            run.put({state.ABOUT: _about_run(job, name)})
            publish(job, assess(job))
            run.put({state.ASKED: job.settings.evaluations})
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            remedy = "free the GPU or add --device cpu" if job.device.type == "cuda" else "free some"
            raise NetwrightError(
                f"Memory ran out even in small batches: {remedy}, and repeat the command to resume."
            ) from error
