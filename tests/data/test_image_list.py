import pytest
from data.pictures import assert_same, fill, split_counts

from netwright.data.dataset import open_dataset
from netwright.errors import NetwrightError
from netwright.sheets import read_rows

ROWS = [(f"{name}/{number:03}.png", name) for name in ("cat", "dog") for number in range(5)]


@pytest.fixture
def pets(tmp_path):
    return fill(tmp_path / "pets", {"cat": 5, "dog": 5})


def sheet(folder, head, row="{},{}", rows=ROWS):
    path = folder / "labels.csv"
    path.write_text(head + "".join(row.format(*cells) + "\n" for cells in rows), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("path,label\n", "{},{}"),
        ("\ufeffPATH ; Label\r\n", " {} ; {} \r"),
        ("Pets, labelled in 2024\n\nFile name;Class;Weight\n;;\n", "{};{};1,5\n"),
        ("Labels,\nlabel\timage_path\n", "{1}\t{0}"),
        ("sep=;\nBild;Tier\n", "{};{}"),
        ("", "{},{}"),
        (",filename,label,class_id,,\n", '7,"./{}","{}",0,,'),
    ],
)
def test_a_list_as_spreadsheets_save_it_equals_the_folder(pets, head, row):
    assert_same(open_dataset(sheet(pets, head, row, ROWS[::-1])), open_dataset(pets))


@pytest.mark.parametrize(
    "start", ["", ".\\", "C:\\Users\\me\\pets\\", "\\\\server\\share\\", "/home/me/pets/"]
)
def test_paths_from_another_computer(pets, start):
    rows = [(start + path.upper().replace("/", "\\"), label) for path, label in ROWS]
    assert_same(open_dataset(sheet(pets, "path,label\n", rows=rows)), open_dataset(pets))


def test_absolute_paths_and_a_relative_list(pets, tmp_path, monkeypatch):
    assert_same(open_dataset(sheet(tmp_path, "path,label\n", f"{pets}/{{}},{{}}")), open_dataset(pets))
    monkeypatch.chdir(pets)
    dataset = open_dataset(sheet(pets, "path,label\n").name)
    monkeypatch.chdir(tmp_path)
    assert dataset.names[0] == "cat/000.png"
    assert (dataset.prepared([0], 20, None) == dataset.pixels[0]).all()


def test_ids_beside_a_folder_of_images(tmp_path):
    fill(tmp_path, {"images": 6})
    path = sheet(tmp_path, "id,label\n", rows=[(f"{row:03}", row % 2) for row in range(6)])
    assert open_dataset(path).names[5] == f"{tmp_path}/images/005.png"
    assert_same(open_dataset(tmp_path), open_dataset(path))


@pytest.mark.parametrize("train", ["Training", ""])
def test_the_split_column_is_respected(pets, train):
    rows = [
        (*row, split) for row, split in zip(ROWS, ["TEST", "val", "valid", train, train] * 2, strict=True)
    ]
    counts = split_counts(open_dataset(sheet(pets, "path,label,Split\n", "{},{},{}", rows)))
    assert [split["cat"] for split in counts.values()] == [2, 2, 1]


def test_rows_that_cannot_be_used_are_listed(pets):
    rows = [
        *ROWS,
        ("cat/gone.png", "cat"),
        ("cat/000.png", ""),
        ("", "dog"),
        ("path", "label"),
        ("a\0.png", "cat"),
    ]
    dataset = open_dataset(sheet(pets, "path,label\n", rows=rows))
    reasons = {reason for _, reason in dataset.skipped}
    assert reasons == {
        "no such file or directory",
        "has no label in line 13",
        "has no path",
        "not a possible file name here",
    }
    assert_same(dataset, open_dataset(pets))


def test_a_changed_label_is_not_served_from_the_cache(pets):
    open_dataset(sheet(pets, "path,label\n"))
    dataset = open_dataset(sheet(pets, "path,label\n", rows=[(ROWS[0][0], "dog"), *ROWS[1:]]))
    assert dataset.summary()["classes"] == {"cat": 4, "dog": 6}


@pytest.mark.parametrize(
    ("head", "row", "message"),
    [
        ("path,class,category\n", "{},{},x", "columns path, class, category: .*--label-column"),
        ("path,label,split\n", "{},{},holdout", "'holdout' in line 2"),
        ("path,label,split\ncat/000.png,cat,train\n", "{},{},", "the split '' in line 3"),
        ("path,label\n", "{},{}, small", "Line 2 .* more cells"),
        ("path,label\ncat/000.png,Cat\n", "{},{}", "'Cat' and 'cat'"),
        ("path\n", "{}", "no labels"),
        ("path,label\n", "{}.jpg,{}", "such as cat/000.png.jpg, are not in .*--images"),
        ("a,b\n", "1,2", "lists no images"),
        ("path,label\n", "", "lists no images"),
        ('path,label\ncat/000.png,"cat\n', "{},{}", "unclosed quote"),
    ],
)
def test_an_ambiguous_list_gets_a_message(pets, head, row, message):
    with pytest.raises(NetwrightError, match=message):
        open_dataset(sheet(pets, head, row))


def test_rows_keep_their_line_numbers(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(b'\xef\xbb\xbfA title, too\r\n\r\na;b\r\n1,5;"x\r\ny"\r\n;\r\n2,5; z \r\n')
    assert read_rows(path) == [
        (1, ["A title, too"]),
        (3, ["a", "b"]),
        (4, ["1,5", "x\ny"]),
        (7, ["2,5", "z"]),
    ]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_get_a_message(tmp_path, encoding):
    (tmp_path / "table.csv").write_text("Größe,b\n", encoding=encoding)
    with pytest.raises(NetwrightError, match="CSV UTF-8"):
        read_rows(tmp_path / "table.csv")
