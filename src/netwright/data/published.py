"""Well-known datasets, by name or from their official files."""

import gzip
import hashlib
import io
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from netwright.data.arrays import Part, list_parts
from netwright.data.listing import TEST, TRAIN, UNSPLIT, Listing, some
from netwright.data.trees import ARCHIVE_ERRORS, Tree, damaged, folder_tree, tar_tree
from netwright.downloads import download
from netwright.errors import NetwrightError
from netwright.files import cache_folder

# Addresses and SHA-256 sums as TensorFlow Datasets records them in its url_checksums folder.
_TORONTO = "https://www.cs.toronto.edu/~kriz"
_ZALANDO = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
DOWNLOADS = {
    "cifar10": {
        f"{_TORONTO}/cifar-10-binary.tar.gz": (
            "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
        ),
    },
    "cifar100": {
        f"{_TORONTO}/cifar-100-binary.tar.gz": (
            "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
        ),
    },
    "fashion-mnist": {
        f"{_ZALANDO}/train-images-idx3-ubyte.gz": (
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
        ),
        f"{_ZALANDO}/train-labels-idx1-ubyte.gz": (
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
        ),
        f"{_ZALANDO}/t10k-images-idx3-ubyte.gz": (
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
        ),
        f"{_ZALANDO}/t10k-labels-idx1-ubyte.gz": (
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
        ),
    },
}
NAMES = ("digits", *DOWNLOADS)
FASHION_CLASSES = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
# MNIST and its other imitations have the same file names; the first labels tell Fashion-MNIST apart.
FASHION_FIRST_LABELS = (9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9, 5, 5, 7, 9)
CIFAR_SHAPE = (3, 32, 32)
CIFAR_BYTES = 3 * 32 * 32
_CIFAR10_BATCHES = [f"data_batch_{number}" for number in range(1, 6)]

Read = Callable[[str], bytes]
Content = tuple[list[Part], list[str] | None]


def list_named(name: str) -> Listing:
    if name == "digits":
        return _digits()
    folder = cache_folder() / "downloads" / name
    files = [
        download(url, folder / url.rpartition("/")[2], f"sha256:{checksum}")
        for url, checksum in DOWNLOADS[name].items()
    ]
    tree = tar_tree(files[0]) if len(files) == 1 else folder_tree(folder)
    return _list(tree, *official_files(tree)[0], origin=name)


def official_files(tree: Tree) -> list[tuple[str, str]]:
    """The folder and the telling file of each dataset that the tree holds in its official form."""
    found: dict[tuple[str, str], None] = {}
    for name in tree.files:
        folder, slash, file = name.rpartition("/")
        if (marker := file.removesuffix(".gz")) in _READERS:
            found[folder + slash, marker] = None
    return list(found)


def list_official(tree: Tree) -> Listing:
    found = official_files(tree)
    if len(found) > 1:
        places = some(f"{tree.path}/{folder}" for folder, _ in found)
        raise NetwrightError(f"{tree.path} holds several datasets ({places}): give the folder of one.")
    return _list(tree, *found[0], origin=str(tree.path))


def _list(tree: Tree, folder: str, marker: str, origin: str) -> Listing:
    beside = [name for name in tree.files if name.rpartition("/")[0] == folder.rstrip("/")]
    stamp = tree.stamp(beside)

    def read(file: str) -> bytes:
        if folder + file in beside:
            return tree.read(folder + file, -1)
        if f"{folder}{file}.gz" in beside:
            return gzip.decompress(tree.read(f"{folder}{file}.gz", -1))
        raise NetwrightError(f"{tree.path}/{folder}{file} is missing: copy or download the dataset again.")

    try:
        parts, class_names = _READERS[marker](read)
    except NetwrightError:
        raise
    except (*ARCHIVE_ERRORS, pickle.UnpicklingError, ValueError, LookupError, TypeError) as error:
        raise damaged(tree.path, error) from error
    return list_parts(origin, str(tree.path.resolve()), stamp, parts, class_names)


def _digits() -> Listing:
    from sklearn.datasets import load_digits  # a second to import

    digits = load_digits()
    pixels = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    stamp = hashlib.sha256(pixels.data).hexdigest()
    return list_parts("digits", "digits", stamp, [Part("", UNSPLIT, digits.target, pixels.__getitem__)])


def _cifar_binary(read: Read, train: list[str], test: str, names: str, label_bytes: int) -> Content:
    parts = []
    for file in [*train, test]:
        records = np.frombuffer(read(f"{file}.bin"), np.uint8).reshape(-1, label_bytes + CIFAR_BYTES)
        pixels = records[:, label_bytes:].reshape(-1, *CIFAR_SHAPE)
        labels = records[:, label_bytes - 1]  # CIFAR-100 has the coarse label first
        parts.append(Part(f"/{file}", TEST if file == test else TRAIN, labels, pixels.__getitem__))
    return parts, read(names).decode().split()


def _cifar_python(read: Read, train: list[str], test: str, names: str, prefix: str) -> Content:
    parts = []
    for file in [*train, test]:
        batch = _unpickle(read(file))
        labels = np.array(batch[f"{prefix}labels"], np.int64)
        pixels = np.frombuffer(batch["data"].content, np.uint8).reshape(len(labels), *CIFAR_SHAPE)
        parts.append(Part(f"/{file}", TEST if file == test else TRAIN, labels, pixels.__getitem__))
    return parts, [_text(name) for name in _unpickle(read(names))[f"{prefix}label_names"]]


def _mnist(read: Read) -> Content:
    parts = []
    for prefix, split in (("train", TRAIN), ("t10k", TEST)):
        content = read(f"{prefix}-images-idx3-ubyte")
        labels = np.frombuffer(read(f"{prefix}-labels-idx1-ubyte"), np.uint8, offset=8)
        _, _, height, width = np.frombuffer(content, ">u4", count=4)
        pixels = np.frombuffer(content, np.uint8, offset=16).reshape(len(labels), height, width)
        parts.append(Part(f"/{prefix}", split, labels, pixels.__getitem__))
    is_fashion = tuple(parts[0].labels[: len(FASHION_FIRST_LABELS)]) == FASHION_FIRST_LABELS
    return parts, list(FASHION_CLASSES) if is_fashion else None


_READERS: dict[str, Callable[[Read], Content]] = {
    "data_batch_1.bin": lambda read: _cifar_binary(
        read, _CIFAR10_BATCHES, "test_batch", "batches.meta.txt", 1
    ),
    "fine_label_names.txt": lambda read: _cifar_binary(read, ["train"], "test", "fine_label_names.txt", 2),
    "data_batch_1": lambda read: _cifar_python(read, _CIFAR10_BATCHES, "test_batch", "batches.meta", ""),
    "meta": lambda read: _cifar_python(read, ["train"], "test", "meta", "fine_"),
    "train-images-idx3-ubyte": _mnist,
}


class _InertArray:
    """Stands in for the NumPy classes that a CIFAR pickle names, and keeps only an array's bytes."""

    def __init__(self, *_: object) -> None:
        self.content = b""

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.content = state[-1]


class _DataOnlyUnpickler(pickle.Unpickler):
    """Imports nothing, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _InertArray
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which CIFAR's files never do")


def _unpickle(content: bytes) -> dict[str, Any]:
    stored = _DataOnlyUnpickler(io.BytesIO(content), encoding="bytes").load()
    return {_text(key): value for key, value in dict(stored).items()}


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
