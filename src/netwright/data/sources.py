"""Which reader a source needs."""

import os
from pathlib import Path

from netwright.data import published
from netwright.data.folders import image_files, list_folders
from netwright.data.listing import Listing
from netwright.data.trees import folder_tree, tar_tree, zip_tree
from netwright.errors import NetwrightError

Source = str | os.PathLike[str]


def list_source(source: Source) -> Listing:
    path = Path(source).expanduser()
    if not path.exists():
        if str(source) in published.NAMES:
            return published.list_named(str(source))
        raise NetwrightError(f"{source} does not exist: check the path.")
    tree = folder_tree(path) if path.is_dir() else zip_tree(path) if path.suffix == ".zip" else tar_tree(path)
    listing = list_folders(tree, image_files(tree))
    if not listing.names:
        raise NetwrightError(f"{path} holds no labelled images: put them in one folder for each class.")
    return listing
