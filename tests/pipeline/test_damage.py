"""What can be rebuilt in a damaged run is rebuilt, and no good output is lost on the way."""

import shutil

import pytest
from photos import QUICK

import netwright as nw
from netwright.export.onnx import ExportError
from netwright.pipeline.reporting import rebuild_report
from netwright.pipeline.result import Result
from netwright.runs import final
from netwright.runs.folder import Run


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "run")


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    "name", ["model.onnx", "model.safetensors", "stock.onnx", "result.json", "networks/mistakes.npy"]
)
def test_a_cut_file_is_restored(finished, folder, photos, name):
    cut(folder / name)
    (folder / "splits.csv").write_text("edited")
    assert finished.shipped in rebuild_report(folder).read_text()
    assert dict(nw.search(photos, out=folder, **QUICK)) == dict(finished)
    assert (folder / name).read_bytes() == (finished.folder / name).read_bytes()
    assert (folder / "splits.csv").read_text() == "edited"


def test_cut_and_nested_files_are_refused_in_one_line_by_those_who_only_read(folder):
    cut(folder / "model.safetensors")
    (folder / "result.json").write_text("[" * 100_000)
    for read in nw.load, Result:
        with pytest.raises(nw.NetwrightError, match="repeat the run's command"):
            read(folder)


def test_without_its_networks_folder_a_run_gets_int8_and_its_onnx_file_back(finished, folder, photos):
    shutil.rmtree(folder / "networks")
    cut(folder / "model.onnx")
    result = nw.search(photos, out=folder, int8=True, **QUICK)
    assert dict(result) == dict(finished) | {"int8": result.int8} and (folder / "model.int8.onnx").exists()
    assert (folder / "model.onnx").read_bytes() == (finished.folder / "model.onnx").read_bytes()


def test_what_cannot_be_rebuilt_is_refused_and_costs_no_other_output(finished, folder, photos):
    shutil.rmtree(folder / "networks")
    cut(folder / "model.safetensors")
    with pytest.raises(nw.NetwrightError, match="both missing or damaged"):
        nw.search(photos, out=folder, int8=True, **QUICK)
    for name in "result.json", "model.onnx", "report.html":
        assert (folder / name).read_bytes() == (finished.folder / name).read_bytes()


def test_a_stock_network_that_fails_its_export_does_not_cost_the_searched_one(folder, photos, monkeypatch):
    def refuse(*arguments, **options):
        raise ExportError("The exported model differs from the trained one.")

    Run(folder).put({"stock": None, "outcome": None})
    monkeypatch.setattr(final, "export_onnx", refuse)
    result = nw.search(photos, out=folder, **QUICK)
    assert (result.shipped, result.stock) == ("searched", None)
    assert "stock network failed" in " ".join(result.summary().split())
