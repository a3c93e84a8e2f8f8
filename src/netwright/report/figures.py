"""A model's figures beside the majority-class baseline, for a run's summary and for `evaluate` alike."""

from collections.abc import Sequence
from typing import Any

from netwright.metrics import Answers

CLASSES_SHOWN = 20


def baseline_figures(answers: Answers, classes: Sequence[str]) -> dict[str, Any]:
    majority = answers.majority
    return {
        "class": classes[majority.predictions[0]],
        "accuracy": majority.score(balanced=False),
        "mean_recall": majority.score(balanced=True),
    }


def baseline_sentence(answers: Answers, classes: Sequence[str]) -> str:
    return (
        'Always answering "{class}" would give an accuracy of {accuracy:.1%} and a mean recall of '
        "{mean_recall:.1%}."
    ).format_map(baseline_figures(answers, classes))


def baseline_warning(answers: Answers, classes: Sequence[str], balanced: bool) -> str | None:
    """What must be said first of a model that does not clearly beat the baseline."""
    always = f'always answering "{baseline_figures(answers, classes)["class"]}"'
    return {
        "better": None,
        "unsure": f"The model is ahead of {always}, but there are too few test objects to be sure",
        "no better": f"On these images the model is no better than {always}",
    }[answers.against_majority(balanced)]


def recall_line(answers: Answers, classes: Sequence[str]) -> str:
    ranked = sorted(answers.recalls.items(), key=lambda item: item[1])
    shown = ", ".join(f"{classes[label]} {recall:.1%}" for label, recall in ranked[:CLASSES_SHOWN])
    more = f", and {len(ranked) - CLASSES_SHOWN:,} more" if len(ranked) > CLASSES_SHOWN else ""
    return f"Recall of each class, weakest first: {shown}{more}."
