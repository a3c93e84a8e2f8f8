"""The last stage, and the only one that sees the test images: ship a network and write the outputs."""

import io
from typing import Any

import numpy as np

from netwright.export.int8 import CALIBRATION_IMAGES, export_int8
from netwright.export.latency import THREADS, measure_latency
from netwright.export.runtime import Classifier, Predictions
from netwright.export.session import MODEL_FILE
from netwright.files import write_bytes, write_json
from netwright.pipeline.job import Job
from netwright.pipeline.reporting import MISTAKES_FILE, ROLES, rebuild_report
from netwright.pipeline.run import FORMAT, RESULT_FILE, WEIGHTS_FILE
from netwright.progress import progress
from netwright.report.content import most_confident_mistakes
from netwright.spaces.architectures import ARCHITECTURE_FILE, from_document
from netwright.studies.store import read_trials

INT8_FILE = "model.int8.onnx"
THUMBNAIL_SIDE = 96


def _tested(job: Job, classifier: Classifier) -> tuple[Predictions, float]:
    data = job.dataset
    with progress("Testing", len(data.test)) as advance:
        predictions = classifier.classify_dataset(data, data.test, advance)
    return predictions, float((predictions.classes == data.labels[data.test]).mean())


def _mistakes(job: Job, predictions: Predictions) -> list[dict[str, Any]]:
    """Their thumbnails stay in the run, so that the report can be rebuilt without the data."""
    data = job.dataset
    places = most_confident_mistakes(data.labels[data.test], predictions.classes, predictions.probabilities)
    thumbnails = io.BytesIO()
    np.save(thumbnails, data.prepared(data.test[places], THUMBNAIL_SIDE, 1.0))
    write_bytes(job.run.network_file(MISTAKES_FILE), thumbnails.getvalue())
    return [
        {
            "name": data.names[data.test[place]],
            "label": int(data.labels[data.test[place]]),
            "predicted": int(predictions.classes[place]),
            "probability": float(predictions.probabilities[place]),
        }
        for place in places
    ]


def _quantised(job: Job, resolution: int) -> dict[str, Any]:
    path, rows = job.run.folder / INT8_FILE, job.train.sample(CALIBRATION_IMAGES, job.seed("int8")).rows
    export_int8(
        job.run.folder / MODEL_FILE, path, job.dataset.prepared(rows, resolution, job.plan.crop_fraction)
    )
    _, accuracy = _tested(job, Classifier(path))
    return {
        "test_accuracy": accuracy,
        "file_bytes": path.stat().st_size,
        "latency_ms": measure_latency(path, THREADS),
    }


def publish(job: Job) -> None:
    """result.json is removed first and written last, so it never describes other files than are there."""
    run, data = job.run, job.dataset
    records = {role: record for role in ROLES if (record := run.get(role))}
    rival = records.get("stock", {}).get("validation_accuracy", 0)
    shipped = "stock" if rival > records["searched"]["validation_accuracy"] else "searched"
    (run.folder / RESULT_FILE).unlink(missing_ok=True)

    summaries, predictions = {}, {}
    for role, record in records.items():
        exported, architecture = (
            run.network_file(f"{record['name']}.onnx"),
            from_document(record["architecture"]),
        )
        predictions[role], accuracy = _tested(job, Classifier(exported))
        summaries[role] = {
            **architecture.cost()._asdict(),
            "resolution": architecture.resolution,
            "validation_accuracy": record["validation_accuracy"],
            "test_accuracy": accuracy,
            "top5_accuracy": predictions[role].top5_accuracy(data.labels[data.test]),
            "latency_ms": record["latency_ms"] or measure_latency(exported, THREADS, seconds=0.3),
            "file_bytes": exported.stat().st_size,
            **({"name": record["title"]} if role == "stock" else {}),
        }
    record = records[shipped]
    for suffix, name in ("onnx", MODEL_FILE), ("safetensors", WEIGHTS_FILE):
        write_bytes(run.folder / name, run.network_file(f"{record['name']}.{suffix}").read_bytes())
    write_json(run.folder / ARCHITECTURE_FILE, record["architecture"])
    trials = [trial for trial in read_trials(run.database) if trial.evaluated]
    wants_int8 = job.settings.int8 or (run.folder / INT8_FILE).exists()
    result = {
        "format": FORMAT,
        "method": job.settings.method,
        "shipped": shipped,
        **{name: value for name, value in summaries[shipped].items() if name != "name"},
        "classes": list(data.classes),
        **{role: summaries.get(role) for role in ROLES},
        "int8": _quantised(job, summaries[shipped]["resolution"]) if wants_int8 else None,
        "evaluations": len(trials),
        "workers": len({trial.info["worker"] for trial in trials if "worker" in trial.info}),
        "architecture": record["architecture"],
    }
    outcome = {
        "result": result,
        "labels": data.labels[data.test].tolist(),
        "predictions": {role: each.classes.tolist() for role, each in predictions.items()},
        "mistakes": _mistakes(job, predictions[shipped]),
    }
    run.put({"outcome": outcome})
    rebuild_report(run.folder)
    for leftover in run.network_file("").glob("*.checkpoint"):
        leftover.unlink()
    write_json(run.folder / RESULT_FILE, result)
