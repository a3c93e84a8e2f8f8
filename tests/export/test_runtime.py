import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from export.export_samples import export, pictures, save_colour
from PIL import Image
from torch import nn

from netwright.cli.evaluate import evaluate
from netwright.cli.predict import predict
from netwright.data.dataset import open_labelled
from netwright.errors import NetwrightError
from netwright.export import runtime
from netwright.export.runtime import Classifier

COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}  # not in alphabetical order


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A finished run whose model names the strongest colour."""
    folder = tmp_path_factory.mktemp("run")
    export(
        nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
        folder / "model.onnx",
        pictures(3, 8),
        list(COLOURS),
    )
    return folder


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(runtime, "CHUNK", 5)
    monkeypatch.setattr(runtime, "BATCH", 2)


def printed(capsys):
    return json.loads(capsys.readouterr().out)


def test_predict_keeps_the_order_and_the_paths_as_typed(run, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = [list(COLOURS)[number * number % 5 % 3] for number in range(12)]
    paths = [f"./é {12 - number}.png" for number in range(12)]
    for path, label in zip(paths, labels, strict=True):
        save_colour(Path(path), COLOURS[label])
    predict(run, paths, as_json=True)
    probability = pytest.approx(np.e / (np.e + 2))
    every = dict.fromkeys(COLOURS, pytest.approx(1 / (np.e + 2)))
    assert printed(capsys) == [
        {
            "path": path,
            "label": label,
            "probability": probability,
            "probabilities": every | {label: probability},
        }
        for path, label in zip(paths, labels, strict=True)
    ]


def test_predict_expands_patterns_and_passes_over_other_files(run, tmp_path, capsys):
    paths = [str(save_colour(tmp_path / f"{name}.png", COLOURS[name])) for name in ("blue", "red")]
    (notes := tmp_path / "notes.txt").write_text("Taken on Monday")
    for arguments in [f"{tmp_path}/*"], [paths[0], str(notes), paths[1]]:
        predict(run, arguments, as_json=True)
        said = capsys.readouterr()
        assert [row["path"] for row in json.loads(said.out)] == paths and "notes.txt" in said.err
    for alone in notes, f"{tmp_path}/*.jpg":
        with pytest.raises(NetwrightError, match="Cannot read"):
            predict(run, [str(alone)])


def test_a_damaged_file_is_skipped_in_a_folder_and_an_error_when_named(run, tmp_path, capsys):
    good = save_colour(tmp_path / "deep" / "b.png", COLOURS["blue"])
    save_colour(tmp_path / ".hidden" / "c.png", COLOURS["red"])
    (tmp_path / "a.jpg").write_text("no picture")
    (tmp_path / "README.txt").write_text("notes")
    predict(run, [str(tmp_path)])
    output = capsys.readouterr()
    assert output.out == f"{good}\tblue\t57.6%\n"
    assert "a.jpg: not an image" in output.err and "README" not in output.err
    for name, cause in (("a.jpg", "not an image"), ("missing.jpg", "no such file")):
        with pytest.raises(NetwrightError, match=f"{name} .{cause}"):
            predict(run, [str(good), str(tmp_path / name)], as_json=True)
    assert not capsys.readouterr().out


def test_what_is_not_a_finished_run_is_named(run, tmp_path):
    with pytest.raises(NetwrightError, match="does not exist"):
        Classifier(tmp_path / "nowhere")
    with pytest.raises(NetwrightError, match="finish"):
        Classifier(tmp_path)
    (tmp_path / "model.onnx").write_bytes((run / "model.onnx").read_bytes()[:50])
    with pytest.raises(NetwrightError, match="not a model"):
        Classifier(tmp_path)


def test_evaluate_matches_classes_by_name(run, tmp_path, capsys):
    for number, (label, colour) in enumerate([("blue", "blue")] * 5 + [("green", "green"), ("green", "red")]):
        save_colour(tmp_path / label / f"{number}.png", COLOURS[colour])
    (tmp_path / "blue" / "empty.png").touch()
    evaluate(run, str(tmp_path), as_json=True)
    result = printed(capsys)
    assert (result["accuracy"], result["images"], result["split"]) == (pytest.approx(6 / 7), 7, "all")
    assert result["mean_recall"] == 0.75
    assert result["baseline"] == {"class": "blue", "accuracy": pytest.approx(5 / 7), "mean_recall": 0.5}
    assert result["class_accuracies"] == {"blue": 1, "green": 0.5}
    assert len(result["skipped"]) == 1
    save_colour(tmp_path / "purple" / "0.png", (99, 0, 99))
    with pytest.raises(NetwrightError, match="does not know: 'purple'"):
        evaluate(run, str(tmp_path))


def test_top5_counts_the_five_likeliest_of_more_than_five_classes(run, tmp_path, capsys):
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 4 * 4, 7))
    model[1].bias.data = 100 * torch.arange(7.0)
    path = export(model, tmp_path / "model.onnx", pictures(3, 4), list("abcdefg"))
    for label in "abcg":
        save_colour(tmp_path / "data" / label / "0.png", COLOURS["red"])
    evaluate(path, str(tmp_path / "data"), as_json=True)
    result = printed(capsys)
    assert (result["accuracy"], result["top5_accuracy"]) == (0.25, 0.5)
    evaluate(
        run, str(save_colour(tmp_path / "few" / "red" / "0.png", COLOURS["red"]).parents[1]), as_json=True
    )
    assert printed(capsys)["top5_accuracy"] is None


@pytest.mark.parametrize("split", ["test", "validation"])
def test_evaluate_uses_a_given_held_out_split_and_says_so(run, tmp_path, capsys, split):
    for name in ("train/red/a.png", "train/blue/b.png", "train/purple/c.png", f"{split}/red/d.png"):
        save_colour(tmp_path / name, COLOURS["red"])
    evaluate(run, str(tmp_path))
    assert f"Accuracy 100.0% (1 of 1) and mean recall 100.0% on the {split} split." in capsys.readouterr().out


@pytest.mark.parametrize("crop_fraction", [None, 0.8])
def test_the_model_file_and_the_documented_recipe_alone_give_the_same_answers(tmp_path, crop_fraction):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, 2))
    path = export(model, tmp_path / "model.onnx", pictures(3, 12), ["a", "b"], crop_fraction)
    for number, pixels in enumerate(pictures(11, (41, 30))):
        file = tmp_path / "data" / "ab"[number % 2] / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.swapaxes(0, number % 2)).save(file)
    dataset = open_labelled(tmp_path / "data")
    ours = Classifier(path).classify_dataset(dataset, np.arange(11))
    manual = (Path(__file__).parents[2] / "docs" / "deploying.md").read_text(encoding="utf-8")
    recipe = next(block for block in manual.split("```")[1::2] if "import onnxruntime" in block)
    recipe = recipe.removeprefix("python").replace("runs/flowers/", "").partition("print(")[0]
    code = f"import sys\n{recipe}print(json.dumps(list(map(classify, sys.argv[1:]))))"
    theirs = json.loads(subprocess.check_output([sys.executable, "-c", code, *dataset.names], cwd=tmp_path))
    assert [label for label, _ in theirs] == ["ab"[index] for index in ours.classes]
    assert [probability for _, probability in theirs] == pytest.approx(ours.probabilities, abs=1e-6)


def test_grey_and_colour_meet_but_other_channel_counts_are_refused(run, tmp_path):
    model = nn.Sequential(nn.AdaptiveAvgPool2d((1, 2)), nn.Flatten())
    grey_model = Classifier(export(model, tmp_path / "grey.onnx", pictures(3, 8, channels=1), "ab"))
    grey = pictures(3, 8, channels=1)
    for classifier in (grey_model, Classifier(run)):
        assert classifier.probabilities(grey) == pytest.approx(
            classifier.probabilities(grey.repeat(3, axis=3))
        )
    with pytest.raises(NetwrightError, match="3 channels and these have 5"):
        Classifier(run).probabilities(pictures(3, 8, channels=5))
    with pytest.raises(NetwrightError, match="give uint8"):
        Classifier(run).probabilities(pictures(3, 8) / 255)


def test_predicting_loads_nothing_slow_and_sends_no_usage_reports(run, tmp_path):
    code = """
import os, sys
def refuse_telemetry(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.addaudithook(refuse_telemetry)
sys.modules.update(dict.fromkeys(["torch", "onnx", "scipy", "sklearn", "matplotlib"]))
from netwright.cli.predict import predict
predict(sys.argv[1], sys.argv[2:])
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    image = save_colour(tmp_path / "a.png", COLOURS["green"])
    assert b"\tgreen\t" in subprocess.check_output([sys.executable, "-c", code, run, image], env=environment)
