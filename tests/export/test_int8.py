"""The quantiser, and both files that are written from it."""

import re
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from export.export_samples import pictures, settled

from netwright.architectures.footprint import estimated_arena, onnx_bytes, tflite_bytes
from netwright.architectures.parents import EFFICIENT, SMALL
from netwright.architectures.wired import Dag, WiredArchitecture
from netwright.errors import NetwrightError
from netwright.export import rounding
from netwright.export.c_source import c_source
from netwright.export.latency import LITERT, measure_latency, timing_file
from netwright.export.onnx import export_onnx
from netwright.export.quantiser import Quantiser
from netwright.export.runtime import Classifier, to_input
from netwright.export.session import LiteSession, open_session
from netwright.export.tflite import read_arena_bytes
from netwright.networks.build import build

LINKS = (0, 0, 1, 0), (0, 1, 1, 1), (1, 1, 2, 0), (0, 0, 2, 0), (1, 0, 2, 1), (0, 1, 2, 1)
DAG = Dag(2, ("conv3", "separable5", "conv3"), LINKS)


def shallow(parent, **changes):
    return replace(parent.architecture, stages=parent.architecture.stages[:3], classes=4, head=64, **changes)


SHAPES = {
    "hardswish": shallow(SMALL, resolution=32, hidden=48, hidden_bias=False),
    "odd sides": shallow(SMALL, resolution=35, hidden=0, activation="relu", channels=1),
    "silu": shallow(EFFICIENT, resolution=32),
    "wired": WiredArchitecture(16, 4, 16, 1, (16, 32), (1, 2), (DAG, DAG)),
}


@cache
def sample(name):
    """A network with a normalisation of its own, its quantised form, other images, and their logits."""
    shape = SHAPES[name]
    model = build(shape)
    images, unseen = (pictures(128, shape.resolution, shape.channels, seed) for seed in (0, 1))
    model.standardise.mean.copy_(torch.tensor([200, 60, 130][: shape.channels]).view(1, -1, 1, 1) / 255)
    model.standardise.deviation.mul_(2)
    settled(model, images)
    with torch.no_grad():
        model.classifier.bias -= model(torch.from_numpy(to_input(images))).mean(0)  # so that the answers vary
        exact = model(torch.from_numpy(to_input(unseen))).numpy()
    return model, rounding.Rounded(Quantiser(model, images), images[:8], repaired=False), unseen, exact


def facts(name, labels="abcd"):
    return {"labels": list(labels), "size": SHAPES[name].resolution, "crop_fraction": 0.875}


def error(logits, exact):
    return np.abs(logits - exact).mean() / exact.std()


@pytest.mark.parametrize("name", SHAPES)
def test_unrounded_the_integer_steps_compute_the_network(name):
    _, network, unseen, exact = sample(name)
    assert error(network.quantiser.logits(unseen, rounds=False), exact) < 1e-3


@pytest.mark.parametrize("name", SHAPES)
def test_both_files_follow_the_float_network_and_keep_their_estimates(name, tmp_path):
    model, network, unseen, exact = sample(name)
    shape, files = model.architecture, {"model.int8.onnx": network.onnx, "model.tflite": network.tflite}
    for file, write in files.items():
        (tmp_path / file).write_bytes(write(facts(name)))
        classifier = Classifier(tmp_path / file)
        assert (classifier.facts, classifier.channels) == (facts(name), shape.channels)
        assert 0 < error(classifier._logits(unseen), exact) < 0.2
    onnx.checker.check_model(tmp_path / "model.int8.onnx", full_check=True)
    sizes = {"size": shape.resolution, "channels": shape.channels}
    export_onnx(model, tmp_path / "model.onnx", **sizes, classes="abcd", samples=to_input(unseen[:1]))
    for file, estimate in ("model.tflite", tflite_bytes), ("model.onnx", onnx_bytes):
        assert 0.85 < (tmp_path / file).stat().st_size / estimate(shape) <= 1


