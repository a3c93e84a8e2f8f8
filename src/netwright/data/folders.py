"""Class folders, with or without split folders, in a folder or an archive."""

import re
from collections import defaultdict

import numpy as np
from PIL import Image

from netwright.data.images import FORMATS, UnreadableImageError
from netwright.data.layouts import folder_roles
from netwright.data.listing import TEST, VALIDATION, Listing, Skipped, number_labels
from netwright.data.masks import find_masks
from netwright.data.trees import Tree, has_image_suffix

ANNOTATION_SUFFIXES = (".xml", ".json")  # often one for each image: too many to look into
# Kaggle's ImageNet and Tiny ImageNet keep validation images in one folder and their classes in a file.
ANSWER_FILES = ("LOC_val_solution.csv", "val_annotations.txt")


def image_files(tree: Tree) -> list[str]:
    """Files that are named like images or begin like one."""
    return [name for name in tree.files if has_image_suffix(name) or _is_image(tree, name)]


def list_folders(tree: Tree, images: list[str]) -> Listing:
    by_folder = defaultdict(list)
    masks, mask_notices = find_masks(tree, images)
    for name in images:
        if name not in masks:
            by_folder[name.rpartition("/")[0]].append(name)
    roles, notices = folder_roles(str(tree.path), {folder: len(names) for folder, names in by_folder.items()})
    answers = _answers(tree)
    rows = []
    skipped = [Skipped(f"{tree.path}/{mask}", f"is the mask of {photo}") for mask, photo in masks.items()]
    for folder, names in by_folder.items():
        split, folder_label = roles[folder]
        for name in names:
            label, stem = folder_label, name.rpartition("/")[2].partition(".")[0]
            if label is None and (split == VALIDATION or (split == TEST and "val_" in stem)):
                label = answers.get(stem)
            if label is None:
                skipped.append(
                    Skipped(f"{tree.path}/{name}", "outside the class folders, so it has no label")
                )
            else:
                rows.append((split, name, label))
    rows.sort()
    files = [name for _, name, _ in rows]
    classes, labels = number_labels([label for _, _, label in rows])
    return Listing(
        origin=str(tree.path),
        home=str(tree.path.resolve()),
        stamp=tree.stamp(files),
        names=[f"{tree.path}/{name}" for name in files],
        classes=classes,
        labels=labels,
        splits=np.array([split for split, _, _ in rows], np.int8),
        read=lambda index: tree.read(files[index], -1),
        skipped=tuple(skipped),
        notices=(*notices, *mask_notices),
    )


def _answers(tree: Tree) -> dict[str, str]:
    """Image name without its suffix → WordNet id."""
    texts = [tree.read(name, -1).decode("latin-1") for name in tree.files if name.endswith(ANSWER_FILES)]
    return dict(re.findall(r"^(\w+)(?:\.\w+)?[,\t](n\d{8})", "\n".join(texts), re.MULTILINE))


def _is_image(tree: Tree, name: str) -> bool:
    if name.lower().endswith(ANNOTATION_SUFFIXES):
        return False
    try:
        start = tree.read(name, 16)
    except UnreadableImageError:
        return False
    Image.init()
    return any(accepts(start) for kind, (_, accepts) in Image.OPEN.items() if kind in FORMATS and accepts)
