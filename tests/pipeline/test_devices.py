"""Limits on RAM and flash, and model.tflite, from the command to the files."""

import json
import re
import shutil
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from photos import QUICK, SHAPES, draw
from typer.testing import CliRunner

import netwright as nw
from netwright.architectures.documents import read_architecture
from netwright.architectures.footprint import estimated_arena
from netwright.cli import app
from netwright.errors import NetwrightError
from netwright.export.latency import LITERT, LatencyProfile, measure_profile
from netwright.export.runtime import Classifier
from netwright.export.workload import Workload, workload

PI_PAGE = Path(__file__).parents[2] / "docs" / "raspberry-pi.md"


def as_json(*words):
    ended = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(ended.stdout)


def micro_agreement(file, arena):
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    lite, micro, generator = (
        Classifier(file),
        Interpreter.from_file(file, arena_size=arena),
        np.random.default_rng(7),
    )
    images, classes = np.stack([draw(shape, generator).resize([lite.size] * 2) for shape in SHAPES * 100]), []
    for image in images:
        micro.set_input((image[None].astype(int) - 128).astype(np.int8), 0)
        micro.invoke()
        classes.append(micro.get_output(0).argmax())
    assert len(set(classes)) > 1
    return np.mean(lite.probabilities(images).argmax(1) == classes)


def test_adding_tflite_only_exports_and_the_commands_take_the_file(finished, photos, tmp_path, monkeypatch):
    folder = shutil.copytree(finished.folder, tmp_path / "run")
    result, file = nw.search(photos, out=folder, tflite=True, **QUICK), folder / "model.tflite"
    assert dict(result) == dict(finished) | {"tflite": result.tflite}
    assert result.tflite["file_bytes"] == file.stat().st_size < result.file_bytes / 2
    assert "model.tflite" in result.summary()
    costs = as_json("cost", file)
    assert (costs["madds"], costs["arena_bytes"]) == (result.madds, result.tflite["arena_bytes"])
    assert costs["tflite_bytes"] <= as_json("cost", folder)["tflite_bytes"]
    exact, rounded = ([row["label"] for row in as_json("predict", each, photos)] for each in (folder, file))
    assert sum(map(str.__eq__, exact, rounded, strict=True)) > 0.9 * len(exact)
    assert as_json("evaluate", file, photos)["accuracy"] == result.tflite["test_accuracy"]
    if find_spec("tflite_micro"):
        assert micro_agreement(file, costs["arena_bytes"]) >= 0.98
    monkeypatch.chdir(folder)
    exec(re.search(r"```py\n(.*?)```", PI_PAGE.read_text(), re.S)[1], example := {})
    rows = as_json("predict", file, photos / "ring")
    assert [example["classify"](row["path"]) for row in rows] == [row["label"] for row in rows]
    whole = {name: (folder / name).read_bytes() for name in ("model.tflite", "model_data.c")}
    for name, content in whole.items():
        (folder / name).write_bytes(content[:1000])
        nw.search(photos, out=folder, **QUICK)
        assert (folder / name).read_bytes() == content


@pytest.mark.parametrize(
    "options",
    [QUICK | {"evaluations": 3, "epochs": 1}, {"method": "renas", "epochs": 1, "max_madds": "1M"}],
    ids=["carved", "wired"],
)
def test_ram_and_size_bind_the_tflite_file(options, photos, tmp_path):
    result = nw.search(photos, out=tmp_path, max_ram="28KiB", max_size="50KB", **options)
    size, arena = (tmp_path / "model.tflite").stat().st_size, result.tflite["arena_bytes"]
    assert 0.7 < max(size / 50_000, arena / (28 * 1024)) <= 1
    assert arena == estimated_arena(read_architecture(tmp_path))


def test_size_alone_binds_the_onnx_file_and_fixes_which_file_ships(photos, tmp_path, monkeypatch):
    options = {"method": "renas", "epochs": 1, "max_madds": "1M", "max_size": "80KB"}
    with monkeypatch.context() as patch:
        patch.setattr("netwright.architectures.limits.onnx_bytes", lambda architecture: 1)
        with pytest.raises(NetwrightError, match=r"model\.onnx would need"):
            nw.search(photos, out=tmp_path / "misjudged", **options | {"max_size": "10KB"})
    assert not (tmp_path / "misjudged" / "model.onnx").exists()
    result = nw.search(photos, out=tmp_path / "run", **options)
    assert result.tflite is None and 40_000 < (result.folder / "model.onnx").stat().st_size <= 80_000
    with pytest.raises(NetwrightError, match="--tflite was False and is now True"):
        nw.search(photos, out=result.folder, tflite=True, **options)


def test_what_cannot_work_is_refused_before_any_work(photos, tmp_path, monkeypatch):
    out, profile = tmp_path / "run", tmp_path / "profile.json"
    LatencyProfile("A test CPU", 1, (1e-7,) * len(Workload._fields), 120, 0.03, LITERT).save(profile)
    for options, remedy in (
        ({"max_ram": "4KiB"}, "No network fits --max-ram 4KiB"),
        ({"max_size": "256k"}, "1,024 bytes"),
        ({"max_latency": "1ms", "latency_profile": profile}, "add --tflite"),
    ):
        with pytest.raises(NetwrightError, match=remedy):
            nw.search(photos, out=out, **options)
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(NetwrightError, match="the tflite extra"):
        nw.search(photos, out=out, max_ram="256KiB")
    assert not out.exists()


def test_a_latency_limit_holds_for_the_tflite_file(photos, tmp_path, monkeypatch):
    monkeypatch.setattr("netwright.export.latency.LEAST_NETWORKS", 3)
    timed = measure_profile(seconds=1e-9, runtime=LITERT)
    by_madds = tuple(1e-6 * (name == "pointwise_madds") for name in Workload._fields)
    replace(timed, milliseconds=by_madds).save(tmp_path / "profile.json")
    options = QUICK | {"evaluations": 2, "epochs": 1, "latency_profile": tmp_path / "profile.json"}
    result = nw.search(photos, out=tmp_path / "run", max_latency="0.4ms", tflite=True, **options)
    assert result.tflite["latency_ms"] == pytest.approx(
        1e-6 * workload(nw.load(result).architecture).pointwise_madds
    )
    assert result.tflite["latency_ms"] <= 0.4 and "in LiteRT" in (result.folder / "report.html").read_text()
