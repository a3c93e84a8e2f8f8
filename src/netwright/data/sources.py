"""Which reader a source needs."""

import os
import re
from pathlib import Path

from netwright.data import published
from netwright.data.folders import image_files, list_folders
from netwright.data.image_list import list_csv
from netwright.data.indexed import Indexed, list_indexed
from netwright.data.listing import Listing, Reading, some
from netwright.data.npz import list_npz
from netwright.data.parquet import list_parquet
from netwright.data.trees import Tree, folder_tree, tar_tree, zip_tree
from netwright.errors import NetwrightError

__all__ = ["Reading", "Source", "list_source"]

Source = str | os.PathLike[str] | Indexed

LIST_SUFFIXES = (".csv", ".tsv", ".txt")
TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
KINDS = "a folder of class folders, or a zip, tar, CSV, .npz or parquet file"
_CIFAR_ARCHIVE = re.compile(r"cifar-100?-(binary|python)\.tar\.gz")


def list_source(source: Source, reading: Reading = Reading()) -> Listing:  # noqa: B008 (it is frozen)
    if reading != Reading():
        raise NetwrightError("--label-column, --group-column and --images do not apply to this data.")
    if isinstance(source, str | os.PathLike):
        listing = _list_path(Path(source).expanduser())
    elif hasattr(source, "__len__") and hasattr(source, "__getitem__"):
        listing = list_indexed(source)
    else:
        raise NetwrightError(
            f"Cannot read images from a {type(source).__name__}: give a path, or an indexable Dataset."
        )
    if not listing.names:
        note = f" ({some([': '.join(listing.skipped[0])])})" if listing.skipped else ""
        raise NetwrightError(f"{listing.origin} holds no labelled images{note}: give {KINDS}.")
    return listing


def _list_path(path: Path) -> Listing:
    name = path.name.lower()
    if path.is_dir():
        return _list_tree(folder_tree(path))
    if not path.exists():
        if (built_in := str(path).lower().replace("_", "-").replace("cifar-", "cifar")) in published.NAMES:
            return published.list_named(built_in)
        raise NetwrightError(
            f"{path} does not exist: check the path, or name one of {some(published.NAMES)}."
        )
    if not path.is_file() or not os.access(path, os.R_OK):
        raise NetwrightError(f"Cannot read {path}: check that it is a file that you may read.")
    if name.endswith(LIST_SUFFIXES):
        return list_csv(path)
    if name.endswith(".npz"):
        return list_npz(path)
    if name.endswith(".parquet"):
        return list_parquet(path, [path])
    if name.endswith(TAR_SUFFIXES):
        return _list_tree(tar_tree(path))
    if name.endswith(".zip"):
        return _list_tree(zip_tree(path))
    if name.endswith((".xlsx", ".xls", ".ods")):
        raise NetwrightError(f'{path} is a spreadsheet: save it as "CSV UTF-8" and give that file.')
    raise NetwrightError(f"{path} is not a kind of data that can be read: give {KINDS}.")


def _list_tree(tree: Tree) -> Listing:
    """Class folders, or else the one dataset that the tree holds in another form."""
    listing = list_folders(tree, image_files(tree))
    if len(listing.classes) > 1:
        return listing
    if published.official_files(tree):
        return published.list_official(tree)
    if tree.path.is_dir():
        if tables := [tree.path / name for name in tree.files if name.lower().endswith(".parquet")]:
            return list_parquet(tree.path, tables)
        if len(archives := [name for name in tree.files if _CIFAR_ARCHIVE.fullmatch(name)]) == 1:
            return _list_path(tree.path / archives[0])
    others = [
        name
        for name in tree.files
        if name.lower().endswith((".csv", ".npz", ".zip", ".parquet", *TAR_SUFFIXES))
    ]
    if others and listing.classes in ((), ("images",)):
        first = "" if tree.path.is_dir() else "unpack it and "
        raise NetwrightError(
            f"{tree.path} has no class folders of images, but it holds {some(others, 3)}: "
            f"{first}give the path of the file that lists or holds the images."
        )
    return listing
