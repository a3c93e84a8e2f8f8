"""`netwright predict`: a label and its probability for each image."""

import glob
import json
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright.errors import NetwrightError
from netwright.progress import progress, say

BAR_FROM = 500  # images; fewer are done before a bar could be read

Model = Annotated[
    Path, typer.Argument(metavar="DIR", help="A finished run's folder, or an ONNX or .tflite file from it.")
]


def predict(
    model: Model,
    images: Annotated[
        list[str], typer.Argument(metavar="IMAGE...", help="Image files, patterns, or folders.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Print the likeliest label of each image, with its probability."""
    from netwright.data.images import UnreadableImageError
    from netwright.data.listing import printable
    from netwright.export.runtime import Classifier

    classifier = Classifier(model)
    paths = [path for argument in images for path in _expand(argument)]
    # A shell's pattern may also match files that are not images.
    named = {each for each in images if len(images) == 1 or _should_be_image(each)}
    rows: list[dict[str, Any]] = []
    bar = progress("Classifying", len(paths)) if len(paths) >= BAR_FROM else nullcontext(lambda count: None)
    with bar as advance:
        for path, outcome in zip(paths, classifier.classify_files(paths), strict=True):
            advance(1)
            if not isinstance(outcome, UnreadableImageError):
                row = {"path": path, "label": outcome.label, "probability": outcome.probability}
                rows.append(row | {"probabilities": outcome.probabilities} if as_json else row)
            elif path in named:
                raise UnreadableImageError(outcome.reason, printable(path))
            else:  # one stray file in a folder should not cost the answers for all the others
                say(f"Skipped {printable(path)}: {outcome.reason}.")
    if not rows:
        raise NetwrightError("None of the images can be read: save them as JPEG or PNG.")
    lines = (f"{printable(row['path'])}\t{printable(row['label'])}\t{row['probability']:.1%}" for row in rows)
    print(json.dumps(rows, indent=2) if as_json else "\n".join(lines))


def _should_be_image(argument: str) -> bool:
    from netwright.data.trees import IMAGE_SUFFIXES

    return argument.lower().endswith(IMAGE_SUFFIXES) or not os.path.exists(argument)  # noqa: PTH110


def _expand(argument: str) -> list[str]:
    """A file as it was typed, the images anywhere under a folder, or the files that match a pattern."""
    folder = Path(argument)
    if not os.path.exists(argument):  # noqa: PTH110 (a Path raises for * on Windows, whose shells pass it on)
        matches = sorted(glob.glob(argument, recursive=True))  # noqa: PTH207
        return [match for match in matches if Path(match).is_file()] or [argument]
    if not folder.is_dir():
        return [argument]
    from netwright.data.folders import image_files
    from netwright.data.trees import folder_tree

    if not (names := image_files(folder_tree(folder))):
        raise NetwrightError(f"{argument} holds no images: check the path.")
    return [str(folder / name) for name in names]
