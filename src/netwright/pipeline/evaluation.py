"""Score a finished model on labelled images that it was not trained on. No torch."""

from pathlib import Path
from typing import Any

import numpy as np

from netwright.data.dataset import Labelled, open_labelled
from netwright.data.listing import SPLIT_NAMES, TEST, TRAIN, VALIDATION, Reading, printable, some
from netwright.errors import NetwrightError
from netwright.export.runtime import Classifier
from netwright.metrics import FEWEST_FOR_TOP5, Answers
from netwright.pipeline.format1 import drawn_splits
from netwright.progress import progress, say
from netwright.report.figures import baseline_figures, baseline_sentence, baseline_warning, recall_line
from netwright.runs import state
from netwright.runs.folder import Run


def evaluate_model(model: Path, source: str, reading: Reading) -> tuple[dict[str, Any], str]:
    """The figures as a document, and in words."""
    classifier = Classifier(model)
    data = open_labelled(source, reading, classifier.levels)
    indices, split, trained = unseen_images(classifier, data, source)
    numbers = {name: number for number, name in enumerate(classifier.labels)}
    present = [data.classes[label] for label in np.unique(data.labels[indices])]
    if unknown := [name for name in present if name not in numbers]:
        raise NetwrightError(
            f"{source} has classes that the model does not know: {some(map(repr, unknown))}. "
            f"Remove them, or rename them to the model's: {some(map(repr, classifier.labels))}."
        )
    with progress("Classifying", len(indices)) as advance:
        predictions = classifier.classify_dataset(data, indices, advance)
    for notice in data.listing.notices:
        say(printable(notice))
    if data.skipped:
        say(f"Skipped {some((f'{path} ({reason})' for path, reason in data.skipped), most=3)}.")
    if trained.any():
        say(f"Left out {trained.sum():,} images that the model was trained on.")
    labels, known = np.array([numbers.get(name, -1) for name in data.classes]), data.known_groups[indices]
    groups = np.where(known < 0, known.max() + 1 + np.arange(len(indices)), known)
    answers, classes = Answers(labels[data.labels[indices]], predictions.classes, groups), classifier.labels
    recalls, top5 = {classes[n]: each for n, each in answers.recalls.items()}, predictions.top5_accuracy
    document = {
        "accuracy": answers.score(balanced=False),
        "mean_recall": answers.score(balanced=True),
        "top5_accuracy": top5(answers.labels),
        "images": len(indices),
        "split": "all" if split is None else SPLIT_NAMES[split],
        "left_out": int(trained.sum()),
        "class_accuracies": recalls,
        "baseline": baseline_figures(answers, classes),
        "skipped": [record._asdict() for record in data.skipped],
    }
    scope = "all images, as the data has no held-out split"
    if split is not None or trained.any():
        scope = f"the {document['split']} split" if split else "the images that it was not trained on"
    figures = (
        f"Accuracy {document['accuracy']:.1%} ({answers.correct.sum():,} of {len(indices):,}) "
        f"and mean recall {document['mean_recall']:.1%} on {scope}."
    )
    if len(classes) >= FEWEST_FOR_TOP5:
        figures += f" Top-5 accuracy {document['top5_accuracy']:.1%}."
    lines = [figures, recall_line(answers, classes)]
    if len(recalls) > 1:
        lines.insert(1, baseline_sentence(answers, classes))
        if warning := baseline_warning(answers, classes, balanced=True):
            lines.insert(0, f"{warning}.")
    return document, "\n".join(map(printable, lines))


def unseen_images(
    classifier: Classifier, data: Labelled, source: str
) -> tuple[np.ndarray, int | None, np.ndarray]:
    """The rows to score, the split that they are from, and which images of that were trained on."""
    split = next((each for each in (TEST, VALIDATION) if each in data.given), None)
    chosen = np.ones(len(data.given), bool) if split is None else data.given == split
    trained = chosen & _trained_on(Run(classifier.path.parent), data)
    if not len(indices := np.flatnonzero(chosen & ~trained)):
        raise NetwrightError(f"The model was trained on all these images of {source}: give other images.")
    return indices, split, trained


def _trained_on(run: Run, data: Labelled) -> np.ndarray:
    """Which images the run beside the model trained on, by their content."""
    if run.begun() and (digests := run.get(state.TRAINED_ON)):
        return np.isin(data.digests, np.array(digests, np.uint64)).sum(axis=1) > 0
    if (
        run.get(state.FINGERPRINT) == data.fingerprint
    ):  # format 1 stored no list, but its draw can be repeated
        return drawn_splits(data, run[state.SETTINGS]["seed"]) == TRAIN
    say("No list of this model's training images lies beside it, so none can be left out.")
    return np.zeros(len(data.given), bool)
