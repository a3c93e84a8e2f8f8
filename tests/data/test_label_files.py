"""Finding the images and the labels in a label file."""

import json
import shutil

import pytest
from data.listings import KINDS, by_number, expected, labels, listed, pictures, table, told
from data.pictures import write

from netwright.errors import NetwrightError


@pytest.mark.parametrize(
    ("name", "head", "row", "image"),
    [
        ("train.csv", "image_id,label", "{n}.png,{kind}", "train_images/{n}.png"),
        ("a.csv", "id,species", "x{n},{kind}", "deep/er/x{n}.png"),
        ("a.csv", "Nummer;Baum", "{n};{kind}", "fotos/{n}.png"),
        ("a.csv", "file|label", "{n}.png|{kind}", "{n}.png"),
        ("a.csv", "", "x{n},{kind}", "fotos/x{n}.png"),
        ("a.csv", ",StudyUID,tree", "{n},1.2.{n}7,{kind}", "scans/1.2.{n}7.png"),
        ("a.csv", "id,url,label", "{n},http://host/big{n}.jpg,{kind}", "got/{n}.png"),
        ("a.csv", "id,image_id,label", "{n},{m},{kind}", None),
        ("a.csv", "image,mask,label", "{n}.png,{n}_m.png,{kind}", "in/{n}.png"),
        ("a.csv", "file,class_id,class_name", "{n}.png,{k},{kind}", "{n}.png"),
        ("a.csv", "file,ash,elm,oak", "{n}.png,{hot}", "{n}.png"),
        ("a.csv", "file,label", "{n}.png,{kind}", "{kind}/{n}.png"),
        ("a.csv", "image,label", "/data/upload/3/0a1b2c3d-t%20{n}.png,{kind}", "mine/t {n}.png"),
        ("a.csv", "image,label", "/data/local-files/?d=set/{n}.png,{kind}", "mine/{n}.png"),
        ("a.csv", "image,label", "https://host/a/{n}.png?size=2,{kind}", "mine/{n}.png"),
        ("a.txt", "", "jpg/{n}.png {kind}", "jpg/{n}.png"),
        ("a.txt", "# made today", "my trees/no {n}.png   {kind}", "my trees/no {n}.png"),
        ("a.txt", "label path", "{kind} {n}.png", "{n}.png"),
        ("a.txt", "", "x{n} {kind}", "jpg/x{n}.png"),
        ("a.jsonl", "", '{{"file_name": "{n}.png", "tree": "{kind}"}}', "{n}.png"),
        ("a.jsonl", "", '{{"data": {{"image": "{n}.png"}}, "choices": ["{kind}"]}}', "{n}.png"),
    ],
)
def test_public_forms_give_each_image_its_label(tmp_path, name, head, row, image):
    path = table(tmp_path / name, head, row, k=lambda n: n % 3, m=lambda n: (n + 3) % 12)
    pictures(tmp_path, image := image or "{n}.png", *["in/{n}_m.png"] * ("mask" in head))
    assert labels(listed(path)) == expected(tmp_path, image)


def test_json_files(tmp_path):
    right = expected(pictures(tmp_path, "{n}.png"), "{n}.png")
    for document in (right, [{"image": path, "choice": kind} for path, kind in right.items()]):
        assert labels(listed(write(tmp_path / "a.json", json.dumps(document).encode()))) == right
    for content in (b'{"a": 1}\n{"a"', b"\n" + b"[" * 100_000):
        with pytest.raises(NetwrightError, match=r"Line 2 .* is not JSON"):
            listed(write(tmp_path / "a.jsonl", content))


def test_labels_may_hold_spaces_in_a_list_without_commas(tmp_path):
    path = table(
        pictures(tmp_path, "{n}.png") / "a.txt", "", "{n}.png {x}", x=lambda n: "red " * (n % 2) + "oak"
    )
    assert listed(path).classes == ("oak", "red oak")


def test_a_missing_image_never_borrows_another_folders_file(tmp_path):
    pictures(tmp_path, "train_images/{n}.png", "test_images/{n}.png", "train_masks/{n}.png")
    (tmp_path / "train_images/5.png").unlink()
    names = listed(table(tmp_path / "train.csv", "id,label", "{n},{kind}")).names
    assert {name.split("/")[-2] for name in names} == {"train_images", tmp_path.name}
    assert "/test_images/" in listed(table(tmp_path / "test.csv", "id,label", "{n},{kind}")).names[0]


