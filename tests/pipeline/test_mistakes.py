"""A user's mistake ends in one line, with nothing written or overwritten."""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys

import pytest
from photos import QUICK, netwright

import netwright as nw
from netwright.runs.folder import Run


def assert_one_line(ended, cause):
    assert ended.returncode != 0 and ended.stdout == ""
    assert len(ended.stderr.splitlines()) == 1 and cause in ended.stderr, ended.stderr


def test_the_command_prints_one_line_and_no_traceback(tmp_path):
    assert_one_line(netwright("search", tmp_path / "[bold]absent", out=tmp_path / "run"), "[bold]absent")
    assert_one_line(netwright("search", "digits", out=tmp_path / "run", epochs="many"), "--epochs")
    assert_one_line(netwright("search", "digits"), "--out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_madds": "10k"}, r"smallest possible value for this data and these settings is \d+"),
        ({"max_params": "1k"}, "No network fits --max-params"),
        ({"max_madds": "lots"}, "Cannot read the limit"),
        ({"method": "magic"}, "no method 'magic'"),
        ({"epochs": 0}, "--epochs is 0"),
        ({"weights": "absent.pth"}, "no weights at absent.pth"),
        ({"device": "cuda:99"}, "no device"),
        ({"options": {"speed": 11}}, "no option 'speed'"),
        ({"method": "renas", "weights": "mobilenetv3-large"}, "does not apply"),
        ({"reuse": "absent"}, "holds no run"),
    ],
)
def test_bad_settings_leave_no_folder(photos, tmp_path, options, cause):
    with pytest.raises(nw.NetwrightError, match=cause):
        nw.search(photos, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_one_class_is_refused(photos, tmp_path):
    shutil.copytree(photos / "bar", tmp_path / "data" / "bar")
    with pytest.raises(nw.NetwrightError, match="only one class"):
        nw.search(tmp_path / "data", out=tmp_path / "run")


@pytest.mark.parametrize("name", ["thesis.txt", "result.json", "run.db"])
def test_a_folder_that_holds_something_else_is_left_alone(photos, tmp_path, name):
    (tmp_path / name).write_text("Years of work. " * 20)
    with pytest.raises(nw.NetwrightError, match=name):
        nw.search(photos, out=tmp_path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [(name, "Years of work. " * 20)]


def test_another_programs_database_is_left_alone(photos, tmp_path):
    with sqlite3.connect(tmp_path / "run.db") as connection:
        connection.execute("CREATE TABLE laps (seconds)")
    with pytest.raises(nw.NetwrightError, match="holds other files"):
        nw.search(photos, out=tmp_path)


def test_weights_that_cannot_be_downloaded(photos, tmp_path):
    with socket.socket() as deaf:  # bound but not listening, so connections are refused
        deaf.bind(("127.0.0.1", 0))
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        ended = netwright("search", photos, out=tmp_path / "run", env=os.environ | hub)
    assert_one_line(ended, "--weights")
    assert not (tmp_path / "run").exists()


def test_resuming_with_other_settings_or_data_names_the_change(finished, photos, tmp_path):
    with pytest.raises(nw.NetwrightError, match="--max-madds was 2200000 and is now 3000000"):
        nw.search(photos, out=finished.folder, **QUICK | {"max_madds": "3M"})
    changed = shutil.copytree(photos, tmp_path / "data")
    (changed / "bar" / "0.png").unlink()
    with pytest.raises(nw.NetwrightError, match="had 120 images and there are now 119"):
        nw.search(changed, out=finished.folder, **QUICK)


def test_a_second_process_is_refused(finished, photos):
    with Run(finished.folder).locked():
        assert_one_line(netwright("search", photos, out=finished.folder, **QUICK), "Another process")


def test_a_run_from_a_later_release_is_refused(finished, photos, tmp_path):
    Run(shutil.copytree(finished.folder, tmp_path / "run")).put({"format": 3})
    with pytest.raises(nw.NetwrightError, match="upgrade Netwright"):
        nw.search(photos, out=tmp_path / "run", **QUICK)


def test_help_and_the_search_library_load_no_torch():
    code = "import sys, netwright as nw, netwright.cli; nw.Study, nw.search; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