@pytest.mark.parametrize("name", SHAPES)
def test_tflite_micro_agrees_with_litert_inside_the_stated_arena(name, capfd):
    micro = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    _, network, unseen, _ = sample(name)
    content, arena, classes = network.tflite(facts(name)), estimated_arena(SHAPES[name]), []
    interpreter = micro.Interpreter.from_bytes(content, arena_size=arena)
    for image in unseen:
        interpreter.set_input((image[None].astype(int) - 128).astype(np.int8), 0)
        interpreter.invoke()
        classes.append(interpreter.get_output(0).argmax())
    logits = LiteSession(content).logits(unseen)
    # An untrained network is nearly undecided on many images, as a trained one is on few.
    clear = np.diff(np.sort(logits))[:, -1] > 0.4 * logits.std()
    assert clear.mean() > 0.5 and len(set(classes)) > 2
    assert np.mean((logits.argmax(1) == classes)[clear]) >= 0.98
    interpreter.print_allocations()
    used = int(re.search(r"total (\d+)", capfd.readouterr().err)[1])
    assert used <= arena == read_arena_bytes(content) <= 1.05 * used


def test_channels_whose_ranges_differ_300_fold_and_a_dead_filter_lose_nothing():
    model, network, unseen, exact = sample("hardswish")
    lopsided = build(model.architecture).eval()
    lopsided.load_state_dict(model.state_dict())
    block = lopsided.blocks[1]
    with torch.no_grad():
        factors = torch.logspace(0, 2.5, len(block.depthwise.norm.weight))
        for each in block.depthwise.norm.parameters():
            each *= factors
        block.project.conv.weight /= factors.view(1, -1, 1, 1)
        lopsided.head.conv.weight[0] = 1e-30
        wanted = lopsided(torch.from_numpy(to_input(unseen))).numpy()
    content = replace(network, quantiser=Quantiser(lopsided, pictures(128, 32))).tflite({})
    assert error(LiteSession(content).logits(unseen), wanted) < 1.3 * error(
        network.quantiser.logits(unseen), exact
    )


def test_rounding_is_repaired_only_where_it_costs_accuracy(monkeypatch):
    model, network, unseen, exact = sample("wired")
    monkeypatch.setattr("netwright.export.quantiser.HEADROOM", 0.3)
    monkeypatch.setattr(rounding, "REPAIR_STEPS", 60)
    images = pictures(128, 16)
    coarse = Quantiser(model, images).logits(unseen)
    assert not rounding.rounded(model, lambda count: images, unseen, coarse.argmax(1)).repaired
    network = rounding.rounded(model, lambda count: images, unseen, exact.argmax(1))
    logits = open_session(network.onnx({})).run(None, {"images": to_input(unseen)})[0]
    assert network.repaired and error(logits, exact) < 0.97 * error(coarse, exact)


def test_a_file_that_computes_something_else_is_refused(monkeypatch):
    monkeypatch.setattr(rounding, "tflite_file", lambda layers, facts: timing_file(SHAPES["wired"], LITERT))
    with pytest.raises(NetwrightError, match="not written"):
        sample("wired")[1].tflite({})


@pytest.mark.parametrize("name", SHAPES)
def test_the_file_for_timing_runs_and_has_the_real_ones_shapes(name):
    content = timing_file(SHAPES[name], LITERT)
    assert measure_latency(content, seconds=0) > 0
    assert read_arena_bytes(content) == estimated_arena(SHAPES[name])


@pytest.mark.parametrize("compiler", [["gcc", "-std=c11"], ["g++", "-std=c++11"]], ids=["C", "C++"])
def test_the_c_source_compiles_to_the_same_bytes_and_labels(compiler, tmp_path):
    if not shutil.which(compiler[0]):
        pytest.skip("no compiler")
    labels = ['"}; */ #error\n', "why??/", "é1\\", "向日葵 %s"]
    content = sample("wired")[1].tflite(facts("wired", labels))
    for name, text in c_source(content).items():
        (tmp_path / name).write_bytes(text)
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "model_data.h"
        int main(void) {
            printf("%d %d|", MODEL_SIZE, MODEL_ARENA_BYTES);
            for (int n = 0; n < MODEL_CLASSES; n++) printf("%s|", model_labels[n]);
            fwrite(model_data, 1, MODEL_DATA_BYTES, stdout);
            return (size_t)model_data % 16 || !(MODEL_OUTPUT_SCALE > 0);
        }""")
    subprocess.run([*compiler, "-Wall", "-Werror", "main.c", "model_data.c"], cwd=tmp_path, check=True)
    words = [f"16 {estimated_arena(SHAPES['wired'])}", *labels, ""]
    assert subprocess.check_output([tmp_path / "a.out"]) == "|".join(words).encode() + content