def test_a_rows_label_or_split_tells_files_of_one_name_apart(tmp_path):
    pictures(tmp_path / "a", *(f"{kind}/{{n}}.png" for kind in KINDS), numbers=range(4))
    path = table(tmp_path / "a/list.csv", "file,label", "{m}.png,{kind}", m=lambda n: n // 3)
    assert all(f"/{kind}/" in name for name, kind in labels(listed(path)).items())
    pictures(tmp_path / "b", "train/{n}.png", "test/{n}.png", numbers=range(6))
    extra = {"m": lambda n: n % 6, "split": lambda n: ("train", "test")[n // 6]}
    listing = listed(table(tmp_path / "b/list.csv", "file,label,split", "{m}.png,{kind},{split}", **extra))
    assert ["/test/" in name for name in listing.names] == (listing.splits == 2).tolist()


def test_images_of_one_name_need_their_folder_unless_they_are_copies(tmp_path):
    path = table(pictures(tmp_path, "raw/{n}.png") / "a.csv", "id,label", "{n},{kind}")
    shutil.copytree(tmp_path / "raw", tmp_path / "twin")
    assert labels(listed(path)) == expected(tmp_path, "raw/{n}.png")
    pictures(tmp_path, "twin/{n}.png")
    with pytest.raises(NetwrightError, match=r"could be .*raw/0.png, .*twin/0.png.*--images"):
        listed(path)
    assert labels(listed(path, images=tmp_path / "twin")) == expected(tmp_path, "twin/{n}.png")
    with pytest.raises(NetwrightError, match=r"could be .*0.jpg, .*0.png"):
        listed(path, images=pictures(tmp_path / "raw", "{n}.jpg"))


def test_images_beside_the_lists_folder(tmp_path):
    pictures(tmp_path, "img/{n}.png")
    path = table(tmp_path / "meta/a.csv", "id,label", "{n},{kind}")
    with pytest.raises(NetwrightError, match=r"columns id, label.*--images"):
        listed(path)
    assert labels(listed(path, images=tmp_path / "img")) == labels(listed(tmp_path))
    assert len(listed(table(path, "id,label", "../IMG/{n},{kind}")).names) == 12


def test_unclear_columns_are_listed_by_name(tmp_path):
    pictures(tmp_path, "{n}.png")
    path = table(
        tmp_path / "a.csv", "id,annotator,Tree kind,image", "{n},{a},{kind},{n}.png", a=lambda n: n % 2
    )
    with pytest.raises(NetwrightError, match=r"columns id, annotator, Tree kind, image: .*--label-column"):
        listed(path)
    assert listed(path, label_column="tree_kind").classes == KINDS
    with pytest.raises(NetwrightError, match="no column 'dx': give --label-column one of id, annotator"):
        listed(path, label_column="dx")
    assert listed(table(path, "", "{n}.png,{kind},{n}"), label_column="2").classes == KINDS


@pytest.mark.parametrize(
    ("head", "row", "classes"),
    [
        ("file,arrow,bow,target", "{hot}", ("arrow", "bow", "target")),
        ("file,bus,car,train", "{hot}", ("bus", "car", "train")),
        ("file,a,b,c,is_valid", "{hot},{late}", ("a", "b", "c")),
        ("file,a,b,c", "{odd}.000e+00,{even}.0,NaN", ("a", "b")),
        ("file,a,b,Unlabeled", "{hot}", ("a", "b")),
        ("file,target,blurred", "{odd},{late}", ("0", "1")),
        ("file,tree,train,val,test", "{kind},{hot}", KINDS),
        ("file,label,x,y,z", "{kind},{hot}", KINDS),
    ],
)
def test_one_hot_columns(tmp_path, head, row, classes):
    extra = {"late": lambda n: int(n > 8), "odd": lambda n: n % 2, "even": lambda n: 1 - n % 2}
    path = table(pictures(tmp_path, "{n}.png") / "a.csv", head, "{n}.png," + row, **extra)
    assert listed(path).classes == classes


@pytest.mark.parametrize(
    ("head", "row", "message"),
    [
        ("file,a,b,c,d", "{hot},1", r"several classes in line 2 \(a, d\)"),
        ("file,tree,a,b,c", "{kind},{hot}", "--label-column a,b,c"),
        ("file,split,group", "train,{n}", "has no labels"),
        ("file,label,tree", ",{kind}", "has no labels"),
        ("file,label", "\"['a', '{kind}']\"", "one class"),
    ],
)
def test_several_labels_or_none_for_an_image_get_a_message(tmp_path, head, row, message):
    with pytest.raises(NetwrightError, match=message):
        listed(table(pictures(tmp_path, "{n}.png") / "a.csv", head, "{n}.png," + row))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["a", "b", "NaN", "NA", "#N/A", "null", "None", "?", "<NA>", "-"], ("a", "b")),
        (["0", "1", "-1"], ("0", "1")),
        (["-1", "1"], ("-1", "1")),
        (["+", "-"], ("+", "-")),
        (["none", "unknown", "'NA", "NA"], ("NA", "none", "unknown")),
    ],
)
def test_missing_labels_never_become_classes(tmp_path, cells, classes):
    pictures(tmp_path, "{n}.png")
    rows = range(len(cells))
    listing = listed(table(tmp_path / "a.csv", "path,label", "{n}.png,{x}", rows, x=cells.__getitem__))
    assert listing.classes == classes
    assert len(listing.names) + len(listing.skipped) == len(cells)
    assert ("apostrophe" in told(listing)) == bool(listing.skipped)


