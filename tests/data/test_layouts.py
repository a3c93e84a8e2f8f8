"""Label files, split folders and masks inside a folder or an archive."""

import re
import shutil

import pytest
from data.listings import KINDS, by_number, expected, labels, listed, pictures, table, told
from data.pictures import encoded, fill, picture, write

from netwright.data.dataset import open_dataset
from netwright.errors import NetwrightError

PARTS = {"train": range(6), "valid": range(6, 9), "test": range(9, 12)}


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize(
    ("name", "head", "row", "image"),
    [
        ("{}/_classes.csv", "filename,ash,elm,oak", "{n}.png,{hot}", "{}/{{n}}.png"),
        ("{}/metadata.jsonl", "", '{{"file_name": "{n}.png", "label": "{kind}"}}', "{}/{{n}}.png"),
        ("lists/{}_list.txt", "", "{n}.png {kind}", "jpg/{{n}}.png"),
        ("{}.csv", "id,tree", "{n},{kind}", "{}_images/{{n}}.png"),
    ],
)
def test_a_label_file_for_each_split(tmp_path, packing, name, head, row, image):
    root = tmp_path / "trees"
    for split, numbers in PARTS.items():
        table(pictures(root, image.format(split), numbers=numbers) / name.format(split), head, row, numbers)
    source = shutil.make_archive(tmp_path / "packed", packing, tmp_path, "trees") if packing else root
    listing = listed(source)
    assert by_number(listing, listing.labels) == [0, 1, 2] * 4
    assert by_number(listing, listing.splits) == [0] * 6 + [1] * 3 + [2] * 3
    assert open_dataset(source).classes == KINDS


def test_a_competitions_test_files_give_no_labels(tmp_path):
    pictures(pictures(tmp_path, "train/{n}.png"), "test/{n}.png", numbers=range(20, 23))
    table(tmp_path / "train.csv", "id,age,target", "{n},{n},{kind}")
    table(tmp_path / "test.csv", "id,age", "{n},{n}", range(20, 23))
    table(tmp_path / "sample_submission.csv", "id,target", "{n},ash", range(20, 23))
    listing = listed(tmp_path)
    assert (labels(listing), len(listing.skipped)) == (expected(tmp_path, "train/{n}.png"), 3)
    assert "sample_submission.csv" in told(listing)
    assert "test.csv beside" in told(listed(tmp_path / "train.csv"))
    shutil.copy(tmp_path / "train.csv", tmp_path / "cleaned.csv")
    with pytest.raises(NetwrightError, match="both label"):
        listed(tmp_path)


def test_a_label_file_that_contradicts_the_folders_gets_a_question(tmp_path):
    pictures(pictures(tmp_path, "north/{n}.png", numbers=range(6)), "south/{n}.png", numbers=range(6, 12))
    table(tmp_path / "about.csv", "image_id,dx,sex", "{n},{kind},{x}", x=lambda n: "fm"[n % 2])
    with pytest.raises(NetwrightError, match=r"about\.csv sorts .*\(image_id, dx, sex\)"):
        listed(tmp_path)
    assert listed(tmp_path, label_column="dx").classes == KINDS
    assert listed(tmp_path, label_column="folder").classes == ("north", "south")


def test_a_label_file_that_agrees_gives_its_groups(tmp_path):
    plain = listed(pictures(tmp_path, "{kind}/{n}.png"))
    extra = {"x": lambda n: n // 4, "y": lambda n: n % 2}
    table(tmp_path / "about.csv", "file,tree,video_id,day,fold", "{n}.png,{kind},{x},{y},{y}", **extra)
    table(tmp_path / "LICENSE.txt", "", "{kind}/{n}.png by{y}", **extra)
    table(tmp_path / "history.csv", "epoch,loss", "{n},{y}", **extra)
    listing = listed(tmp_path)
    assert labels(listing) == labels(plain)
    assert by_number(listing, listing.groups) == [n // 4 for n in range(12)]
    assert "fold of" in told(listing) and "No labels are taken from" in told(listing)
    assert listed(tmp_path, group_column="day").groups.max() == 1


@pytest.mark.parametrize(
    ("train", "other", "split"),
    [
        ("train_dir/{}", "test_dir/{}", 2),
        ("TrainingImages/{}", "TestImages/{}", 2),
        ("01 train (new)/{}", "02 validation/{}", 1),
        ("train/{}", "dev/{}", 1),
        ("train/{}", "holdout/{}", 2),
        ("{}", "test_photos/{}", 2),
        ("{}/train_dir", "{}/val_dir", 1),
    ],
)
def test_split_folders_as_people_name_them(tmp_path, train, other, split):
    listing = listed(fill(tmp_path, {form.format(kind): 2 for form in (train, other) for kind in KINDS}))
    assert (listing.classes, listing.splits[6:].tolist()) == (KINDS, [split] * 6)


@pytest.mark.parametrize(
    "folders", ["bus/day car/day train/day", "bus car train/steam", "train/a train/b extra/a extra/b"]
)
def test_train_may_be_a_class_or_a_split(tmp_path, folders):
    with pytest.raises(NetwrightError, match="a class or the training split"):
        listed(fill(tmp_path, dict.fromkeys(folders.split(), 2)))


@pytest.mark.parametrize(
    ("folders", "classes", "notice"),
    [
        ("train/a train/b test/a extra/a", "a b", "images in extra are left out"),
        ("a b unlabeled", "a b", "images in unlabeled are left out"),
        ("a b test_images", "a b test_images", "test_images of .* is taken as a class"),
        ("x/a x/b y/a y/b", "x y", r"inside them \(a, b\)"),
        ("nut/train/good nut/ground_truth/bent pin/train/good", "nut pin", r"inside them \(train\)"),
    ],
)
def test_doubtful_folders_are_named(tmp_path, folders, classes, notice):
    listing = listed(fill(tmp_path, dict.fromkeys(folders.split(), 2)))
    assert listing.classes == tuple(classes.split())
    assert re.search(notice, told(listing))


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{kind}/{n}.jpg", "{kind}/{n}.png"),
        ("{kind}/{n}.png", "{kind}/{n}.gif"),
        ("{kind}/{n}.png", "{kind}/{n}_mask.png"),
        ("{kind}/images/{n}.png", "{kind}/masks/{n}.png"),
        ("images/{kind}/{n}.png", "ground_truth/{kind}/{n}_mask.png"),
    ],
)
def test_masks_are_left_out_and_other_pairs_are_named(tmp_path, photo, mask):
    both = listed(pictures(tmp_path, photo, mask))
    assert len(both.names) == 24 and "do not look like masks" in told(both)
    for n, name in enumerate(expected(tmp_path, mask)):
        write(tmp_path / name, encoded(picture(n).convert("L").point(lambda value: 255 * (value > 128))))
    listing = listed(tmp_path)
    assert (labels(listing), len(listing.skipped)) == (expected(tmp_path, photo), 12)
    assert "12 pairs" in told(listing)
