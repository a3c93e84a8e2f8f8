"""Whatever stops a run, the same command ends it with the same files."""

import resource
import shutil
import signal
import subprocess
import time
from functools import partial

import numpy as np
import pytest
from photos import QUICK, command

import netwright as nw
from netwright.pipeline.reporting import rebuild_report
from netwright.runs.folder import Run
from netwright.studies.store import read_trials

RENAS = {"method": "renas", "max_madds": "300k", "epochs": 4}


def stop_when(words, happened, stop=signal.SIGKILL):
    # A test run in the background ignores Ctrl-C, and its children would too.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    streams = {"stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(words, preexec_fn=listen, **streams) as process:
        while process.poll() is None and not happened():
            time.sleep(0.01)
        process.send_signal(stop)
        return process.communicate()[1], process.returncode


def assert_same(first, second):
    for name in "model.safetensors", "architecture.json":
        assert (first.folder / name).read_bytes() == (second.folder / name).read_bytes()
    histories = [
        [(dict(each), each.score) for each in read_trials(run.folder / "run.db")] for run in (first, second)
    ]
    assert histories[0] == histories[1]
    assert (first.test_accuracy, first.evaluations) == (second.test_accuracy, second.evaluations)


def test_kills_ctrl_c_and_a_full_disk_in_the_main_job(finished, photos, tmp_path):
    words, run = command("search", photos, out=tmp_path, workers=2, **QUICK), Run(tmp_path)

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    full = subprocess.run(words, capture_output=True, text=True, preexec_fn=fill_disk, check=False)
    assert full.returncode == 1 and "free some space" in full.stderr and "Traceback" not in full.stderr
    assert (
        stop_when(words, lambda: any(each.score for each in read_trials(run.database)))[1] == -signal.SIGKILL
    )
    assert "has not finished" in rebuild_report(tmp_path).read_text()
    said, status = stop_when(words, lambda: any(tmp_path.glob("*/searched-*.checkpoint")), signal.SIGINT)
    assert status == 130 and "Repeat the same command" in said and "Traceback" not in said
    assert_same(nw.search(photos, out=tmp_path, **QUICK), finished)


def test_more_evaluations_extend_a_run_as_if_asked_for_at_first(finished, photos, tmp_path):
    more = QUICK | {"evaluations": 13}
    extended = nw.search(photos, out=shutil.copytree(finished.folder, tmp_path / "extended"), **more)
    assert extended.evaluations == 13
    assert_same(extended, nw.search(photos, out=tmp_path / "whole", **more))


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    """Five channels, of which the label's is brighter."""
    path, labels = tmp_path_factory.mktemp("tiles") / "tiles.npz", np.arange(240) % 2
    images = np.random.default_rng(0).integers(0, 128, (240, 12, 12, 5), dtype=np.uint8)
    images[np.arange(240), :, :, 3 + labels] += 60
    np.savez(path, x_train=images, y_train=labels)
    return path


def test_renas_survives_kills_in_both_stages_and_its_network_trains_again(tiles, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no-weights"))
    whole = nw.search(tiles, out=tmp_path / "whole", options={"search_epochs": 4}, **RENAS)
    assert whole.stock is None and whole.madds <= 300_000 and whole.test_accuracy > 0.9
    out = tmp_path / "killed"
    words = command("search", tiles, "--set", "search_epochs=4", out=out, **RENAS)
    for stage in "wiring", "searched":
        assert stop_when(words, lambda: any(out.glob(f"*/{stage}*.checkpoint")))[1] == -signal.SIGKILL  # noqa: B023
    assert_same(nw.search(tiles, out=out, options={"search_epochs": 4}, **RENAS), whole)
    assert not (tmp_path / "no-weights").exists()
    again = nw.train(whole.folder, tiles, out=tmp_path / "again", epochs=4)
    assert again.architecture == whole.architecture and again.test_accuracy > 0.9


def test_workers_on_ray_give_the_same_run(finished, photos, tmp_path):
    result = nw.search(photos, out=tmp_path, workers=2, ray="local", **QUICK)
    assert result.workers == 2
    assert_same(result, finished)
