"""Groups of images that show one object, and the splits that keep each group on one side."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from netwright.data.likeness import THUMBNAIL_VALUES, Likeness, components
from netwright.data.listing import TEST, TRAIN, VALIDATION
from netwright.data.splits import complete_splits, sets_of_equals
from netwright.progress import progress

TIGHTER = (0.8, 0.6, 0.4, 0.2, 0.05)  # the reaches at which a group that fills its class is cut, in turn
LEAST_OUTSIDE = 0.2  # of a class, outside its largest group, for the held-out splits to be drawn from
FEWEST_SHARING = 10  # images in a class for it to share groups, or it could not fill all three splits
CLOSE = 0.5  # the reach within which an image of a given held-out split counts as seen in training

Evidence = Literal["column", "features", "thumbnails", "pixels"]


@dataclass(frozen=True, eq=False)
class Division:
    splits: np.ndarray  # TRAIN, VALIDATION or TEST for each image
    groups: np.ndarray  # numbered from 0, in the order of the images
    familiar: np.ndarray  # the held-out images whose object seems to be among the training images too
    evidence: Evidence  # what the groups rest on; "pixels" joins only identical images

    def document(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Division:
        arrays = {name: np.array(document[name], np.int64) for name in ("splits", "groups", "familiar")}
        return cls(**arrays, evidence=document["evidence"])


def divide(
    given: np.ndarray,
    labels: np.ndarray,
    digests: np.ndarray,
    known: np.ndarray,
    descriptors: np.ndarray,
    seed: int,
) -> Division:
    """`known` holds the user's groups, and -1 for the images whose groups are to be found.

    Each given split is grouped by itself, so that no held-out image or label can move another split.
    """
    given = np.maximum(given, TRAIN)
    shuffled = np.argsort(digests, kind="stable")
    likeness = Likeness.fitted(descriptors, labels, shuffled[given[shuffled] == TRAIN])
    unknown = shuffled[known[shuffled] < 0]
    objects, pieces, close = (np.full(len(labels), -1) for _ in range(3))
    has_given, is_drawn = bool((given != TRAIN).any()), len(np.unique(given)) < 3
    with progress("Grouping images", len(unknown) * (1 + has_given)) as advance:
        for rows in (unknown[places] for places in sets_of_equals(given[unknown])):
            found = likeness.groups(rows, 1)
            objects[rows] = rows[_paired(found, labels[rows])]
            is_drawn_from = is_drawn and given[rows[0]] == TRAIN
            pieces[rows] = rows[_divisible(likeness, rows, found) if is_drawn_from else found]
            advance(len(rows))
        if has_given and len(unknown):
            close[unknown] = _paired(likeness.groups(unknown, CLOSE), labels[unknown])
            advance(len(unknown))
    same = np.unique(digests, return_inverse=True)[1]
    groups = _joined(same, known, pieces)
    splits = complete_splits(given, labels, digests, groups, seed)
    # The last pass trains on drawn validation images, so the test images must differ from those too.
    seen_by = {VALIDATION: splits == TRAIN, TEST: (given == TRAIN) & (splits != TEST)}
    is_familiar = np.zeros(len(labels), bool)
    for split, seen in seen_by.items():
        related = _joined(same, known, close if split in given else objects)
        is_familiar |= (splits == split) & np.isin(related, related[seen])
    has_features = descriptors.shape[1] > THUMBNAIL_VALUES
    evidence: Evidence = "column" if not len(unknown) else "features" if has_features else "thumbnails"
    return Division(splits, groups, np.flatnonzero(is_familiar), evidence)


def _divisible(likeness: Likeness, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Cut each class's largest group at its weakest links, until the others can fill both held-out splits."""
    labels = likeness.labels[rows]
    classes, is_tiny = sets_of_equals(labels), np.bincount(labels)[labels] < FEWEST_SHARING
    groups = _paired(groups, np.where(is_tiny, labels + 1, 0))
    for reach in (*TIGHTER, 0):
        too_large = set()
        for members in classes:
            numbers, sizes = np.unique(groups[members], return_counts=True)
            if sizes.max() > 1 and (len(sizes) < 3 or 1 - sizes.max() / len(members) < LEAST_OUTSIDE):
                too_large.add(numbers[sizes.argmax()])
        pieces = np.zeros_like(groups)
        for inside in sets_of_equals(groups) if too_large else ():
            if groups[inside[0]] in too_large:
                pieces[inside] = likeness.groups(rows[inside], reach) if reach else np.arange(len(inside))
        groups = _paired(groups, pieces)
    return groups


def _paired(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number from 0 for each pair of values."""
    return np.unique(first * (second.max() + 1) + second, return_inverse=True)[1]


def _joined(*groupings: np.ndarray) -> np.ndarray:
    """Images belong together if they share a number, other than -1, in any of the `groupings`."""
    links = []
    for numbers in groupings:
        rows = np.flatnonzero(numbers >= 0)
        _, first, which = np.unique(numbers[rows], return_index=True, return_inverse=True)
        links.append([rows, rows[first[which]]])
    return components(len(groupings[0]), np.hstack(links))
