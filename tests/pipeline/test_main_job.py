import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from photos import QUICK, SHAPES, netwright, write_photos
from PIL import Image

import netwright as nw
from netwright.architectures.documents import digest, from_document, read_architecture
from netwright.data.dataset import survey
from netwright.data.listing import VALIDATION
from netwright.export.latency import LatencyProfile
from netwright.export.workload import Workload
from netwright.pipeline.intake import reopen
from netwright.runs.folder import Run
from netwright.studies.store import read_trials


def test_the_result_holds_what_the_interface_promises(finished):
    result = json.loads((finished.folder / "result.json").read_text())
    assert result == dict(finished)
    assert (result["format"], result["method"], result["classes"]) == (2, "henas", list(SHAPES))
    assert (result["evaluations"], result["workers"]) == (6, 1)
    assert result["searched"]["madds"] <= 2_200_000 >= result["stock"]["madds"]
    assert result["searched"]["test_accuracy"] > 0.8
    assert result["test_accuracy"] == result[result["shipped"]]["test_accuracy"]
    assert all(trial.info["madds"] <= 2_200_000 for trial in read_trials(finished.folder / "run.db"))
    assert read_architecture(finished.folder).cost() == (result["madds"], result["params"])
    assert f"{result['test_accuracy']:.1%}" in finished.summary()
    assert not list(finished.folder.rglob("*.checkpoint"))


def test_the_onnx_file_and_pillow_alone_reproduce_the_accuracy_and_the_torch_model(finished):
    session = onnxruntime.InferenceSession(finished.folder / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    size, labels = int(metadata["size"]), json.loads(metadata["labels"])
    assert "crop_fraction" not in metadata
    with (finished.folder / "splits.csv").open(encoding="utf-8-sig") as file:
        paths = [Path(row["path"]) for row in csv.DictReader(file) if row["split"] == "test"]
    pixels = np.stack([Image.open(path).resize((size, size), Image.Resampling.BILINEAR) for path in paths])
    images = pixels.transpose(0, 3, 1, 2) / np.float32(255)
    (logits,) = session.run(None, {session.get_inputs()[0].name: images})
    right = [labels[row.argmax()] == path.parent.name for row, path in zip(logits, paths, strict=True)]
    assert np.mean(right) == finished.test_accuracy
    model = nw.load(finished.folder)
    assert model.classes == labels and not model.training
    np.testing.assert_allclose(model(torch.from_numpy(images)).detach(), logits, atol=1e-4)


def test_the_commands_that_use_a_finished_run(finished, photos, tmp_path):
    folder = shutil.copytree(finished.folder, tmp_path / "moved")
    paths = [photos / "ring" / "0.png", photos / "bar" / "0.png"]
    rows = json.loads(netwright("predict", folder, *paths, "--json").stdout)
    assert [(row["path"], row["label"]) for row in rows] == [(str(each), each.parent.name) for each in paths]
    scores = json.loads(netwright("evaluate", folder, photos, "--json").stdout)
    assert (scores["images"], scores["left_out"]) == (finished.test_images, 120 - finished.test_images)
    assert (scores["accuracy"], scores["mean_recall"]) == (finished.test_accuracy, finished.test_mean_recall)
    splits = json.loads(netwright("check", photos, "--json").stdout)["splits"]["test"]
    assert (splits["images"], splits["groups"]) == (finished.test_images, finished.test_groups)
    cost = json.loads(netwright("cost", folder / "architecture.json", "--json").stdout)
    assert (cost["madds"], cost["params"]) == (finished.madds, finished.params) and cost["latency_ms"] > 0
    (folder / "report.html").unlink()
    assert netwright("report", folder).returncode == 0
    assert f"{finished.test_accuracy:.1%}" in (folder / "report.html").read_text()


def test_repeating_a_finished_run_prints_its_summary_and_writes_nothing(finished, photos):
    stamps = {
        path: path.stat().st_mtime_ns for path in finished.folder.rglob("*.*") if path.suffix != ".lock"
    }
    repeated = netwright("search", photos, out=finished.folder, **QUICK)
    assert (repeated.returncode, repeated.stdout.strip()) == (0, finished.summary())
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}


@pytest.mark.parametrize(
    ("mistakes", "shipped", "other"), [(1, "searched", "stock"), (99, "stock", "searched")]
)
def test_the_stock_network_is_shipped_only_if_clearly_better(
    finished, photos, tmp_path, mistakes, shipped, other
):
    run = Run(shutil.copytree(finished.folder, tmp_path / "run"))
    labels = reopen(survey(photos), run)[1].labels[np.array(run.get("division")["splits"]) == VALIDATION]
    for role, wrong in ("searched", mistakes), ("stock", 0):
        record = run.get(role)
        record["validation"]["predictions"] = ((labels + (np.arange(len(labels)) < wrong)) % 3).tolist()
        run.put({role: record, "outcome": None})
    result = nw.search(photos, out=run.folder, **QUICK)
    assert result.shipped == shipped and nw.load(result).architecture.cost().madds == result[shipped]["madds"]
    assert ("You got the stock" in result.summary()) == (shipped == "stock")
    assert {path.stem: path.stat().st_size for path in run.folder.glob("*.onnx")} == {
        "model": result[shipped]["file_bytes"],
        other: result[other]["file_bytes"],
    }


