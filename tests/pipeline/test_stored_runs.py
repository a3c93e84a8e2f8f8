"""What a release stored must open in every later one. The fixtures are never regenerated."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

import netwright as nw
from netwright.data.dataset import survey
from netwright.data.listing import Reading
from netwright.export.runtime import Classifier, to_input
from netwright.pipeline.evaluation import evaluate_model
from netwright.pipeline.intake import reopen
from netwright.pipeline.reporting import rebuild_report
from netwright.pipeline.result import Result
from netwright.runs.folder import Run
from netwright.studies import read_trials

WIRED = {"method": "renas", "max_madds": "60k", "epochs": 60}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).parent.parent / "fixtures" / "format1", tmp_path / "stored")


def write_data(path):
    """The images that the wired run was made from, by arithmetic that no library's release changes."""
    labels = np.arange(90) % 2
    texture = (np.arange(90 * 8 * 8 * 3).reshape(90, 8, 8, 3) ** 2 % 10007) % 128
    texture[np.arange(90), :, :, labels] += 100
    np.savez(path, x=texture.astype(np.uint8), y=labels, class_names=["red", "green"])
    return path


def test_a_finished_run_loads_predicts_and_is_known_as_finished(stored):
    folder, data = stored / "wired", write_data(stored / "colours.npz")
    before = json.loads((folder / "result.json").read_text())
    assert dict(nw.search(data, out=folder, **WIRED)) == before
    assert Run(folder).get("format") == 1
    dataset, classifier = reopen(survey(data), Run(folder))[1], Classifier(folder)
    scores, _ = evaluate_model(folder, data, Reading())
    assert (scores["images"], scores["left_out"]) == (28, 62)
    images = dataset.prepared(dataset.test, classifier.size, classifier.crop_fraction)
    probabilities = classifier.probabilities(images)
    assert (probabilities.argmax(1) == dataset.labels[dataset.test]).mean() == before["test_accuracy"]
    loaded = nw.load(folder)(torch.from_numpy(to_input(images))).softmax(1)
    np.testing.assert_allclose(loaded.detach(), probabilities, atol=1e-4)


def test_a_run_that_was_stopped_before_its_outputs_finishes(stored):
    folder = stored / "wired"
    weights = (folder / "model.safetensors").read_bytes()
    for name in "result.json", "model.safetensors", "model.onnx":
        (folder / name).unlink()
    nw.search(write_data(stored / "colours.npz"), out=folder, **WIRED)
    assert (folder / "model.safetensors").read_bytes() == weights


def test_adding_int8_keeps_a_finished_runs_results(stored):
    folder = stored / "wired"
    before = json.loads((folder / "result.json").read_text())
    result = nw.search(write_data(stored / "colours.npz"), out=folder, int8=True, **WIRED)
    assert dict(result) == before | {"int8": result.int8} and result.int8["test_accuracy"] > 0.9


@pytest.mark.parametrize("unfinished", [["outcome"], ["outcome", "searched"]])
def test_an_unfinished_run_keeps_its_splits_framing_and_objective(stored, unfinished):
    run, data = Run(stored / "wired"), write_data(stored / "colours.npz")
    labels = run.get("outcome")["labels"]
    with closing(sqlite3.connect(run.database)) as connection, connection:
        connection.executemany("DELETE FROM facts WHERE name = ?", zip(unfinished))
    (unscaled := run.network_file("adapting.checkpoint")).touch()
    result = nw.search(data, out=run.folder, **WIRED)
    assert not unscaled.exists()
    assert run.get("outcome")["labels"] == labels and run.get("views") == ["mirror"]
    assert (result.objective, result.trained_on_validation) == ("accuracy", False)
    assert Classifier(run.folder).crop_fraction == 1 and result.test_accuracy > 0.9


def test_a_carving_runs_trials_and_report_open(stored):
    """This one is kept without its networks, which descend from pretrained weights."""
    result = Result(stored / "carved")
    assert len(read_trials(result.folder / "run.db")) == result.evaluations == 6
    assert "MobileNetV3-Small" in result.summary()
    assert f"{result.test_accuracy:.1%}" in rebuild_report(result.folder).read_text()


def test_a_study_continues(stored):
    space = nw.Space({"width": [16, 32, 64, 128], "op": ["conv", "pool"], "depth": [1, 2, 3]})
    with nw.Study(space, storage=stored / "study.db") as study:
        before = study.trials
        assert [trial.state for trial in before] == ["complete"] * 6 + ["failed", "pending"]
        study.optimize(lambda candidate: candidate["width"] * candidate["depth"], 12)
        assert study.trials[:7] == before[:7] and len(study.trials) == 12
