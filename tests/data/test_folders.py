import io
import json
import os
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
import typer
from data.pictures import assert_same, encoded, fill, picture, split_counts, write
from typer.testing import CliRunner

from netwright.cli.check import check
from netwright.data import dataset as dataset_module
from netwright.data import trees
from netwright.data.dataset import open_dataset, open_labelled, survey
from netwright.data.images import load_prepared
from netwright.data.mirroring import names_allow_mirroring
from netwright.errors import NetwrightError


@pytest.fixture
def pets(tmp_path):
    return fill(tmp_path / "pets", {"cat": 7, "dog": 8})


def test_clutter_changes_nothing(pets):
    clean = open_dataset(pets)
    for name in (
        ".ipynb_checkpoints/a.png",
        "cat/.ipynb_checkpoints/a.png",
        "__MACOSX/cat/a.png",
        "cat/._a.jpg",
    ):
        write(pets / name, encoded(picture(name)))
    for name in (".DS_Store", "dog/Thumbs.db", "README.md", "cat/README", "docs/notes.txt", "labels.csv"):
        write(pets / name, b"some text")
    (pets / "empty").mkdir()
    (pets / "cat/loop").symlink_to(pets)
    os.mkfifo(pets / "cat/pipe")
    assert_same(open_dataset(pets), clean)
    assert open_dataset(pets).skipped == ()


def test_names_and_suffixes_as_people_have_them(pets):
    kinds = {"a.JPG": "JPEG", "b.jpeg": "JPEG", "c.jfif": "JPEG", "d.webp": "WEBP", "e.bmp": "BMP"}
    kinds |= {"f.tif": "TIFF", "png.jpg": "PNG", "no suffix": "JPEG", "g.dat": "PNG", "sub/é 猫.png": "PNG"}
    for name, kind in kinds.items():
        write(pets / "Größe 花" / name, encoded(picture(name), kind))
    assert open_dataset(pets).summary()["classes"] == {"Größe 花": len(kinds), "cat": 7, "dog": 8}


def test_bad_files_are_listed_by_path_also_from_the_cache(pets):
    clean = open_dataset(pets)
    jpeg, png = (encoded(picture(0, (300, 300)), kind) for kind in ("JPEG", "PNG"))
    bad = {"cut.jpg": jpeg[:-500], "cut.png": png[:-500], "empty.jpg": b"", "page.jpg": b"<html>"}
    for name, content in bad.items():
        write(pets / "cat" / name, content)
    write(pets / "bird/only.heic", b"ftypheic")
    (pets / "dog/gone.png").symlink_to("nowhere")
    for dataset in (open_dataset(pets), open_dataset(pets), open_labelled(pets)):
        reasons = {os.path.relpath(path, pets): reason.split()[0] for path, reason in dataset.skipped}
        assert reasons == {
            **{"cat/cut.jpg": "damaged:", "cat/cut.png": "damaged:", "cat/empty.jpg": "empty"},
            **{"cat/page.jpg": "not", "bird/only.heic": "not", "dog/gone.png": "no"},
        }
    assert_same(open_dataset(pets), clean)


@pytest.mark.parametrize(
    "folders",
    [
        ("train/{}", "val/{}", "test/{}"),
        ("Train/{}", "Valid/{}", "TEST/{}"),
        ("data/v2/training/{}", "data/v2/validation/{}", "data/v2/testing/{}"),
        ("seg_train/seg_train/{}", "val_set/{}", "test2017/{}"),
        ("{}/train", "{}/val", "{}/test"),
        ("data/{}/train", "data/{}/val", "data/{}/test"),
        ("{}", "val/{}", "test/{}"),
    ],
)
def test_split_folders_never_become_classes(tmp_path, folders):
    counts = {folder.format(name): n for folder, n in zip(folders, (3, 2, 1), strict=True) for name in "xy"}
    assert split_counts(open_dataset(fill(tmp_path, counts))) == {
        "train": {"x": 3, "y": 3},
        "validation": {"x": 2, "y": 2},
        "test": {"x": 1, "y": 1},
    }


@pytest.mark.parametrize("classes", [("bus", "train"), ("invalid", "valid"), ("freight train", "tram")])
def test_classes_may_have_everyday_names_of_splits(tmp_path, classes):
    assert survey(fill(tmp_path, dict.fromkeys(classes, 3))).classes == classes


