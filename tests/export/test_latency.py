import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from netwright.architectures.parents import SMALL
from netwright.cli.profile import profile
from netwright.errors import NetwrightError
from netwright.export import latency
from netwright.export.graph import timing_graph
from netwright.export.latency import LatencyProfile, fit_profile, measure_latency, random_architecture
from netwright.export.workload import Workload, workload

PROFILE = LatencyProfile("A test CPU", 2, tuple(1e-7 * np.arange(len(Workload._fields))), 120, 0.03)


def test_the_fit_sees_through_a_machine_that_was_busy_a_third_of_the_time():
    generator = np.random.default_rng(0)
    architectures = [random_architecture(generator) for _ in range(300)]
    work = np.array([workload(each) for each in architectures])
    truth = work @ (generator.random(work.shape[1]) / work.mean(axis=0))
    slowdowns = np.where(np.arange(200) % 3, 1, generator.uniform(1.2, 3, 200))
    fitted = fit_profile(architectures[:200], truth[:200] * slowdowns, threads=1)
    assert [fitted.predict(each) for each in architectures[200:]] == pytest.approx(truth[200:], rel=0.05)
    assert min(fitted.milliseconds) >= 0


def test_latency_is_the_median_of_the_quietest_round(monkeypatch):
    runs = [50, 9, 9, 9, 9, 1, 2, 3, 4, 80, 7, 7, 7, 7, 7]
    readings = iter([moment for run in runs for moment in (0, run / 1000)])
    monkeypatch.setattr(latency, "_clock", lambda threads: readings.__next__)
    graph = timing_graph(replace(SMALL.architecture, resolution=32, classes=2))
    assert measure_latency(graph, seconds=0) == pytest.approx(3)


def test_a_profile_survives_saving_and_a_windows_editor(tmp_path):
    path = tmp_path / "profile.json"
    PROFILE.save(path)
    assert LatencyProfile.load(path) == PROFILE
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert LatencyProfile.load(path) == PROFILE


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 99}, "format 99"),
        ({"milliseconds": {"calls": 1}}, "not a whole"),
        ({"threads": float("inf")}, "not a whole"),
        ({"threads": 0}, "impossible"),
        ({"runtime": "other"}, "not a whole"),
        *(
            ({"milliseconds": dict.fromkeys(Workload._fields, each)}, "impossible")
            for each in (0, -1, np.nan)
        ),
    ],
)
def test_a_wrong_profile_is_refused(change, cause, tmp_path):
    path = tmp_path / "profile.json"
    PROFILE.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(NetwrightError, match=cause):
        LatencyProfile.load(path)


def test_the_command_refuses_before_it_measures(tmp_path):
    (tmp_path / "notes.json").write_text("mine")
    with pytest.raises(NetwrightError, match="already exists"):
        profile(tmp_path / "notes.json")
    with pytest.raises(NetwrightError, match="Cannot write"):
        profile(tmp_path / "notes.json" / "profile.json")
    with pytest.raises(NetwrightError, match="give 1 to"):
        profile(tmp_path / "profile.json", threads=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_command_needs_none_of_the_heavy_libraries(tmp_path):
    code = """
import functools, pathlib, sys
sys.modules.update(dict.fromkeys(["torch", "scipy", "sklearn", "PIL", "matplotlib"]))
from netwright.cli.profile import profile
from netwright.export import latency
latency.LEAST_NETWORKS = 4
latency.measure_profile = functools.partial(latency.measure_profile, seconds=1e-9)
profile(pathlib.Path(sys.argv[1]))
"""
    path = tmp_path / "new" / "profile.json"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    measured = LatencyProfile.load(path)
    assert (measured.threads, measured.networks, measured.cpu) == (1, 4, latency.cpu_name())


def test_a_profile_that_names_no_runtime_is_of_onnxruntime(tmp_path):
    path = tmp_path / "profile.json"
    PROFILE.save(path)
    saved = json.loads(path.read_text())
    del saved["runtime"]
    path.write_text(json.dumps(saved))
    assert LatencyProfile.load(path) == PROFILE
