"""The only stage that sees the test images: choose the network to deliver, and measure them all."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from netwright.architectures.documents import from_document
from netwright.data.splits import sets_of_equals
from netwright.export.latency import LITERT, THREADS, measure_latency
from netwright.export.rounding import JUDGING_IMAGES, rounded
from netwright.export.runtime import Classifier, Predictions
from netwright.export.tflite import read_arena_bytes
from netwright.files import write_bytes
from netwright.metrics import Answers
from netwright.pipeline.reporting import network_names
from netwright.progress import progress
from netwright.report.content import most_confident_mistakes
from netwright.report.figures import baseline_figures
from netwright.report.thresholds import abstentions, alarms
from netwright.runs import state
from netwright.runs.folder import FORMAT
from netwright.runs.job import Job
from netwright.runs.state import ROLES
from netwright.runs.timing import latency
from netwright.runs.validation import validation_answers, validation_logits, watched_classes
from netwright.studies.store import read_trials
from netwright.training.checkpoint import load_network

GROUPS_SHOWN, MEMBERS_SHOWN = 4, 6


def assess(job: Job) -> dict[str, Any]:
    """The run's outcome: result.json, and what the report needs besides."""
    run, data = job.run, job.dataset
    records = {str(role): record for role in ROLES if (record := run.get(role))}
    files = {role: run.network_file(f"{record['name']}.onnx") for role, record in records.items()}
    validated = {role: _validated(job, record) for role, record in records.items()}
    validation = {
        role: _answers(job, np.array(each["predictions"]), data.validation)
        for role, each in validated.items()
    }
    shipped = _delivered(job, validation)
    tested = {role: _tested(job, path) for role, path in files.items()}
    test = {role: _answers(job, each.classes, data.test) for role, each in tested.items()}
    summaries = {}
    for role, record in records.items():
        architecture = from_document(record["architecture"])
        summaries[role] = {
            **architecture.cost()._asdict(),
            "resolution": architecture.resolution,
            **_scores("validation", validation[role]),
            **_scores("test", test[role]),
            "top5_accuracy": tested[role].top5_accuracy(test[role].labels),
            "latency_ms": record["latency_ms"] or measure_latency(files[role], THREADS, seconds=0.3),
            "file_bytes": files[role].stat().st_size,
            **({"name": record["title"]} if role == "stock" else {}),
        }
    answers, trials = test[shipped], [trial for trial in read_trials(run.database) if trial.evaluated]
    familiar = np.isin(data.test, data.division.familiar)
    accuracy, recall = answers.interval(balanced=False), answers.interval(balanced=True)
    result = {
        "format": FORMAT,
        "method": job.settings.method,
        "objective": "recall" if job.plan.balanced else "accuracy",
        "shipped": shipped,
        **{name: value for name, value in summaries[shipped].items() if name != "name"},
        "test_accuracy_interval": [accuracy.low, accuracy.high],
        "test_mean_recall_interval": [recall.low, recall.high],
        "test_images": len(data.test),
        "test_groups": len(np.unique(answers.groups)),
        "familiar_test_images": int(familiar.sum()),
        "classes": list(data.classes),
        "class_recalls": {data.classes[label]: each for label, each in answers.recalls.items()},
        "baseline": baseline_figures(answers, data.classes),
        "beats_baseline": answers.against_majority(job.plan.balanced) == "better",
        "trained_on_validation": job.plan.last_pass,
        "crop_fraction": job.plan.crop_fraction,
        "pixel_range": job.plan.levels,
        **{str(role): summaries.get(role) for role in ROLES},
        "int8": None,
        "tflite": None,
        "evaluations": len(trials),
        "workers": len({trial.info["worker"] for trial in trials if "worker" in trial.info}),
        "architecture": records[shipped]["architecture"],
    }
    return {
        "result": result,
        "networks": network_names(run),
        "labels": answers.labels.tolist(),
        "groups": answers.groups.tolist(),
        "familiar": np.flatnonzero(familiar).tolist(),
        "predictions": {role: each.predictions.tolist() for role, each in test.items()},
        "log_losses": {
            role: each.log_losses.astype(float).round(5).tolist() for role, each in tested.items()
        },
        "mistakes": _mistakes(job, tested[shipped]),
        "shown_groups": _shown_groups(job),
        "alarms": _alarms(job, validated[shipped]["watched"], tested[shipped]),
        "abstentions": [asdict(each) for each in abstentions(tested[shipped].probabilities, answers.correct)],
    }


