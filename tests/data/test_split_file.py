"""splits.csv as data, and tables of parquet files."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.listings import KINDS, labels, listed, pictures, table
from data.pictures import encoded, fill, picture

from netwright.data.dataset import open_dataset
from netwright.data.split_file import write_splits
from netwright.errors import NetwrightError

NAMES = ["oak", "elm", "ash"]  # not in the order of the alphabet


def parquet(path, numbers=range(12), **columns):
    columns = {title: list(map(cell, numbers)) for title, cell in columns.items()}
    features = json.dumps({"info": {"features": {"tree": {"names": NAMES}}}})
    images = pa.table({"image": [encoded(picture(n)) for n in numbers], **columns})
    path.parent.mkdir(exist_ok=True)
    pq.write_table(images.replace_schema_metadata({"huggingface": features}), path)
    return path


def make(kind):
    """Data of each kind in the working directory."""
    if kind == "npz":
        images = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 5), np.uint8)
        np.savez("trees.npz", x_train=images, y_train=np.arange(12) % 3, class_names=NAMES)
        return "trees.npz"
    if kind == "parquet":
        return parquet(Path("trees.parquet"), tree=lambda n: n % 3)
    if kind == "shards":
        parquet(Path("trees/train-0.parquet"), range(9), tree=lambda n: n % 3)
        return parquet(Path("trees/test-0.parquet"), range(9, 12), tree=lambda n: n % 3).parent
    if kind == "official":
        Path("mnist").mkdir()
        for part in ("train", "t10k"):
            head = np.array([0, 6, 4, 4], ">u4").tobytes()
            Path(f"mnist/{part}-images-idx3-ubyte").write_bytes(head + np.random.default_rng(0).bytes(96))
            Path(f"mnist/{part}-labels-idx1-ubyte").write_bytes(bytes(8) + bytes([2, 10, 1] * 2))
        return "mnist"
    if kind == "digits":
        return kind
    folder = pictures(Path("trees"), "{kind}/{n}.png")
    if kind == "list":
        return table(folder / "a.csv", "id,label", "{n},{kind}")
    return folder if kind == "folder" else Path(shutil.make_archive("trees", kind, folder)).name


def content(listing, rows, splits, groups):
    return sorted(
        (bytes(listing.read(row)), listing.classes[listing.labels[row]], split, group)
        for row, split, group in zip(rows, splits, groups, strict=True)
    )


def whole(listing):
    return content(listing, range(len(listing.names)), listing.splits, listing.groups)


def written(listing, path):
    rows = np.arange(len(listing.names))
    splits, groups = np.array([0, 0, 0, 1, 0, 0, 2])[rows % 7], rows // 2
    path.parent.mkdir(exist_ok=True)
    write_splits(path, listing, rows, splits, groups)
    return content(listing, rows, splits, groups)


@pytest.mark.parametrize(
    "kind", ["folder", "list", "zip", "gztar", "npz", "parquet", "shards", "official", "digits"]
)
def test_every_kind_of_data_comes_back_also_after_a_move(tmp_path, monkeypatch, kind):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    first = listed(source := make(kind))
    right = written(first, path := tmp_path / "run/splits.csv")
    monkeypatch.chdir(tmp_path / "run")
    again = listed("splits.csv")
    assert (whole(again), again.classes, again.channels) == (right, first.classes, first.channels)
    assert written(again, tmp_path / "next/splits.csv") == whole(listed(tmp_path / "next/splits.csv"))
    assert len(open_dataset(path).labels) == len(right)
    if kind != "digits":
        old = tmp_path / "here" / ("trees" if kind == "list" else source)
        moved = old.rename(tmp_path / f"moved-{old.name}")
        with pytest.raises(NetwrightError, match="--images"):
            listed(path)
        assert whole(listed(path, images=moved)) == right


def test_awkward_classes_stay_text_and_come_back(tmp_path):
    awkward = [
        "=1+1",
        "+a",
        "-1",
        "@x",
        "00001",
        "1",
        "0",
        "NA",
        "None",
        "'tis",
        "it's'",
        "1e5",
        "1-2",
        "TRUE",
    ]
    awkward += ["1.0", "Oak", "oak", "oak ", "a  b", "[a, b]", 'é;"x"', "?", "MARCH1", "a\\b"]
    first = listed(fill(tmp_path / "odd", dict.fromkeys(awkward, 4)))
    right = written(first, path := tmp_path / "run/splits.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = {row["label"] for row in csv.DictReader(file)}
    assert {cell for cell in cells if not cell.startswith("'")} == {"0", "it's'", 'é;"x"', "a\\b"}
    assert (whole(listed(path)), listed(path).classes) == (right, first.classes)


def test_edits_in_a_spreadsheet_count(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(listed(make("npz")), path := tmp_path / "run/splits.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        head, _, changed, *rows = csv.reader(file)
    changed[1:] = "birch", "Test", "my tree"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([head, *rows[::-1], changed])
    listing = listed(path)
    row = listing.names.index(changed[0])
    assert (len(listing.names), listing.classes) == (11, (*NAMES, "birch"))
    assert (listing.labels[row], listing.splits[row], (listing.groups == listing.groups[row]).sum()) == (
        3,
        2,
        1,
    )


def test_arrays_and_files_with_other_channels_are_not_mixed(tmp_path, monkeypatch):
    monkeypatch.chdir(pictures(tmp_path, "{n}.png"))
    path = table(tmp_path / "a.csv", f"path,label\n{make('npz')}/x_train[0],ash", "{n}.png,{kind}")
    with pytest.raises(NetwrightError, match="differ in their channels"):
        listed(path)


def test_a_run_inside_the_datas_folder_changes_nothing(tmp_path):
    written(listed(pictures(tmp_path, "{kind}/{n}.png")), tmp_path / "run/splits.csv")
    assert listed(tmp_path).groups is None


def test_the_columns_of_a_parquet_file(tmp_path):
    columns = {"tree": lambda n: n % 3, "kind": lambda n: [*KINDS, "NaN"][n % 4], "roll": lambda n: n // 6}
    columns |= {"patient_id": lambda n: n // 2, "split": lambda n: "test" if n < 3 else "train"}
    path = parquet(tmp_path / "a.parquet", **columns)
    listing = listed(path)
    assert (listing.classes, listing.splits.tolist()) == (tuple(NAMES), [0] * 9 + [2] * 3)
    assert listing.groups.tolist() == [1, 2, 2, 3, 3, 4, 4, 5, 5, 0, 0, 1]
    other = listed(path, label_column="kind", group_column="roll")
    assert (other.classes, len(other.skipped), other.groups.max()) == (KINDS, 3, 1)
    with pytest.raises(NetwrightError, match="leave out --images"):
        listed(path, images=tmp_path)


def test_a_parquet_file_may_list_paths(tmp_path):
    right = labels(listed(pictures(tmp_path / "trees", "{kind}/{n}.png")))
    names = [Path(name).stem for name in right]
    pq.write_table(pa.table({"id": names, "label": list(right.values())}), tmp_path / "a.parquet")
    assert labels(listed(tmp_path / "a.parquet", images=tmp_path / "trees")) == right
