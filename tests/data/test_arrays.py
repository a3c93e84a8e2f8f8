"""Arrays in .npz files, parquet files and torch-style datasets."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data.pictures import assert_same, encoded, fill, picture, split_counts

from netwright.data.dataset import open_dataset, survey
from netwright.errors import NetwrightError

RANDOM = np.random.default_rng(0)
NAMES = ["cat", "dog"]
PICTURES = [picture((name, number)) for name in NAMES for number in range(5)]
X, Y = np.stack(PICTURES), np.repeat([0, 1], 5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return open_dataset(fill(tmp_path_factory.mktemp("pets"), dict.fromkeys(NAMES, 5)))


def npz(tmp_path, **arrays):
    np.savez_compressed(tmp_path / "data.npz", **arrays)
    return tmp_path / "data.npz"


@pytest.mark.parametrize(
    "images",
    [
        X,
        X / 255,
        X.astype(">f4"),
        X.astype(int),
        X * np.uint16(257),
        X.transpose(0, 3, 1, 2),
        np.asfortranarray(X),
    ],
)
def test_npz_pixels_in_any_usual_form_equal_the_folder(tmp_path, folder, images):
    assert_same(open_dataset(npz(tmp_path, x=images, y=Y, class_names=NAMES)), folder)


@pytest.mark.parametrize(
    "labels", [Y[:, None], Y * 1.0, np.eye(2)[Y], np.array(NAMES)[Y], np.array(NAMES, "S")[Y]]
)
def test_npz_labels_in_any_usual_form_equal_the_folder(tmp_path, folder, labels):
    assert_same(open_dataset(npz(tmp_path, images=X, labels=labels, classes=NAMES)), folder)


@pytest.mark.parametrize(
    ("images", "labels"), [("x_{}", "y_{}"), ("X_{}", "Y_{}"), ("{}_images", "{}_labels")]
)
def test_npz_splits_by_keras_and_medmnist_names(tmp_path, images, labels):
    arrays = {}
    for split, rows in (("test", [0]), ("val", [1, 9]), ("train", slice(2, 9))):
        arrays |= {images.format(split): X[rows], labels.format(split): Y[rows] * 8 + 2}
    dataset = open_dataset(npz(tmp_path, **arrays))
    assert list(split_counts(dataset).values()) == [{"2": 3, "10": 4}, {"2": 1, "10": 1}, {"2": 1, "10": 0}]
    assert not dataset.summary()["mirror_safe"]


def test_npz_images_without_labels_are_reported(tmp_path):
    (skipped,) = open_dataset(npz(tmp_path, x_train=X, y_train=Y, x_test=X)).skipped
    assert skipped.path.endswith("x_test")


@pytest.mark.parametrize(("shape", "channels"), [((), 3), ((1,), 3), ((2,), 2), ((4,), 4), ((13,), 13)])
def test_channels(tmp_path, shape, channels):
    images = np.random.default_rng(0).integers(0, 256, (10, 8, 8, *shape), np.uint8)
    path = npz(tmp_path, x=images, y=Y)
    dataset = open_dataset(path)
    assert survey(path).channels == channels
    assert (dataset.pixels == images.reshape(10, 8, 8, -1)).all()
    assert dataset.prepared([0, 1], 12, 0.9).shape == (2, 12, 12, channels)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": X, "arr_1": Y}, "arr_0, arr_1: name them"),
        ({"x": X, "y": Y[1:]}, "10 images in x but 9 labels"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
        ({"x": X.astype(object), "y": Y}, "pickled"),
        ({"x": X.reshape(10, -1), "y": Y}, "shape"),
        ({"x": X - 128.0, "y": Y}, "without normalisation"),
        ({"x": X * np.nan, "y": Y}, "nan"),
        ({"x": X, "y": np.ones((10, 3))}, "one class for each image"),
        ({"x": X, "y": Y / 3}, "one class for each image"),
        ({"x": X, "y": Y + 1, "class_names": NAMES}, "label 2 has no name"),
        ({"x": X[:0], "y": Y[:0]}, "no images"),
        ({"x": np.zeros((10, 2, 2, 300)), "y": Y}, "at most 256"),
    ],
)
def test_npz_mistakes_get_a_message(tmp_path, arrays, message):
    with pytest.raises(NetwrightError, match=message):
        survey(npz(tmp_path, **arrays))


def parquet(path, rows, labels, label="label", names=NAMES):
    table = pa.table(
        {"img": [{"bytes": encoded(PICTURES[row]), "path": None} for row in rows], label: labels}
    )
    features = {"img": {"_type": "Image"}, label: {"names": names, "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if names else None
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=3)
    return path


def test_a_parquet_file_equals_the_folder(tmp_path, folder):
    assert_same(open_dataset(parquet(tmp_path / "a.parquet", range(10), Y, "species")), folder)
    by_name = parquet(tmp_path / "b.parquet", range(10), np.array(NAMES)[Y], names=None)
    assert_same(open_dataset(by_name), folder)


@pytest.mark.parametrize("name", ["data/{}-0000{}-of-00002.parquet", "default/{}/000{}.parquet"])
def test_parquet_shards_and_withheld_labels(tmp_path, name):
    parquet(tmp_path / name.format("train", 0), range(1, 5), Y[1:5])
    parquet(tmp_path / name.format("train", 1), range(5, 9), Y[5:9])
    parquet(tmp_path / name.format("validation", 0), [9], [1])
    parquet(tmp_path / name.format("test", 0), [0], [-1])
    dataset = open_dataset(tmp_path)
    assert [split["dog"] for split in split_counts(dataset).values()] == [3, 1, 1]
    assert [reason for _, reason in dataset.skipped] == ["has no label"]


def test_parquet_mistakes_get_a_message(tmp_path):
    path = parquet(tmp_path / "one/train.parquet", range(10), [[0, 1]] * 10)
    with pytest.raises(NetwrightError, match="one class name or number"):
        survey(path)
    parquet(tmp_path / "two/train.parquet", range(10), Y)
    with pytest.raises(NetwrightError, match="several datasets"):
        survey(tmp_path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(NetwrightError, match="damaged"):
        survey(path)
    pq.write_table(pa.table({"text": ["a"], "label": [0]}), path)
    with pytest.raises(NetwrightError, match="columns text, label"):
        survey(path)


class Pets:
    classes = NAMES

    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 10

    def __getitem__(self, row):
        return self.transform(PICTURES[row]), Y[row]


@pytest.mark.parametrize("transform", [lambda image: image, np.asarray, lambda image: image.convert("RGBA")])
def test_an_indexed_dataset_equals_the_folder(folder, transform):
    assert_same(open_dataset(Pets(transform)), folder)


def test_a_torch_dataset_equals_the_folder(folder):
    import torch

    tensors = torch.utils.data.TensorDataset(torch.tensor(X).permute(0, 3, 1, 2) / 255, torch.tensor(Y))
    tensors.classes = NAMES
    assert_same(open_dataset(torch.utils.data.Subset(tensors, range(10))), folder)


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda image: np.asarray(image) - 100.0, "Remove Normalize"),
        (
            lambda image: image.rotate(RANDOM.uniform(0, 90)),
            "random transforms",
        ),
        (str, r"Pets\[0\] is not an \(image, label\) pair"),
    ],
)
def test_unsuitable_transforms_get_a_message(transform, message):
    with pytest.raises(NetwrightError, match=message):
        survey(Pets(transform))
