"""Write a run's outputs from its outcome and its trained networks, and mend those that are damaged."""

import io
import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from netwright.architectures.documents import ARCHITECTURE_FILE
from netwright.errors import NetwrightError
from netwright.export.c_source import c_source
from netwright.export.runtime import Classifier
from netwright.export.session import INT8_FILE, MODEL_FILE, TFLITE_FILE
from netwright.files import read_json, whole_file, write_bytes
from netwright.pipeline.assessment import quantised
from netwright.pipeline.reporting import THUMBNAILS_FILE, network_names, report_page, thumbnails
from netwright.runs import state
from netwright.runs.final import export_network
from netwright.runs.folder import REPORT_FILE, RESULT_FILE, SPLITS_FILE, WEIGHTS_FILE, Run
from netwright.runs.job import Job
from netwright.training.checkpoint import holds_tensors

INT8_FILES = {"int8": INT8_FILE, "tflite": TFLITE_FILE}  # by the name of their setting and of their result
RIVALS = ("searched", "stock")  # whichever is not delivered is kept as ROLE.onnx
THUMBNAIL_SIDE = 96


def outputs_are_sound(run: Run, outcome: Mapping[str, Any]) -> bool:
    result = outcome["result"]
    try:
        documents = [read_json(run.folder / name) for name in (RESULT_FILE, ARCHITECTURE_FILE)]
    except NetwrightError:
        return False
    # The network that was not delivered is owed only where it can be restored, and format 1 kept none.
    files = [
        run.folder / name
        for name, kept in _copies(run, outcome).items()
        if name.startswith("model.") or (result["format"] > 1 and _is_sound(kept))
    ]
    return (
        documents == [result, result["architecture"]]
        and all(map(_is_sound, [*files, run.folder / REPORT_FILE]))
        and (not result.get("tflite") or _holds_c_source(run.folder))
        and (result["format"] == 1 or (run.folder / SPLITS_FILE).exists())
        and (not run.network_file(THUMBNAILS_FILE).exists() or thumbnails(run, outcome) is not None)
    )


def restore_networks(job: Job) -> None:
    """Rebuild what `networks/` lacks from the outputs, and ONNX files from their weights."""
    run, outcome = job.run, job.run.get(state.OUTCOME)
    for name, kept in _copies(run, outcome).items() if outcome else ():
        if not _is_sound(kept) and _is_sound(run.folder / name):
            write_bytes(kept, (run.folder / name).read_bytes())
    for name in network_names(run).values():
        exported = run.network_file(f"{name}.onnx")
        if not _is_sound(exported) and _is_sound(exported.with_suffix(".safetensors")):
            export_network(job, name)


def publish(job: Job, outcome: dict[str, Any]) -> None:
    """No output is touched until all are ready, and result.json only ever describes the files beside it."""
    run, result = job.run, outcome["result"]
    for name in MODEL_FILE, WEIGHTS_FILE:
        if not _is_sound(kept := _copies(run, outcome)[name]):
            raise NetwrightError(
                f"{run.folder / name} and its copy {kept} are both missing or damaged: "
                "copy one back, or give another --out."
            )
    source, earlier = _copies(run, outcome)[MODEL_FILE], run.get(state.OUTCOME) or outcome
    owed = {
        kind: kept
        for kind, name in INT8_FILES.items()
        if getattr(job.settings, kind) or earlier["result"].get(kind)
        for kept in [source.with_suffix(name.removeprefix("model"))]
        if not (result.get(kind) and _is_sound(kept))
    }
    result |= quantised(job, source, owed) if owed else {}
    _require_within_limits(job, result)
    _write_thumbnails(job, outcome)
    if not (run.folder / SPLITS_FILE).exists():  # it may hold the user's edits
        job.dataset.write_splits(run.folder / SPLITS_FILE)
    run.put({state.OUTCOME: outcome})
    contents = {
        RESULT_FILE: _as_json(result),  # opened first, and so renamed last
        ARCHITECTURE_FILE: _as_json(result["architecture"]),
        REPORT_FILE: report_page(run),
        **{name: kept.read_bytes() for name, kept in _copies(run, outcome).items() if _is_sound(kept)},
    }
    contents |= c_source(contents[TFLITE_FILE]) if result.get("tflite") else {}
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(whole_file(run.folder / name)).write_bytes(content)
        for stale in RESULT_FILE, f"{result['shipped']}.onnx":
            (run.folder / stale).unlink(missing_ok=True)
    for leftover in run.network_file("").glob("*.checkpoint"):
        leftover.unlink()


def _require_within_limits(job: Job, result: Mapping[str, Any]) -> None:
    """The search went by upper bounds. This looks at the file itself."""
    name, file = (TFLITE_FILE, result["tflite"]) if job.limits.target.tflite else (MODEL_FILE, result)
    for limit, key in ("size", "file_bytes"), ("ram", "arena_bytes"):
        if limit in job.limits.amounts and file[key] > job.limits.amounts[limit]:
            raise NetwrightError(
                f"{name} would need {file[key]:,} bytes, which is more than --max-{limit} allows, "
                "so it was not written: search again with a slightly lower limit."
            )


def _holds_c_source(folder: Path) -> bool:
    wanted = c_source((folder / TFLITE_FILE).read_bytes())
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == each for name, each in wanted.items()
    )


def _copies(run: Run, outcome: Mapping[str, Any]) -> dict[str, Path]:
    """The outputs that are copies of files in `networks/`."""
    result, names = outcome["result"], outcome.get("networks") or network_names(run)
    shipped = names[result["shipped"]]
    files = {MODEL_FILE: f"{shipped}.onnx", WEIGHTS_FILE: f"{shipped}.safetensors"}
    files |= {
        name: shipped + name.removeprefix("model") for kind, name in INT8_FILES.items() if result.get(kind)
    }
    files |= {f"{r}.onnx": f"{names[r]}.onnx" for r in RIVALS if r in names and r != result["shipped"]}
    return {name: run.network_file(kept) for name, kept in files.items()}


def _is_sound(path: Path) -> bool:
    if not path.is_file():
        return False
    if path.suffix == ".html":
        return path.read_bytes().rstrip().endswith(b"</html>")
    if path.suffix == ".safetensors":
        return holds_tensors(path)
    try:
        return bool(Classifier(path))
    except NetwrightError:
        return False


def _write_thumbnails(job: Job, outcome: Mapping[str, Any]) -> None:
    """They stay in the run, so that the report can be rebuilt without the data."""
    data, content = job.dataset, io.BytesIO()
    rows = [mistake["row"] for mistake in outcome["mistakes"]]
    rows += [row for group in outcome.get("shown_groups", ()) for row in group["rows"]]
    np.save(content, data.prepared(rows, THUMBNAIL_SIDE, job.plan.crop_fraction))
    write_bytes(job.run.network_file(THUMBNAILS_FILE), content.getvalue())


def _as_json(document: object) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()