def quantised(job: Job, source: Path, paths: Mapping[str, Path]) -> dict[str, Any]:
    """Write the "int8" and the "tflite" copy of `source`, as far as `paths` has them, and measure each."""
    data, model = job.dataset, load_network(source.with_suffix(".safetensors"))
    shape, facts, profile = model.architecture, Classifier(source).facts, job.limits.target.profile

    def training(count: int) -> np.ndarray:
        rows = np.random.default_rng(job.seed("int8")).permutation(
            job.train.sample(count, job.seed("int8")).rows
        )
        return data.prepared(rows, shape.resolution, job.plan.crop_fraction)

    rows = job.validation.sample(JUDGING_IMAGES, job.seed("int8")).rows
    network = rounded(
        model, training, data.prepared(rows, shape.resolution, job.plan.crop_fraction), data.labels[rows]
    )
    results: dict[str, Any] = {}
    for kind, path in paths.items():
        content = network.tflite(facts | shape.cost()._asdict()) if kind == "tflite" else network.onnx(facts)
        write_bytes(path, content)
        if kind == "tflite" and profile and profile.runtime == LITERT:
            milliseconds = latency(job, shape)
        else:  # another device's profile knows one kind of file, and a time from this machine would mislead
            milliseconds = None if job.settings.latency_profile else measure_latency(content, THREADS)
        results[kind] = {
            **_scores("test", _answers(job, _tested(job, path).classes, data.test)),
            "file_bytes": len(content),
            "latency_ms": milliseconds,
            **(
                {"arena_bytes": read_arena_bytes(content), "repaired": network.repaired}
                if kind == "tflite"
                else {}
            ),
        }
    return results


def _validated(job: Job, record: state.Trained) -> dict[str, Any]:
    if "validation" in record:
        return record["validation"]
    model = load_network(job.run.network_file(f"{record['name']}.safetensors"))  # of format 1
    return validation_answers(validation_logits(model, job.dataset, job.plan.crop_fraction), job.dataset)


def _tested(job: Job, path: Path) -> Predictions:
    data = job.dataset
    with progress("Testing", len(data.test)) as advance:
        return Classifier(path).classify_dataset(data, data.test, advance, watched_classes(data))


def _answers(job: Job, predictions: np.ndarray, rows: np.ndarray) -> Answers:
    return Answers(job.dataset.labels[rows], predictions, job.dataset.division.groups[rows])


def _scores(split: str, answers: Answers) -> dict[str, float]:
    return {
        f"{split}_accuracy": answers.score(balanced=False),
        f"{split}_mean_recall": answers.score(balanced=True),
    }


def _delivered(job: Job, validation: dict[str, Answers]) -> str:
    """The stock network only where it is clearly better. A choice between the same two is never remade."""
    earlier, names = job.run.get(state.OUTCOME), network_names(job.run)
    if earlier and all(earlier["networks"].get(role) == names.get(role) for role in ("searched", "stock")):
        return earlier["result"]["shipped"]
    if "stock" not in validation:
        return "searched"
    lead = validation["stock"].lead_over(validation["searched"], job.plan.balanced)
    return "stock" if lead.outcome == "gain" else "searched"


def _mistakes(job: Job, predictions: Predictions) -> list[dict[str, Any]]:
    data = job.dataset
    places = most_confident_mistakes(data.labels[data.test], predictions.classes, predictions.probabilities)
    return [
        {
            "name": data.names[data.test[place]],
            "row": int(data.test[place]),
            "label": int(data.labels[data.test[place]]),
            "predicted": int(predictions.classes[place]),
            "probability": float(predictions.probabilities[place]),
        }
        for place in places
    ]


def _shown_groups(job: Job) -> list[dict[str, Any]]:
    """From the largest group to a middling one, so that the reader can judge the grouping."""
    data = job.dataset
    groups = sorted(sets_of_equals(data.division.groups), key=len, reverse=True)
    places = np.unique(np.linspace(0, len(groups) // 2, GROUPS_SHOWN).astype(int)) if groups else ()
    return [
        {"size": len(rows), "rows": shown.tolist(), "names": [data.names[row] for row in shown]}
        for rows in (groups[place] for place in places)
        for shown in [rows[:: max(1, len(rows) // MEMBERS_SHOWN)][:MEMBERS_SHOWN]]
    ]


def _alarms(job: Job, validated: list[list[float]], tested: Predictions) -> list[dict[str, Any]]:
    data, rows = job.dataset, []
    for column, label in enumerate(watched_classes(data)):
        chosen_on = np.array(validated[column])
        is_own = data.labels[data.test] == label
        rows += alarms(label, chosen_on, tested.watched[is_own, column], tested.watched[~is_own, column])
    return [asdict(each) for each in rows]