def test_folders_can_give_the_labels(tmp_path):
    pictures(tmp_path, "None/{n}.png", "{kind}/{n}.png")
    assert listed(table(tmp_path / "a.csv", "path,label", "None/{n}.png,None")).classes == ("None",)
    listing = listed(table(tmp_path / "a.txt", "", "{kind}/{n}"), label_column="folder")
    assert labels(listing) == expected(tmp_path, "{kind}/{n}.png")


@pytest.mark.parametrize(
    ("title", "early", "late", "splits"),
    [
        ("is_valid", "False", "True", (0, 1)),
        ("is_test", "0", "1", (0, 2)),
        ("is_training_image", "1", "0", (0, 2)),
        ("Usage", "Training", "PublicTest", (0, 2)),
        ("part", "train", "dev", (0, 1)),
        ("valid", "yes", "no", (-1, -1)),
        ("kfold", "0", "1", (-1, -1)),
        ("set", "A", "B", (-1, -1)),
    ],
)
def test_a_column_like_a_split_is_used_or_named(tmp_path, title, early, late, splits):
    pictures(tmp_path, "{n}.png")
    path = table(
        tmp_path / "a.csv", f"file,tree,{title}", "{n}.png,{kind},{x}", x=lambda n: (early, late)[n > 8]
    )
    listing = listed(path)
    assert by_number(listing, listing.splits) == [splits[0]] * 9 + [splits[1]] * 3
    assert (f"{title} of {path} looks like a split" in told(listing)) == (splits[0] < 0)


def test_split_folders_in_the_paths_are_kept(tmp_path):
    pictures(pictures(tmp_path, "train/{n}.png"), "val/{n}.png")
    path = table(tmp_path / "a.csv", "file,label", "{x}/{n}.png,{kind}", x=lambda n: ("train", "val")[n > 8])
    assert listed(path).splits.tolist() == [0] * 9 + [1] * 3


@pytest.mark.parametrize(
    ("titles", "row", "options", "groups"),
    [
        ("Patient ID", "{pair}", {}, [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5]),
        ("patient_id,lesion_id", "{pair},{gaps}", {}, [0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4]),
        ("patient_id,roll", "{pair},{gaps}", {"group_column": "roll"}, [-1, 0, 0] + [-1] * 9),
        ("group", "{kind}", {}, None),
        ("group", "{split}", {}, None),
        ("roll", "{pair}", {}, None),
    ],
)
def test_groups(tmp_path, titles, row, options, groups):
    extra = {"pair": lambda n: f"P{n // 2}", "gaps": lambda n: {1: "x", 2: "x", 3: "NA"}.get(n, "")}
    extra["split"] = lambda n: ("train", "val", "test")[n // 4]
    pictures(tmp_path, "{n}.png")
    listing = listed(
        table(tmp_path / "a.csv", f"file,label,{titles}", "{n}.png,{kind}," + row, **extra), **options
    )
    assert (None if listing.groups is None else by_number(listing, listing.groups)) == groups
    assert (listing.group_column is None) == (groups is None)


@pytest.mark.parametrize("option", ["label_column", "group_column", "images"])
def test_an_option_that_cannot_apply_is_refused(tmp_path, option):
    for source in (pictures(tmp_path, "{kind}/{n}.png"), "digits", [1, 2]):
        with pytest.raises(NetwrightError, match=f"leave out --{option.replace('_', '-')}"):
            listed(source, **{option: tmp_path if option == "images" else "x"})
