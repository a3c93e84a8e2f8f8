"""`netwright.search`, `search_budgets`, `train` and `load`, which the commands call too."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from time import monotonic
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
from netwright.units import parse_seconds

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
    time: str | float | None = None,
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
    tflite: bool = False,
    options: Mapping[str, Any] | None = None,
    **limits: str | float | None,
) -> Result:
    """Find, train and export a classifier for `data` within the limits. The same call resumes a run.

    Args:
        data: Class folders, an archive, a label file, an .npz or parquet file, a name such as "digits",
            a pair of arrays, or a torch dataset.
        out: The run's folder. It must be new, empty, or hold this same run.
        **limits: `max_madds`, `max_params`, `max_latency`, `max_ram` and `max_size`, as numbers or as text
            such as "30M", "3ms" and "256KiB". All are hard. With none, the budget is 30M multiply-adds.
        latency_profile: A file from `netwright profile`, so that `max_latency` applies to that device.
        method: "henas", "henas-paper", "renas", "evolution" or "random".
        weights: The pretrained parent, as a name, a timm hub name, a folder or a file. By default it is
            the smallest one that can use the budget.
        evaluations: The number of candidates to score. A larger number extends a finished run.
        batch: The number of candidates that are chosen at a time.
        epochs: The length of the final training. By default it follows from the number of images.
        time: How long the whole job is to take, in seconds or as text such as "10m".
        seed: Decides the splits, the search and the training.
        device: "auto", "cpu", "cuda" or "cuda:N".
        workers: The number of candidates that are scored side by side.
        ray: "local" or a cluster's address, to run the workers on Ray.
        reuse: An earlier run to start from, with another budget or with added images or classes.
        mirror: Whether training images are mirrored. By default a test on validation images decides.
        turn: The same for vertical flips and quarter turns.
        crop: "whole" or "centre". By default the whole image is shown, unless the centre is clearly better.
        objective: "recall", the mean over the classes and the default, or "accuracy".
        label_column: The column of a label file that holds the labels.
        group_column: The column that names each image's object or patient.
        images: The folder that holds a label file's images.
        control: Whether to also run and train a random search of the same length, for comparison.
        int8: Whether to also write `model.int8.onnx`.
        tflite: Whether to also write `model.tflite`, wholly in int8.
        options: The method's own settings, which the command takes as `--set NAME=VALUE`.

    Returns:
        The keys of `result.json`, as items and as attributes. It can be passed wherever a folder is.

    Raises:
        NetwrightError: For unusable data, settings or limits, with the cause and the remedy in one line.

    Example:
        >>> result = netwright.search("flowers/", max_madds="30M", out="runs/flowers")
        >>> print(result.test_accuracy, result.madds)
    """
    default = {"madds": DEFAULT_MADDS} if named_method(method).carves else {}
    settings = Settings(
        method=method,
        limits=read_limits(limits) or default,
        latency_profile=None if latency_profile is None else _path(latency_profile),
        weights=None if weights is None else str(_path(weights)),
        evaluations=evaluations,
        batch=batch,
        time=None if time is None else parse_seconds(time),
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
        tflite=tflite,
        options=dict(options or {}),
    )
    return _run(data, out, settings)


def search_budgets(data: Source, *, out: PathLike, **options: Any) -> list[Result]:
    """`search` for each of a list of budgets, as in `max_madds=["10M", "30M"]`, in folders named after them.

    The largest goes first, and each later one starts from the parent and the evaluations of the one before.

    Returns:
        One result for each budget, from the largest to the smallest.

    Raises:
        NetwrightError: Unless exactly one limit is a list, and for whatever `search` refuses.

    Example:
        >>> results = netwright.search_budgets("flowers/", max_madds=["10M", "30M"], out="runs/budgets")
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
    tflite: bool = False,
) -> Result:
    """Train and export a given architecture, from pretrained weights if it can be cut from a parent.

    Args:
        architecture: An architecture file, a run's folder, or the mapping in such a file.
        data: The images. This and all further arguments are those of `search`.

    Returns:
        The run's result, as from `search`.

    Raises:
        NetwrightError: If the architecture cannot be built, or the data or the settings are unusable.

    Example:
        >>> netwright.train("runs/flowers", "other-flowers/", out="runs/other")
    """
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
        tflite=tflite,
    )
    return _run(data, out, settings)


def load(folder: PathLike) -> nn.Module:
    """A finished run's network in evaluation mode: float NCHW images in 0..1 in, logits out.

    `model.classes` names the logits, and `model.architecture.resolution` is the images' side. The images
    must be framed as for the run's ONNX file.

    Raises:
        NetwrightError: If the folder holds no finished run, or its weights are damaged.

    Example:
        >>> model = netwright.load("runs/flowers")
        >>> side = model.architecture.resolution
        >>> model.classes[model(torch.rand(1, 3, side, side)).argmax()]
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
    deadline = settings.time and monotonic() + settings.time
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

    return execute(source, data, run, settings, deadline)
