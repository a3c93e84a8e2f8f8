"""From a run's facts, at any stage, to what its report and its closing summary say. No torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from netwright.architectures.documents import from_document
from netwright.architectures.limits import LIMITS
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.wired import OPERATIONS, WiredArchitecture
from netwright.files import write_bytes
from netwright.report import content as parts
from netwright.report.thresholds import Abstention, Alarm
from netwright.runs import state
from netwright.runs.folder import CONTROL_DATABASE, REPORT_FILE, Run
from netwright.runs.settings import Settings
from netwright.runs.state import ROLES
from netwright.studies.store import read_trials

THUMBNAILS_FILE = "mistakes.npy"  # of the mistakes, and then of the groups that are shown
QUANTISED = {
    "int8": ("int8", "model.int8.onnx"),
    "tflite": ("TFLite", "model.tflite"),
}  # by key of the result
VIEW_NAMES = {"mirror": "mirrored", "flip": "flipped vertically", "turn": "turned by quarters"}


def network_names(run: Run) -> dict[str, str]:
    return {role: record["name"] for role in ROLES if (record := run.get(role))}


def current_outcome(run: Run) -> dict[str, Any]:
    """The stored outcome, or nothing if other networks have been trained since."""
    outcome, names = run.get(state.OUTCOME) or {}, network_names(run)
    return outcome if outcome.get("networks", names) == names else {}


def thumbnails(run: Run, outcome: Mapping[str, Any]) -> np.ndarray | None:
    """None if they are missing or damaged, which costs the report only its pictures."""
    count = len(outcome["mistakes"]) + sum(len(each["rows"]) for each in outcome.get("shown_groups", ()))
    try:
        pictures = np.load(run.network_file(THUMBNAILS_FILE))
    except OSError, ValueError, EOFError:
        return None
    return pictures if len(pictures) == count else None


def _pictured(run: Run, outcome: Mapping[str, Any]) -> tuple[list[parts.Mistake], list[parts.Group]]:
    if not outcome or (stored := thumbnails(run, outcome)) is None:
        return [], []
    pictures = iter(stored)
    mistakes = [
        parts.Mistake(each["name"], next(pictures), each["label"], each["predicted"], each["probability"])
        for each in outcome["mistakes"]
    ]
    groups = [
        parts.Group(each["size"], [(name, next(pictures)) for name in each["names"]])
        for each in outcome.get("shown_groups", ())
    ]
    return mistakes, groups


def _training_settings(run: Run) -> dict[str, str]:
    settings, plan = run[state.SETTINGS], run[state.PLAN]
    allowed = run.get(state.VIEWS) or ["mirror"] * bool(run.get(state.MIRROR))
    asked = Settings(mirror=settings["mirror"], turn=settings.get("turn")).views(allowed)
    shown = {
        "Objective": "mean recall" if plan.get("balanced") else "accuracy",
        "Last pass with the validation images": "yes" if plan.get("last_pass") else "no",
        "Framing": "the centre" if plan["crop_fraction"] else "the whole image",
        "Training images": ", ".join(text for name, text in VIEW_NAMES.items() if asked[name])
        or "not mirrored",
    }
    if seconds := settings.get("time"):
        shown["Time allowed"] = f"{seconds:g} s" if seconds % 60 else f"{seconds / 60:g} min"
    if plan.get("continues"):
        shown["Continued from"] = "an earlier run's weights"
    return shown


def _network(run: Run, role: state.Fact[state.Trained], outcome: Mapping[str, Any]) -> parts.Network | None:
    if not (record := run.get(role)):
        return None
    architecture = from_document(record["architecture"])
    measured = outcome.get("result", {}).get(role) or {}
    log_losses = outcome.get("log_losses", {}).get(role)
    return parts.Network(
        record["title"],
        architecture.cost().madds,
        architecture.cost().params,
        architecture.resolution,
        record["validation_accuracy"],
        np.array(outcome["predictions"][role]) if measured else None,
        measured.get("latency_ms"),
        measured.get("file_bytes"),
        [parts.Epoch(**epoch) for epoch in record["curve"]],
        architecture if isinstance(architecture, MobileArchitecture) else None,
        np.array(log_losses) if log_losses else None,
    )


def _quantised(result: Mapping[str, Any]) -> list[parts.Quantised]:
    return [
        parts.Quantised(
            kind,
            file,
            copy["test_accuracy"],
            copy["file_bytes"],
            copy["latency_ms"],
            copy.get("test_mean_recall"),
            copy.get("arena_bytes"),
        )
        for key, (kind, file) in QUANTISED.items()
        if (copy := result.get(key))
    ]


def _candidates(database: Path) -> list[parts.Candidate]:
    return [
        parts.Candidate(
            trial.info["madds"],
            trial.info["params"],
            trial.score,
            trial.info.get("accuracy"),
            trial.info["latency_ms"],
            trial.predicted,
            "partial" in trial.info,
        )
        for trial in (read_trials(database) if database.exists() else ())
        if trial.evaluated
    ]


def _wiring(run: Run) -> parts.Wiring | None:
    search = run.get(state.WIRING)
    record = search or run.get(state.SEARCHED)
    if not record or not isinstance(architecture := from_document(record["architecture"]), WiredArchitecture):
        return None
    dags = [parts.Dag(dag.operations, dag.links) for dag in architecture.dags]  # type: ignore[arg-type]
    probabilities = np.array(search["probabilities"]) if search else None
    return parts.Wiring(dags, architecture.dags[0].blocks, list(OPERATIONS), probabilities)


def report_content(run: Run) -> parts.ReportContent:
    settings, data, about = run[state.SETTINGS], run[state.DATA], run[state.ABOUT]
    outcome, plan = current_outcome(run), run[state.PLAN]
    result, search = outcome.get("result", {}), None
    if candidates := _candidates(run.database):
        control = _candidates(run.folder / CONTROL_DATABASE)
        estimates = [
            parts.Estimate(each["multiple"], each["madds"], each["accuracy"])
            for each in run.get(state.OTHER_BUDGETS) or ()
        ]
        search = parts.Search(settings["method"], run[state.SCORE_NAME], candidates, control, estimates)
    mistakes, groups = _pictured(run, outcome)
    return parts.ReportContent(
        title=data["name"],
        classes=data["classes"],
        shipped=result.get("shipped"),
        searched=_network(run, state.SEARCHED, outcome),
        stock=_network(run, state.STOCK, outcome),
        test_labels=np.array(outcome["labels"]) if outcome else None,
        test_groups=np.array(outcome["groups"]) if "groups" in outcome else None,
        familiar=outcome.get("familiar", ()),
        balanced=plan.get("balanced", False),
        no_stock=run.get(state.NO_STOCK) or "",
        mistakes=mistakes,
        groups=groups,
        alarms=[Alarm(**each) for each in outcome.get("alarms", ())],
        abstentions=[Abstention(**each) for each in outcome.get("abstentions", ())],
        crop_fraction=plan["crop_fraction"],
        levels=plan.get("levels"),
        pretrained=plan.get("pretrained", bool(run.get(state.PARENT) or run.get(state.STOCK))),
        quantised=_quantised(result),
        limits={name: amount for name in LIMITS if (amount := settings.get(f"max_{name}"))},
        latency_note=about["latency"],
        search=search,
        wiring=_wiring(run),
        split_sizes=data["splits"],
        skipped=[parts.Skipped(*each) for each in data["skipped"]],
        notices=data["notices"],
        folder=str(run.folder),
        command=[*about["command"], "--out", str(run.folder)],
        settings={**about["settings"], **_training_settings(run)},
    )


def report_page(run: Run) -> bytes:
    from netwright.report.page import render  # Matplotlib is slow to import, and a summary needs none

    return render(report_content(run))


def rebuild_report(folder: Path) -> Path:
    write_bytes(folder / REPORT_FILE, report_page(Run.existing(folder)))
    return folder / REPORT_FILE
