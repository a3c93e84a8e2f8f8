"""`netwright search` and `netwright train`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from netwright.architectures.limits import LIMITS
from netwright.errors import NetwrightError
from netwright.pipeline.methods import METHODS
from netwright.progress import say
from netwright.runs.settings import Settings

if TYPE_CHECKING:
    from netwright.pipeline.result import Result

BUDGET, SEARCH, TRAINING, DATA, MACHINES = (
    "Limits, all hard; repeat one for several budgets",
    "Search",
    "Training",
    "Data",
    "Machines",
)
INTERRUPTED = 130

Data = Annotated[
    str,
    typer.Argument(help="Class folders, an archive, a CSV, .npz or parquet file, or a name such as digits."),
]
Out = Annotated[Path, Option(metavar="DIR", help="The run's folder. The same command resumes it.")]
Weights = Annotated[
    str | None,
    Option(
        metavar="SOURCE",
        help="The parent, by default chosen by budget: mobilenetv3-small, mobilenetv3-large, "
        "efficientnet-b0, or a timm hub name, folder or file. "
        "For henas-paper: mobilenetv3-large, ofa-w1.0, ofa-w1.2, a file, or none.",
        rich_help_panel=TRAINING,
    ),
]
Epochs = Annotated[
    int | None,
    Option(help="Of the final training. By default they follow the data.", rich_help_panel=TRAINING),
]
Mirror = Annotated[
    bool | None,
    Option(
        help="Mirror training images. By default, only if a test finds it harmless.", rich_help_panel=TRAINING
    ),
]
Turn = Annotated[
    bool | None,
    Option(
        help="Flip training images vertically and turn them by quarters. By default, only where a test finds "
        "it harmless.",
        rich_help_panel=TRAINING,
    ),
]
Crop = Annotated[
    str | None,
    Option(
        metavar="whole|centre",
        help="What the network sees. By default the whole image, unless the centre is clearly better.",
        rich_help_panel=TRAINING,
    ),
]
Objective = Annotated[
    str | None,
    Option(
        metavar="recall|accuracy",
        help="Train and choose for the mean recall over the classes (the default), or for the overall share.",
        rich_help_panel=TRAINING,
    ),
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column that holds the labels.", rich_help_panel=DATA)
]
GroupColumn = Annotated[
    str | None,
    Option(
        metavar="NAME", help="The column that names each image's object or patient.", rich_help_panel=DATA
    ),
]
ImageFolder = Annotated[
    Path | None, Option(metavar="DIR", help="Where a label file's images are.", rich_help_panel=DATA)
]
Seed = Annotated[int, Option(help="Decides the splits, the search and the training.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.", rich_help_panel=MACHINES)]
Int8 = Annotated[bool, Option("--int8", help="Also write and measure model.int8.onnx.")]
Tflite = Annotated[bool, Option("--tflite", help="Also write and measure model.tflite, wholly in int8.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]


def _with_limits(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command an option for each entry of `LIMITS`, in place of its `**limits`."""
    data, out, *others, _ = signature(command).parameters.values()
    options = [
        Parameter(
            f"max_{name}",
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None,
            annotation=Annotated[
                list[str] | None, Option(metavar="AMOUNT", help=each.help, rich_help_panel=BUDGET)
            ],
        )
        for name, each in LIMITS.items()
    ]
    command.__signature__ = Signature([data, out, *options, *others])  # type: ignore[attr-defined]
    return command


@_with_limits
def search(
    data: Data,
    out: Out,
    latency_profile: Annotated[
        Path | None,
        Option(metavar="FILE", help="Another device's, from `netwright profile`.", rich_help_panel=BUDGET),
    ] = None,
    time: Annotated[
        str | None,
        Option(
            metavar="DURATION",
            help="For the whole job, such as 10m. More buys accuracy.",
            rich_help_panel=SEARCH,
        ),
    ] = None,
    method: Annotated[str, Option(help=", ".join(METHODS) + ".", rich_help_panel=SEARCH)] = Settings.method,
    evaluations: Annotated[
        int | None, Option(help="Candidates to score. More extend a finished run.", rich_help_panel=SEARCH)
    ] = None,
    batch: Annotated[
        int | None, Option(help="Candidates chosen at a time; 4 by default.", rich_help_panel=SEARCH)
    ] = None,
    options: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="One of the method's settings.", rich_help_panel=SEARCH),
    ] = None,
    control: Annotated[
        bool, Option("--control", help="Also run a random search, to compare with.", rich_help_panel=SEARCH)
    ] = False,
    reuse: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Start from that run, with another budget or with added images.",
            rich_help_panel=SEARCH,
        ),
    ] = None,
    weights: Weights = None,
    epochs: Epochs = None,
    mirror: Mirror = None,
    turn: Turn = None,
    crop: Crop = None,
    objective: Objective = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    images: ImageFolder = None,
    seed: Seed = Settings.seed,
    device: Device = Settings.device,
    workers: Annotated[
        int | None, Option(help="Candidates to evaluate side by side.", rich_help_panel=MACHINES)
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="local|ADDRESS", help="Run the workers on Ray.", rich_help_panel=MACHINES)
    ] = None,
    int8: Int8 = False,
    tflite: Tflite = False,
    as_json: AsJson = False,
    **limits: list[str] | None,
) -> None:
    """Find, train and export a classifier for DATA within a budget."""
    arguments: dict[str, Any] = dict(locals(), options=dict(map(_setting, options or ())))
    from netwright.pipeline import api

    del arguments["as_json"], arguments["limits"]
    arguments |= {name: values if values[1:] else values[0] for name, values in limits.items() if values}
    with _resumable():
        if any(values and values[1:] for values in limits.values()):
            _show(api.search_budgets(**arguments), as_json)
        else:
            _show(api.search(**arguments), as_json)


def train(
    architecture: Annotated[Path, typer.Argument(metavar="ARCH.json", help="An architecture file.")],
    data: Data,
    out: Out,
    weights: Weights = None,
    epochs: Epochs = None,
    mirror: Mirror = None,
    turn: Turn = None,
    crop: Crop = None,
    objective: Objective = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    images: ImageFolder = None,
    seed: Seed = Settings.seed,
    device: Device = Settings.device,
    int8: Int8 = False,
    tflite: Tflite = False,
    as_json: AsJson = False,
) -> None:
    """Train and export a given architecture on DATA."""
    arguments = dict(locals())
    from netwright.pipeline import api

    del arguments["as_json"]
    with _resumable():
        _show(api.train(**arguments), as_json)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise NetwrightError(f"Cannot read --set {text!r}: write it as NAME=VALUE.")
    name = name.replace("-", "_")
    with suppress(ValueError):
        return name, json.loads(value.lower())
    return name, value


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say("Stopped. Repeat the same command to resume from here.")
        raise typer.Exit(INTERRUPTED) from None


def _show(results: Result | list[Result], as_json: bool) -> None:
    from netwright.pipeline.api import is_follower

    if is_follower():
        return
    if as_json:
        print(json.dumps(results, indent=2, default=dict))
        return
    for result in results if isinstance(results, list) else [results]:
        print("\n" + result.summary())