def test_classes_match_across_splits_by_name(tmp_path):
    fill(tmp_path, {"train/a": 4, "train/b": 4, "train/\u00e9": 4, "val/b": 1, "val/e\u0301": 2})
    assert split_counts(open_dataset(tmp_path))["validation"] == {"a": 0, "b": 1, "é": 2}
    with pytest.raises(NetwrightError, match=r"validation split.*'d'"):
        survey(fill(tmp_path, {"val/d": 1}))


@pytest.mark.parametrize("prefix", ["train/", ""])
def test_an_unlabelled_test_folder_is_skipped(tmp_path, prefix):
    dataset = open_dataset(fill(tmp_path, {f"{prefix}a": 5, f"{prefix}b": 5, "test": 3}))
    assert (dataset.classes, len(dataset.skipped), len(dataset.test)) == (("a", "b"), 3, 2)


@pytest.mark.parametrize(
    ("root", "inner", "answers", "row"),
    [
        ("ILSVRC/Data/CLS-LOC/", "", "LOC_val_solution.csv", "00{},{} 1 2 30 40"),
        ("tiny/", "/images", "tiny/val/val_annotations.txt", "00{}.png\t{}\t0\t32\t44\t62"),
    ],
)
def test_imagenet_with_a_flat_validation_folder(tmp_path, root, inner, answers, row):
    ids = ["n01440764", "n01443537"]
    folders = {f"train/{ids[0]}": 4, f"train/{ids[1]}": 4, "val": 3, "test": 2}
    fill(tmp_path, {root + folder + inner: count for folder, count in folders.items()})
    write(tmp_path / answers, "\n".join(row.format(i, ids[k]) for i, k in enumerate([1, 0, 1])).encode())
    dataset = open_dataset(tmp_path)
    assert dataset.classes == tuple(ids)
    assert dataset.labels[dataset.validation].tolist() == [1, 0, 1]
    assert len(dataset.skipped) == 2


def test_imagenets_validation_folder_can_serve_as_the_test_split(tmp_path):
    fill(tmp_path, {"train/n01440764": 4, "train/n01443537": 4, "test": 2})
    for number, file in enumerate(sorted((tmp_path / "test").iterdir())):
        file.rename(file.with_stem(f"ILSVRC2012_val_{number}"))
    write(tmp_path / "LOC_val_solution.csv", b"ILSVRC2012_val_0,n01443537 1\nILSVRC2012_val_1,n01440764 1")
    dataset = open_dataset(tmp_path)
    assert dataset.labels[dataset.test].tolist() == [1, 0]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({}, "no labelled images"),
        ({".": 3}, "no labelled images.*outside the class folders"),
        ({"train": 3, "test": 3}, "no labelled images"),
        ({"cat": 5}, "only one class, 'cat'"),
        ({"train/cat": 5, "test/cat": 2}, "only one class"),
        ({"test/a": 3, "test/b": 3}, "no training images"),
    ],
)
def test_survey_refuses_what_cannot_be_trained_on(tmp_path, counts, message):
    with pytest.raises(NetwrightError, match=message):
        survey(fill(tmp_path, counts))


def test_other_mistakes_get_a_message(tmp_path, pets, monkeypatch):
    write(tmp_path / "heic/a/1.heic", b"?")
    write(tmp_path / "heic/b/1.heic", b"?")
    cases = {
        tmp_path / "nowhere": "does not exist",
        pets / "cat/000.png": "not a kind of data",
        tmp_path / "heic": "cannot be read, starting with",
        fill(tmp_path / "few", {"a": 2, "b": 2}): "at least three",
        write(tmp_path / "flat/labels.csv", b"").parent: "it holds labels.csv",
        7: "Cannot read images from",
    }
    for source, message in cases.items():
        with pytest.raises(NetwrightError, match=message):
            open_dataset(source)
    monkeypatch.setattr(dataset_module, "MAX_CLASSES", 1)
    with pytest.raises(NetwrightError, match="2 classes and the limit is 1"):
        survey(pets)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("inside", [".", "pets"])
def test_an_archive_equals_its_folder(tmp_path, pets, kind, inside):
    write(pets / "__MACOSX/cat/._000.png", b"fork")
    (pets / "dog/again.png").hardlink_to(pets / "dog/000.png")
    (pets / "dog/link.png").symlink_to("001.png")
    archive = shutil.make_archive(tmp_path / "packed", kind, pets if inside == "." else tmp_path, inside)
    packed, plain = open_dataset(archive), open_dataset(pets)
    assert_same(packed, plain)
    np.testing.assert_array_equal(packed.prepared([9, 0], 8, 0.9), plain.prepared([9, 0], 8, 0.9))


