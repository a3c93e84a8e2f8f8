"""`netwright evaluate`: the accuracy of a finished model on other data."""

import json
from typing import Annotated

import typer

from netwright.cli.predict import Model
from netwright.errors import NetwrightError
from netwright.progress import progress, say


def evaluate(
    model: Model,
    data: Annotated[str, typer.Argument(help="Labelled images, in any form that `search` takes.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Print a model's accuracy on the test split of DATA, or on all of it if it has none."""
    import numpy as np

    from netwright.data.dataset import open_labelled
    from netwright.data.listing import some
    from netwright.export.runtime import Classifier

    classifier = Classifier(model)
    labelled = open_labelled(data)
    split = "test" if "test" in labelled.given_splits else "all"
    indices = np.flatnonzero([split in ("all", given) for given in labelled.given_splits])
    present, labels = np.unique(labelled.labels[indices], return_inverse=True)
    names = [labelled.classes[label] for label in present]
    numbers = {name: number for number, name in enumerate(classifier.labels)}
    if unknown := [name for name in names if name not in numbers]:
        raise NetwrightError(
            f"{data} has classes that the model does not know: {some(map(repr, unknown))}. "
            f"Remove them, or rename them to the model's: {some(map(repr, classifier.labels))}."
        )
    with progress("Classifying", len(indices)) as advance:
        predictions = classifier.classify_dataset(labelled, indices, advance)
    truth = np.array([numbers[name] for name in names])[labels]
    correct, top5 = predictions.classes == truth, predictions.top5_accuracy(truth)
    if labelled.skipped:
        say(f"Skipped {some((f'{path} ({reason})' for path, reason in labelled.skipped), most=3)}.")
    by_class = np.bincount(labels, correct) / np.bincount(labels)
    document = {
        "accuracy": float(correct.mean()),
        "top5_accuracy": top5,
        "images": len(indices),
        "split": split,
        "class_accuracies": dict(zip(names, by_class.tolist(), strict=True)),
        "skipped": [record._asdict() for record in labelled.skipped],
    }
    scope = "the test split" if split == "test" else "all images, since the data has no test split"
    line = f"Accuracy {correct.mean():.1%} ({correct.sum():,} of {len(indices):,}) on {scope}."
    line += "" if top5 is None else f" Top-5 accuracy {top5:.1%}."
    print(json.dumps(document, indent=2) if as_json else line)
