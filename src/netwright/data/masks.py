"""Segmentation masks that lie among the photos."""

import io
import re
from collections import defaultdict

import numpy as np

from netwright.data.images import UnreadableImageError, opened
from netwright.data.listing import some, words
from netwright.data.trees import Tree, without_suffix

_WORDS = r"masks?|seg|segs|segmentations?|segmented|gt|ground[ _-]?truth|labels?|annotations?|trimaps?"
_MASK_FOLDER = re.compile(rf"\b({_WORDS})\b")
_MASK_NAME = re.compile(rf"[ ._-](?:{_WORDS})(?:[_-]?\d)?$|^(?:{_WORDS})[ ._-]", re.IGNORECASE)
SAMPLE_PAIRS = 8
# The share of pixels in an image's few commonest grey levels. A JPEG mask has ripples around its edges.
FEW_LEVELS, MASK_SHARE, MASK_LEAD = 8, 0.75, 0.2


def is_mask_folder(folder: str) -> bool:
    return bool(_MASK_FOLDER.search(words(folder)))


def find_masks(tree: Tree, images: list[str]) -> tuple[dict[str, str], list[str]]:
    """The photo of each mask, and notices. Names find the pairs, and a few of each kind are looked at."""
    masks: dict[str, str] = {}
    notices = []
    for pairs in _pairs(images).values():
        few = pairs[:: len(pairs) // SAMPLE_PAIRS + 1]
        first, second = np.mean([[_flatness(tree, name) for name in pair] for pair in few], axis=0)
        shown = some((" and ".join(pair) for pair in pairs[:2]), 2)
        found = f"{tree.path} has {len(pairs):,} pairs of images of one name, such as {shown}."
        if max(first, second) > MASK_SHARE and abs(first - second) > MASK_LEAD:
            masks.update(pairs if first > second else [pair[::-1] for pair in pairs])
            notices.append(
                f"{found} The {'first' if first > second else 'second'} of each is a mask, left out."
            )
        else:
            notices.append(f"{found} They do not look like masks: if they are, move them away.")
    return masks, notices


def _pairs(images: list[str]) -> dict[str, list[tuple[str, str]]]:
    """The pairs of each kind: with another suffix, with a word such as "mask", or in a folder of masks."""
    mask_folders = set(filter(is_mask_folder, {name.rpartition("/")[0] for name in images}))
    by_stem: dict[str, str] = {}
    anywhere: dict[str, str] = {}
    pairs, named = defaultdict(list), []
    for name in images:
        folder, slash, stem = without_suffix(name).rpartition("/")
        if (other := by_stem.setdefault(folder + slash + stem, name)) != name:
            pairs[f"{other.rpartition('.')[2]} {name.rpartition('.')[2]}"].append((other, name))
        if (plain := _MASK_NAME.sub("", stem)) != stem or folder in mask_folders:
            named.append((name, folder, plain))
        elif mask_folders:
            anywhere.setdefault(stem, name)
    for name, folder, stem in named:
        if (photo := by_stem.get(f"{folder}/{stem}".lstrip("/"), name)) != name:
            pairs["name"].append((photo, name))
        elif folder in mask_folders and stem in anywhere:
            pairs[next(filter(is_mask_folder, folder.split("/")), folder)].append((anywhere[stem], name))
    return pairs


def _flatness(tree: Tree, name: str) -> float:
    try:
        with opened(io.BytesIO(tree.read(name, -1))) as image:
            values = np.asarray(image if len(image.getbands()) == 1 else image.convert("L"))
    except UnreadableImageError:
        return 0
    step = max(values.shape) // 256 + 1
    counts = np.unique(values[::step, ::step], return_counts=True)[1]
    return float(np.sort(counts)[-FEW_LEVELS:].sum() / counts.sum())
