"""Datasets by name and from their official files, and the download behind them."""

import gzip
import hashlib
import os
import pickle
import shutil
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from data.pictures import write

from netwright.data import published
from netwright.data.dataset import open_dataset
from netwright.downloads import download
from netwright.errors import NetwrightError

PLANES = np.random.default_rng(0).integers(0, 256, (12, 3072), np.uint8)
LABELS = [0, 1] * 6
BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `files`; `missing` bytes at the end of each are announced but never sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in site.files:
                return self.send_error(404)
            content = site.files[self.path]
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) - site.missing])

    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("NETWRIGHT_CACHE", str(tmp_path / "cache"))
    with HTTPServer(("127.0.0.1", 0), Handler) as site:
        site.files, site.missing, site.url = {}, 0, f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        yield site
        site.shutdown()


def cifar(folder, classes, form):
    """A small CIFAR in an official form: ten training images and two test images."""
    pairs = {name: slice(2 * i, 2 * i + 2) for i, name in enumerate(BATCHES)}
    files = pairs if classes == 10 else {"train": slice(0, 10), "test": slice(10, 12)}
    fine = "" if classes == 10 else "fine_"
    for name, rows in files.items():
        if form == "binary":
            coarse = [] if classes == 10 else [[19] * len(LABELS[rows])]
            records = np.column_stack([*coarse, LABELS[rows], PLANES[rows]]).astype(np.uint8)
            write(folder / f"{name}.bin", records.tobytes())
        else:
            write(
                folder / name,
                pickle.dumps({b"data": PLANES[rows], f"{fine}labels".encode(): LABELS[rows]}, form),
            )
    if form == "binary":
        write(folder / ("batches.meta.txt" if classes == 10 else "fine_label_names.txt"), b"ship\ntruck\n\n")
    else:
        names = {f"{fine}label_names": [b"ship", b"truck"]}
        write(folder / ("batches.meta" if classes == 10 else "meta"), pickle.dumps(names, form))
    return folder


def assert_is_cifar(dataset):
    assert (dataset.classes, dataset.labels.tolist(), dataset.test.tolist()) == (
        ("ship", "truck"),
        LABELS,
        [10, 11],
    )
    np.testing.assert_array_equal(dataset.pixels, PLANES.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1))


def mnist_files(labels):
    files = {}
    for prefix, values in (("train", labels), ("t10k", labels[:2])):
        pixels = np.random.default_rng(len(values)).bytes(len(values) * 784)
        files[f"{prefix}-images-idx3-ubyte"] = struct.pack(">4I", 0x803, len(values), 28, 28) + pixels
        files[f"{prefix}-labels-idx1-ubyte"] = struct.pack(">2I", 0x801, len(values)) + bytes(values)
    return files


def publish(server, monkeypatch, name, files):
    server.files = {f"/{file}": content for file, content in files.items()}
    sums = {server.url + path: hashlib.sha256(content).hexdigest() for path, content in server.files.items()}
    monkeypatch.setitem(published.DOWNLOADS, name, sums)


@pytest.mark.parametrize("form", ["binary", 2, 4])
@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_from_a_folder_or_its_archive(tmp_path, classes, form):
    cifar(tmp_path / "root/batches", classes, form)
    assert_is_cifar(open_dataset(tmp_path / "root"))
    archive = shutil.make_archive(tmp_path / f"kept/cifar-{classes}-python", "gztar", tmp_path / "root")
    assert_is_cifar(open_dataset(archive))
    assert_is_cifar(open_dataset(tmp_path / "kept"))


def test_a_pickle_cannot_run_code(tmp_path):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write(cifar(tmp_path / "cifar", 10, 4) / "data_batch_1", pickle.dumps(Command()))
    with pytest.raises(NetwrightError, match=r"asks to run \w+\.mkdir"):
        open_dataset(tmp_path / "cifar")
    assert not (tmp_path / "made").exists()


def test_incomplete_official_files_get_a_message(tmp_path):
    write(cifar(tmp_path, 10, "binary") / "test_batch.bin", bytes(5000))
    with pytest.raises(NetwrightError, match="damaged or incomplete"):
        open_dataset(tmp_path)
    (tmp_path / "test_batch.bin").unlink()
    with pytest.raises(NetwrightError, match=r"test_batch\.bin is missing"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("classes", [10, 100])
def test_cifar_by_name_is_downloaded_once(tmp_path, server, monkeypatch, classes):
    archive = shutil.make_archive(
        tmp_path / "packed", "gztar", cifar(tmp_path / "a/b", classes, "binary").parent
    )
    publish(server, monkeypatch, f"cifar{classes}", {"cifar.tar.gz": Path(archive).read_bytes()})
    assert_is_cifar(open_dataset(f"cifar{classes}"))
    server.files.clear()
    assert_is_cifar(open_dataset(f"CIFAR-{classes}"))


def test_fashion_mnist_by_name(server, monkeypatch):
    files = mnist_files(published.FASHION_FIRST_LABELS)
    publish(
        server, monkeypatch, "fashion-mnist", {f"{name}.gz": gzip.compress(files[name]) for name in files}
    )
    dataset = open_dataset("fashion-mnist")
    assert [dataset.classes[label] for label in dataset.labels[dataset.test]] == ["Ankle boot", "T-shirt/top"]
    assert dataset.pixels[:16, :, :, 0].tobytes() == files["train-images-idx3-ubyte"][16:]
    assert dataset.summary()["mirror_safe"]


def test_handwritten_mnist_is_not_taken_for_clothes(tmp_path):
    for name, content in mnist_files([5, 0, 4] * 6).items():
        write(tmp_path / name, content)
    dataset = open_dataset(tmp_path)
    assert (dataset.classes, dataset.summary()["mirror_safe"]) == (("0", "4", "5"), False)


def test_digits():
    dataset = open_dataset("digits")
    assert (dataset.pixels.shape, dataset.pixels.max(), dataset.summary()["mirror_safe"]) == (
        (1797, 8, 8, 3),
        255,
        False,
    )
    assert dataset.classes == tuple("0123456789")


@pytest.mark.parametrize(
    ("path", "missing", "checksum", "message"),
    [
        ("/file", 3, None, "broke off"),
        ("/file", 0, "sha256:00", "wrong checksum"),
        ("/gone", 0, None, "Not Found"),
    ],
)
def test_a_bad_download_is_not_kept(tmp_path, server, path, missing, checksum, message):
    server.files, server.missing = {"/file": b"0123456789"}, missing
    target = tmp_path / "downloads/file"
    with pytest.raises(NetwrightError, match=message):
        download(server.url + path, target, checksum)
    assert {file.name for file in target.parent.iterdir()} <= {"file.lock"}
    server.missing = 0
    assert download(f"{server.url}/file", target).read_bytes() == b"0123456789"
