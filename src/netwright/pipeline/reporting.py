"""From a run's facts, at any stage, to what its report and its closing summary say. No torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from netwright.pipeline.run import CONTROL_DATABASE, REPORT_FILE, Run
from netwright.report import content as parts
from netwright.spaces.architectures import from_document
from netwright.spaces.mobile import MobileArchitecture
from netwright.spaces.wired import OPERATIONS, WiredArchitecture
from netwright.studies.store import read_trials

ROLES = ("searched", "stock", "control")
MISTAKES_FILE = "mistakes.npy"


def _network(run: Run, role: str, outcome: Mapping[str, Any]) -> parts.Network | None:
    if not (record := run.get(role)):
        return None
    architecture = from_document(record["architecture"])
    measured = outcome.get("result", {}).get(role) or {}
    return parts.Network(
        record["title"],
        *architecture.cost(),
        architecture.resolution,
        record["validation_accuracy"],
        np.array(outcome["predictions"][role]) if measured else None,
        measured.get("latency_ms"),
        measured.get("file_bytes"),
        [parts.Epoch(**epoch) for epoch in record["curve"]],
        architecture if isinstance(architecture, MobileArchitecture) else None,
    )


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
    record = run.get("wiring") or run.get("searched")
    if not record or not isinstance(architecture := from_document(record["architecture"]), WiredArchitecture):
        return None
    dags = [parts.Dag(dag.operations, dag.links) for dag in architecture.dags]  # type: ignore[arg-type]
    probabilities = np.array(record["probabilities"]) if "probabilities" in record else None
    return parts.Wiring(dags, architecture.dags[0].blocks, list(OPERATIONS), probabilities)


def report_content(run: Run) -> parts.ReportContent:
    settings, data, about = run.get("settings"), run.get("data"), run.get("about")
    outcome = run.get("outcome") or {}
    result, search = outcome.get("result", {}), None
    if candidates := _candidates(run.database):
        control = _candidates(run.folder / CONTROL_DATABASE)
        search = parts.Search(settings["method"], run.get("score_name"), candidates, control)
    thumbnails = np.load(run.network_file(MISTAKES_FILE)) if outcome else ()
    mistakes = zip(outcome.get("mistakes", ()), thumbnails, strict=True)
    mirrored = run.get("mirror") if settings["mirror"] is None else settings["mirror"]
    return parts.ReportContent(
        title=data["name"],
        classes=data["classes"],
        shipped=result.get("shipped"),
        searched=_network(run, "searched", outcome),
        stock=_network(run, "stock", outcome),
        test_labels=np.array(outcome["labels"]) if outcome else None,
        mistakes=[parts.Mistake(image=image, **mistake) for mistake, image in mistakes],
        int8=parts.Int8(**result["int8"]) if result.get("int8") else None,
        limits=parts.Limits(settings["max_madds"], settings["max_params"], settings["max_latency"]),
        latency_note=about["latency"],
        search=search,
        wiring=_wiring(run),
        split_sizes=data["splits"],
        skipped=[parts.Skipped(*each) for each in data["skipped"]],
        notices=data["notices"],
        folder=str(run.folder),
        command=[*about["command"], "--out", str(run.folder)],
        settings={**about["settings"], "Images mirrored in training": "yes" if mirrored else "no"},
    )


def rebuild_report(folder: Path) -> Path:
    from netwright.report.page import write_report  # Matplotlib is slow to import, and a summary needs none

    write_report(report_content(Run.existing(folder)), folder / REPORT_FILE)
    return folder / REPORT_FILE
