"""Whether the reported figures hold on other objects of the same classes.

    python -m benchmarks.accuracy.new_images runs/new grocery.zip signs.zip --max-madds 20M

Each dataset is searched with default settings and any further options. Where NAME-fresh lies beside NAME,
the delivered model is then scored on it, and nothing is chosen by that score. Everything resumes.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import numpy as np

from netwright.data.dataset import open_labelled
from netwright.export.runtime import Classifier
from netwright.files import read_json
from netwright.metrics import Answers

BINS = 15


def calibration_error(confidences: np.ndarray, correct: np.ndarray) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(BINS * confidences, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - correct)).sum() / len(bins))


def on_fresh_images(folder: Path, source: Path) -> list[str]:
    classifier = Classifier(folder)
    data = open_labelled(source, levels=classifier.levels)
    everything = np.arange(len(data.labels))
    said = classifier.classify_dataset(data, everything)
    labels = np.array([classifier.labels.index(name) for name in data.classes])[data.labels]
    answers = Answers(labels, said.classes, everything)
    scores = (f"{answers.score(balanced):.1%}" for balanced in (False, True))
    return [*scores, f"{calibration_error(said.probabilities, answers.correct):.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    arguments, passed = parser.parse_known_args()
    print("| Data | Delivered | Framing | Reported accuracy | Reported mean recall | Fresh | Fresh | ECE |")
    for source in arguments.data:
        folder, fresh = arguments.out / source.stem, source.with_stem(f"{source.stem}-fresh")
        if not (folder / "result.json").exists():
            command = [sys.executable, "-m", "netwright", "search", source, "--out", folder, *passed]
            subprocess.run(command, check=True, stdout=sys.stderr)
        result = read_json(folder / "result.json")
        cells = [source.stem, result["shipped"], "centre" if Classifier(folder).crop_fraction else "whole"]
        cells += [f"{result.get(name, np.nan):.1%}" for name in ("test_accuracy", "test_mean_recall")]
        print(
            "|",
            " | ".join(cells + (on_fresh_images(folder, fresh) if fresh.exists() else [])),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
