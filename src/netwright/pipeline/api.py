"""`netwright.search`, `search_budgets`, `train` and `load`, which the commands call too."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netwright.architectures.documents import from_document, read_architecture
from netwright.architectures.limits import DEFAULT_MADDS, LIMITS, read_limits
from netwright.data.dataset import survey
from netwright.data.sources import Source
from netwright.errors import NetwrightError
from netwright.pipeline.methods import method_of, named_method
from netwright.pipeline.result import Result
from netwright.runs import state
from netwright.runs.folder import WEIGHTS_FILE, Run
from netwright.runs.settings import GIVEN, Settings, require_same

if TYPE_CHECKING:
    from torch import nn

PathLike = str | os.PathLike[str]


def search(
    data: Source,
    *,
    out: PathLike,
    latency_profile: PathLike | None = None,
    method: str = Settings.method,
    weights: PathLike | None = None,
    evaluations: int | None = None,
    batch: int | None = None,
    epochs: int | None = None,
    seed: int = Settings.seed,
    device: str = Settings.device,
    workers: int | None = None,
    ray: str | None = None,
    reuse: PathLike | None = None,
    mirror: bool | None = None,
    turn: bool | None = None,
    crop: str | None = None,
    objective: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    images: PathLike | None = None,
    control: bool = False,
    int8: bool = False,
    options: Mapping[str, Any] | None = None,
    **limits: str | float | None,
) -> Result:
    """Find, train and export a classifier for `data` within the limits. The same call resumes a run.

    The arguments are the options of `netwright search`; `options` is its `--set`.
    """
    default = {"madds": DEFAULT_MADDS} if named_method(method).carves else {}
    settings = Settings(
        method=method,
        limits=read_limits(limits) or default,
        latency_profile=None if latency_profile is None else _path(latency_profile),
        weights=None if weights is None else str(_path(weights)),
        evaluations=evaluations,
        batch=batch,
        epochs=epochs,
        seed=seed,
        device=str(device),
        workers=workers,
        ray=ray,
        reuse=None if reuse is None else _path(reuse),
        mirror=mirror,
        turn=turn,
        crop=crop,
        objective=objective,
        label_column=label_column,
        group_column=group_column,
        images=None if images is None else _path(images),
        control=control,
        int8=int8,
        options=dict(options or {}),
    )
    return _run(data, out, settings)


def search_budgets(data: Source, *, out: PathLike, **options: Any) -> list[Result]:
    """`search` for each of a list of budgets, as in `max_madds=["10M", "30M"]`, in folders named after them.

    The largest goes first, and each later one starts from the parent and the evaluations of the one before.
    """
    if Run(_path(out)).begun():
        raise NetwrightError(f"{out} holds a run for one budget: give another --out.")
    lists = [name for name in LIMITS if isinstance(options.get(f"max_{name}"), list | tuple)]
    if len(lists) != 1:
        raise NetwrightError(
            f"Give several values for exactly one of {', '.join(f'--max-{name}' for name in LIMITS)}."
        )
    (name,), results = lists, list[Result]()
    unit, suffix = LIMITS[name].unit, "" if name in ("madds", "latency") else f"-{name}"
    for amount in sorted(set(map(unit.parse, options[f"max_{name}"])), reverse=True):
        options[f"max_{name}"] = amount
        results.append(search(data, out=_path(out) / f"{unit.write(amount)}{suffix}", **options))
        if named_method(options.get("method", Settings.method)).carves:
            options["reuse"] = results[-1]
    return results


def train(
    architecture: PathLike | Mapping[str, Any],
    data: Source,
    *,
    out: PathLike,
    weights: PathLike | None = None,
    epochs: int | None = None,
    seed: int = Settings.seed,
    device: str = Settings.device,
    mirror: bool | None = None,
    turn: bool | None = None,
    crop: str | None = None,
    objective: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    images: PathLike | None = None,
    int8: bool = False,
) -> Result:
    """Train and export a given architecture: a file, a run's folder, or the mapping in such a file."""
    shape = (
        from_document(architecture)
        if isinstance(architecture, Mapping)
        else read_architecture(_path(architecture))
    )
    settings = Settings(
        method=GIVEN,
        architecture=replace(
            shape, classes=1
        ),  # the data decides, so that this is no part of the run's identity
        weights=None if weights is None else str(_path(weights)),
        epochs=epochs,
        seed=seed,
        device=str(device),
        mirror=mirror,
        turn=turn,
        crop=crop,
        objective=objective,
        label_column=label_column,
        group_column=group_column,
        images=None if images is None else _path(images),
        int8=int8,
    )
    return _run(data, out, settings)


def load(folder: PathLike) -> "nn.Module":
    """A finished run's network in evaluation mode: float NCHW images in 0..1 in, logits out.

    `model.classes` names the logits, and `model.architecture.resolution` is the images' side. The images
    must be framed as for the run's ONNX file.
    """
    from netwright.training.checkpoint import load_network

    path = _path(folder) / WEIGHTS_FILE
    if not path.is_file():
        raise NetwrightError(f"There is no {path}: give the folder of a finished run.")
    return load_network(path)


def is_follower() -> bool:
    """Whether this is one of the later processes of a `torchrun`."""
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ["RANK"] != "0"


def _path(path: PathLike) -> Path:
    return Path(path).expanduser()


def _run(source: Source, out: PathLike, settings: Settings) -> Result:
    method_of(settings)
    run = Run(_path(out))
    if is_follower():
        from netwright.pipeline.following import follow

        return Result(run.folder, follow(source, settings))
    run.require_usable()
    if run.begun():
        require_same(run[state.SETTINGS], settings.identity(), run.folder)
    data = survey(source, settings.reading)
    from netwright.pipeline.execute import execute  # only now, so that those mistakes do not wait for torch

    return execute(source, data, run, settings)