def test_test_labels_change_neither_the_network_nor_its_weights(tmp_path):
    weights, accuracies = [], []
    for names in SHAPES, SHAPES[1:] + SHAPES[:1]:
        root = tmp_path / names[0]
        write_photos(root / "train", 25)
        write_photos(root / "unlabelled", 5, seed=1)
        (root / "test").mkdir()
        for shape, name in zip(SHAPES, names, strict=True):
            (root / "unlabelled" / shape).rename(root / "test" / name)
        (root / "unlabelled").rmdir()
        result = nw.search(root, out=tmp_path / f"run-{names[0]}", **QUICK | {"evaluations": 2})
        weights.append((result.folder / "model.safetensors").read_bytes())
        accuracies.append(result.test_accuracy)
    assert weights[0] == weights[1] and accuracies[0] > accuracies[1]


def test_a_later_budget_reuses_the_parent_and_gets_a_control_and_int8(finished, photos, tmp_path):
    options = QUICK | {"max_madds": "1.5M", "max_params": "300k", "evaluations": 3}
    result = nw.search(photos, out=tmp_path, reuse=finished.folder, control=True, int8=True, **options)
    parents = [(each.folder / "networks" / "parent.safetensors").read_bytes() for each in (result, finished)]
    assert parents[0] == parents[1]
    assert result.evaluations == 3 < len(read_trials(tmp_path / "run.db"))
    assert len(read_trials(tmp_path / "control.db")) == 3
    for role in "searched", "control":
        assert result[role]["madds"] <= 1_500_000 and result[role]["params"] <= 300_000
    assert "No stock network fits" in " ".join(result.summary().split())
    assert result.stock is None and result.int8["file_bytes"] < result.file_bytes
    with pytest.raises(nw.NetwrightError, match="has --seed 0"):
        nw.search(photos, out=tmp_path / "other", reuse=finished.folder, seed=1, **options)


def test_one_command_delivers_several_budgets_from_one_parent(photos, tmp_path):
    options = {"weights": QUICK["weights"], "evaluations": 2, "epochs": 1}
    done = netwright(
        "search", photos, "--max-madds=1.2M", "--max-madds=1500k", "--json", out=tmp_path, **options
    )
    larger, smaller = json.loads(done.stdout)
    assert smaller["madds"] <= 1_200_000 < larger["madds"] <= 1_500_000
    parents = {
        (tmp_path / name / "networks" / "parent.safetensors").read_bytes() for name in ("1.2M", "1.5M")
    }
    assert len(parents) == 1
    again = nw.search_budgets(photos, out=tmp_path, max_madds=["1.5M", 1_200_000], **options)
    assert list(map(dict, again)) == [larger, smaller]
    with pytest.raises(nw.NetwrightError, match="exactly one of"):
        nw.search_budgets(photos, out=tmp_path, max_madds=["1M", "2M"], max_params=["1M", "2M"])
    with pytest.raises(nw.NetwrightError, match="holds a run for one budget"):
        nw.search_budgets(photos, out=tmp_path / "1.2M", max_madds=["1M", "2M"])


def test_a_latency_limit_from_another_devices_profile_is_kept(finished, photos, tmp_path):
    profile = LatencyProfile("a slow board", 1, (1e-6,) * len(Workload._fields), 120, 0.05)
    profile.save(tmp_path / "board.json")
    limit = 0.7 * profile.predict(read_architecture(finished.folder))
    limits = {"max_madds": None, "max_latency": limit, "latency_profile": tmp_path / "board.json"}
    result = nw.search(photos, out=tmp_path / "run", reuse=finished.folder, int8=True, **QUICK | limits)
    assert result.latency_ms == profile.predict(read_architecture(result.folder)) <= limit
    assert result.int8["latency_ms"] is None and "time the int8 file" in " ".join(result.summary().split())


def test_a_latency_limit_is_timed_here_and_the_better_of_two_stock_networks_is_chosen(
    finished, photos, tmp_path, monkeypatch
):
    """The profile is made up and the limit is generous, but each network is timed for real."""
    profile = LatencyProfile("this machine", 1, (1e-6,) * len(Workload._fields), 120, 0.05)
    monkeypatch.setattr("netwright.pipeline.execute.measure_profile", lambda **options: profile)
    options = QUICK | {"max_madds": "7.5M", "max_latency": "500ms", "evaluations": 2, "epochs": 1}
    result = nw.search(photos, out=tmp_path, reuse=finished.folder, **options)
    run = Run(tmp_path)
    losses = {name: run.get(f"trial/mobilenetv3-{name.lower()}") for name in ("Small", "Large")}
    assert result.stock["name"] == f"MobileNetV3-{min(losses, key=losses.get)}"
    for role in "searched", "stock":
        shape = from_document(run.get(role)["architecture"])
        assert result[role]["latency_ms"] == run.get(f"latency/{digest(shape)}") != profile.predict(shape)
        assert 0 < result[role]["latency_ms"] <= 500


def test_a_found_architecture_trains_again_on_other_classes(finished, tmp_path):
    data = write_photos(tmp_path / "data", 30)
    shutil.rmtree(data / "ring")
    result = nw.train(finished.folder / "architecture.json", data, out=tmp_path / "run", epochs=2)
    assert result.architecture == finished.architecture | {"classes": 2}
    assert (result.method, result.stock, result.evaluations) == ("given", None, 0)
    assert result.test_accuracy > 0.8
