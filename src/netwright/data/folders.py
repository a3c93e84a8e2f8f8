"""Class folders, with or without split folders, in a folder or an archive."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from PIL import Image

from netwright.data.images import FORMATS, UnreadableImageError
from netwright.data.listing import (
    SPLIT_WORDS,
    TEST,
    TRAIN,
    UNSPLIT,
    VALIDATION,
    Listing,
    Skipped,
    number_labels,
)
from netwright.data.trees import Tree

# HEIC cannot be decoded; it is here so that such photos are reported and not passed over.
IMAGE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png bmp gif webp tif tiff ppm pgm pbm jp2 avif heic heif".split()  # noqa: SIM905
)
ANNOTATION_SUFFIXES = (".xml", ".json")  # often one for each image: too many to look into
# Kaggle's ImageNet and Tiny ImageNet keep validation images in one folder and their classes in a file.
ANSWER_FILES = ("LOC_val_solution.csv", "val_annotations.txt")
ALSO_CLASS_NAMES = ("train", "valid")  # beside "bus" and "invalid"
_DECORATED_SPLIT = re.compile(rf"(?:.*[-_ ])?({'|'.join(SPLIT_WORDS)})[-_ ]?(?:set|data|images|imgs|\d+)?")

Parts = tuple[str, ...]
Role = tuple[int, str | None]  # a folder's split, and its class if it has one


def image_files(tree: Tree) -> list[str]:
    """Files that are named like images or begin like one."""
    return [name for name in tree.files if name.lower().endswith(IMAGE_SUFFIXES) or _is_image(tree, name)]


def list_folders(tree: Tree, images: list[str]) -> Listing:
    by_folder = defaultdict(list)
    for name in images:
        by_folder[name.rpartition("/")[0]].append(name)
    roles = _roles({folder: len(names) for folder, names in by_folder.items()})
    answers = _answers(tree)
    rows, skipped = [], []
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
    )


def split_named(name: str) -> int | None:
    """The split in a name such as "Train", "val2017", "test_set" or "seg_train"."""
    match = _DECORATED_SPLIT.fullmatch(name.lower())
    return SPLIT_WORDS[match[1]] if match else None


def _roles(counts: dict[str, int]) -> dict[str, Role]:
    """The role of each folder, from how many images lie directly in each."""
    parts = {
        folder: tuple(unicodedata.normalize("NFC", folder).split("/")) if folder else () for folder in counts
    }
    while len(nested := _nested(parts, counts)) == 1 and len(_tops(parts.values())) == 1:
        if nested.pop().lower() in SPLIT_WORDS and not _holds_splits(parts.values()):
            break
        parts = {folder: path[1:] for folder, path in parts.items()}  # a wrapper, as most archives have
    if _holds_splits(parts.values()) and not any(map(_is_split, _tops(parts.values()))):
        parts = {folder: path[1::-1] + path[2:] for folder, path in parts.items()}  # class/split
    splits = _split_folders(_tops(parts.values()), _nested(parts, counts))
    roles: dict[str, Role] = {}
    for folder, path in parts.items():
        if path and path[0] in splits:
            inner = path[2:] if path[1:2] == path[:1] and len(path) > 2 else path[1:]  # train/train/cats
            roles[folder] = splits[path[0]], inner[0] if inner else None
        elif path and TRAIN not in splits.values():
            roles[folder] = UNSPLIT, path[0]
        else:
            roles[folder] = UNSPLIT, None
    trained = {label for split, label in roles.values() if split == TRAIN}
    if trained and "images" not in trained:  # Tiny ImageNet's val/images and test/images
        roles = {key: (split, None if label == "images" else label) for key, (split, label) in roles.items()}
    return roles


def _split_folders(tops: set[str], nested: set[str]) -> dict[str, int]:
    plain = {top: SPLIT_WORDS[top.lower()] for top in tops if _is_split(top)}
    decorated = {top: split for top in tops if (split := split_named(top)) is not None}
    if any(
        split == TRAIN and (top in nested or len(decorated) == len(tops)) for top, split in decorated.items()
    ):
        return decorated
    if len(plain) == 1 < len(tops) and not plain.keys() & nested and min(plain).lower() in ALSO_CLASS_NAMES:
        return {}
    return plain


def _is_split(name: str) -> bool:
    return name.lower() in SPLIT_WORDS


def _holds_splits(paths: Iterable[Parts]) -> bool:
    second = {path[1] for path in paths if len(path) > 1}
    return bool(second) and all(map(_is_split, second))


def _tops(paths: Iterable[Parts]) -> set[str]:
    return {path[0] for path in paths if path}


def _nested(parts: dict[str, Parts], counts: dict[str, int]) -> set[str]:
    """The top folders that keep most of their images in folders of their own."""
    balance: Counter[str] = Counter()
    for folder, path in parts.items():
        if path:
            balance[path[0]] += counts[folder] if len(path) > 1 else -counts[folder]
    return set(+balance)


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
