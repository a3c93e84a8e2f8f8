"""Which reader a source needs."""

import os
import re
from dataclasses import replace
from pathlib import Path

from netwright.data import published
from netwright.data.folders import image_files, list_folders
from netwright.data.image_list import list_label_files, wants_folders
from netwright.data.indexed import Indexed, list_indexed
from netwright.data.label_files import read_label_file, with_paths
from netwright.data.listing import TEST, UNSPLIT, VALIDATION, Listing, Reading, some, split_named, words
from netwright.data.locating import Finder
from netwright.data.npz import list_npz
from netwright.data.parquet import holds_images, list_parquet, read_columns
from netwright.data.stores import PACKED_SUFFIXES, Stores
from netwright.data.tables import TABLE_SUFFIXES
from netwright.data.tree_labels import SHEET_SUFFIXES, beside_folders, find_label_files, list_by_label_files
from netwright.data.trees import ARCHIVE_SUFFIXES, Tree, open_tree, read_file
from netwright.errors import NetwrightError

__all__ = ["Reading", "Source", "list_source"]

Source = str | os.PathLike[str] | Indexed

KINDS = "a folder of class folders, or a zip, tar, CSV, JSON lines, .npz or parquet file"
_CIFAR_ARCHIVE = re.compile(r"cifar-100?-(binary|python)\.tar\.gz")


def list_source(source: Source, reading: Reading = Reading()) -> Listing:  # noqa: B008 (it is frozen)
    if isinstance(source, str | os.PathLike):
        listing = _list_path(Path(source).expanduser(), reading)
    elif hasattr(source, "__len__") and hasattr(source, "__getitem__"):
        _refuse_options(reading, type(source).__name__)
        listing = list_indexed(source)
    else:
        raise NetwrightError(
            f"Cannot read images from a {type(source).__name__}: give a path, or an indexable Dataset."
        )
    if not listing.names:
        note = f" ({some([': '.join(listing.skipped[0])])})" if listing.skipped else ""
        raise NetwrightError(f"{listing.origin} holds no labelled images{note}: give {KINDS}.")
    return listing


def _list_path(path: Path, reading: Reading) -> Listing:
    name = path.name.lower()
    if not path.exists():
        built_in = _built_in(path)
        _refuse_options(reading, built_in)
        return published.list_named(built_in)
    if not path.is_dir() and not (path.is_file() and os.access(path, os.R_OK)):
        raise NetwrightError(f"Cannot read {path}: check that it is a file that you may read.")
    if path.is_dir() or name.endswith(ARCHIVE_SUFFIXES):
        return _list_tree(open_tree(path), reading)
    if name.endswith(".npz"):
        _refuse_options(reading, path)
        return list_npz(path)
    if name.endswith(".parquet") and holds_images(path):
        return _list_parquet(path, [path], reading)
    if name.endswith((*TABLE_SUFFIXES, ".parquet")):
        return _list_label_file(path, reading)
    if name.endswith(SHEET_SUFFIXES):
        raise NetwrightError(f'{path} is a spreadsheet: save it as "CSV UTF-8" and give that file.')
    raise NetwrightError(f"{path} is not a kind of data that can be read: give {KINDS}.")


def _list_label_file(path: Path, reading: Reading) -> Listing:
    root = _images(reading)
    finder = Finder(Stores(), [root or path.parent.as_posix()], confined=bool(root))
    if path.suffix.lower() == ".parquet":
        file = with_paths(read_columns(path, [path])[0], finder)
    else:
        file = read_label_file(path.as_posix(), read_file(str(path)), finder)
    listing = list_label_files(str(path), str(path.resolve()), [file], [UNSPLIT], reading)
    siblings = sorted(other.name for other in path.parent.glob(f"*{path.suffix}") if other != path)
    held_out = [name for name in siblings if split_named(name) in (VALIDATION, TEST)]
    if held_out and "train" in words(path.name):
        notice = (
            f"{some(held_out)} beside {path} is not read. Give their folder to take a split from each file."
        )
        return replace(listing, notices=(*listing.notices, notice))
    return listing


def _list_tree(tree: Tree, reading: Reading) -> Listing:
    """Class folders, label files, or else the one dataset that the tree holds in another form."""
    images = image_files(tree)
    files = find_label_files(tree, images, _images(reading))
    by_folder = wants_folders(reading, files)
    if files and (reading.images or (reading.label_column and not by_folder)):
        return list_by_label_files(tree, images, files, reading)
    listing = list_folders(tree, images)
    if len(listing.classes) > 1:
        if not files:
            _refuse_options(replace(reading, label_column=None) if by_folder else reading, tree.path)
        return beside_folders(tree, listing, files, reading)
    if files and (not listing.classes or any(len(file.table.columns) > 1 for file in files)):
        return list_by_label_files(tree, images, files, reading)
    if published.official_files(tree):
        _refuse_options(reading, tree.path)
        return published.list_official(tree)
    if tree.path.is_dir():
        tables = [tree.path / name for name in tree.files if name.lower().endswith(".parquet")]
        if tables and holds_images(tables[0]):
            return _list_parquet(tree.path, tables, reading)
        if len(archives := [name for name in tree.files if _CIFAR_ARCHIVE.fullmatch(name)]) == 1:
            return _list_path(tree.path / archives[0], reading)
    others = [name for name in tree.files if name.lower().endswith((*SHEET_SUFFIXES, *PACKED_SUFFIXES))]
    if others and listing.classes in ((), ("images",)):
        first = "" if tree.path.is_dir() else "unpack it and "
        raise NetwrightError(
            f"{tree.path} has no class folders of images, but it holds {some(others, 3)}: "
            f"{first}give the path of the file that lists or holds the images."
        )
    _refuse_options(replace(reading, label_column=None) if by_folder else reading, tree.path)
    return beside_folders(tree, listing, [], reading)


def _list_parquet(source: Path, files: list[Path], reading: Reading) -> Listing:
    if reading.images:
        raise NetwrightError(f"{source} holds its images itself: leave out --images.")
    return list_parquet(source, files, reading)


def _images(reading: Reading) -> str | None:
    """Where --images says that the images are."""
    if reading.images is None:
        return None
    path = Path(reading.images).expanduser()
    if not path.exists():
        return _built_in(path)
    if not (path.is_dir() or path.name.lower().endswith(PACKED_SUFFIXES)):
        raise NetwrightError(f"--images is {path}: give a folder, or a zip, tar, .npz or parquet file.")
    return (path.absolute() if path.parts[:1] and path.parts[0] in published.NAMES else path).as_posix()


def _built_in(path: Path) -> str:
    if (name := str(path).lower().replace("_", "-").replace("cifar-", "cifar")) not in published.NAMES:
        raise NetwrightError(
            f"{path} does not exist: check the path, or name one of {some(published.NAMES)}."
        )
    return name


def _refuse_options(reading: Reading, source: str | Path) -> None:
    if given := [f"--{name.replace('_', '-')}" for name, value in vars(reading).items() if value is not None]:
        raise NetwrightError(
            f"{source} has no label file that names its images: leave out {' and '.join(given)}, "
            "or give the label file as the data."
        )