def test_names_in_an_archive_never_become_paths(tmp_path, pets):
    outside = tmp_path / "outside.png"
    with tarfile.open(tmp_path / "pets.tar", "w") as archive:
        archive.add(pets, ".")
        for name in ("../" * 12 + str(outside), "cat/../../outside.png"):
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(b"x"))
        link = tarfile.TarInfo("cat/link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(pets / "dog/000.png")
        archive.addfile(link)
    assert_same(open_dataset(tmp_path / "pets.tar"), open_dataset(pets))
    assert not outside.exists()


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_cut_and_oversized_archives_are_refused(tmp_path, pets, kind, monkeypatch):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", kind, pets)
    whole = archive.read_bytes()
    for length in (len(whole) // 2 + 100, len(whole) // 1024 * 512):
        with pytest.raises(NetwrightError, match="damaged or incomplete"):
            survey(write(archive, whole[:length]))
    monkeypatch.setattr(trees, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(NetwrightError, match="unpacks to more than"):
        survey(write(archive, whole))


def test_a_tar_that_stops_between_two_files_is_refused(tmp_path, pets):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", "tar", pets)
    with tarfile.open(archive) as packed:
        last = packed.getmembers()[-1].offset
    whole = archive.read_bytes()
    for content in (whole[:last], whole[:last] + b"?" + whole[last + 1 :]):
        with pytest.raises(NetwrightError, match="breaks off"):
            survey(write(archive, content))


def test_an_oversized_member_is_skipped_unread(tmp_path, pets, monkeypatch):
    archive = shutil.make_archive(tmp_path / "packed", "zip", pets)
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("cat/huge.png", bytes(20_000))
    monkeypatch.setattr(trees, "MAX_FILE_BYTES", 10_000)
    assert "larger than the limit" in open_dataset(archive).skipped[0].reason
    write(pets / "film.mp4", bytes(20_000))
    with pytest.raises(NetwrightError, match="for one file"):
        survey(shutil.make_archive(tmp_path / "packed", "gztar", pets))


def test_pixels_and_prepared_images(pets):
    dataset = open_dataset(survey(pets), max_side=12)
    assert (dataset.native_side, dataset.pixels.shape) == (16, (15, 12, 12, 3))
    assert not dataset.pixels.flags.writeable
    assert open_dataset(pets).pixels.shape == (15, 20, 20, 3)
    np.testing.assert_array_equal(dataset.pixels[9], load_prepared(dataset.names[9], 12, None))
    np.testing.assert_array_equal(dataset.prepared([9], 24, 0.9)[0], load_prepared(dataset.names[9], 24, 0.9))
    (pets / "cat/000.png").unlink()
    with pytest.raises(NetwrightError, match=r"cat/000\.png"):
        dataset.prepared([0], 8, 1)


def test_labelled_data_needs_no_second_class_and_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NETWRIGHT_CACHE", str(tmp_path / "cache"))
    data = open_labelled(fill(tmp_path / "new", {"val/cat": 1, "test/cat": 2}))
    assert (data.classes, data.given_splits) == (("cat",), ("validation", "test", "test"))
    assert data.prepared(range(3), 8, 1).shape == (3, 8, 8, 3)
    assert not (tmp_path / "cache").exists()


def test_check_prints_words_or_one_json_document(pets):
    write(pets / "cat/\x1b[31m\n.jpg", b"")
    shutil.copy(pets / "cat/000.png", pets / "dog/copy.png")
    app = typer.Typer()
    app.command()(check)
    document = json.loads(CliRunner().invoke(app, [str(pets), "--json"]).stdout)
    assert document["classes"] == {"cat": 7, "dog": 9}
    assert document["skipped"] == [{"path": f"{pets}/cat/\x1b[31m\n.jpg", "reason": "empty file"}]
    assert [image["label"] for image in document["conflicts"][0]] == ["cat", "dog"]
    assert document["fingerprint"] == open_dataset(pets).fingerprint
    words = CliRunner().invoke(app, [str(pets)]).stdout
    assert r"cat/\x1b[31m\n.jpg: empty file" in words
    assert "under different labels: 1" in words


@pytest.mark.parametrize(
    ("classes", "allowed"),
    [
        ("cat,dog", True),
        ("n01440764,n01443537", True),
        ("right whale,copyright,leftover", True),
        ("6,9", False),
        ("b,d,space", False),
        ("digit_2,digit_5", False),
        ("two,five", False),
        ("turnLeft,turnRight,stop", False),
        ("Left shoe,Right shoe", False),
    ],
)
def test_mirroring_follows_the_class_names(classes, allowed):
    assert names_allow_mirroring(classes.split(",")) == allowed
