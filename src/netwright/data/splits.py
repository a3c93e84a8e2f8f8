"""Train, validation and test sets, by class and by seed."""

import numpy as np

from netwright.data.listing import TEST, TRAIN, VALIDATION
from netwright.seeds import derive_seed

HELD_OUT_SHARE = 0.15
HELD_OUT_CAPS = {VALIDATION: 5_000, TEST: 10_000}


def complete_splits(given: np.ndarray, labels: np.ndarray, digests: np.ndarray, seed: int) -> np.ndarray:
    """Each image's split. Given ones are kept, and missing ones are drawn from the training images.

    The draw looks only at content, never at names or order, and moves identical images together.
    """
    splits = np.maximum(given, TRAIN)
    missing = [split for split in HELD_OUT_CAPS if split not in splits]
    pool = np.flatnonzero(splits == TRAIN)
    distinct, first, group = np.unique(digests[pool], return_index=True, return_inverse=True)
    group_labels = labels[pool][first]
    # An image that has two labels, or a twin in a given held-out split, is unfit to be held out.
    free = ~np.isin(distinct, digests[splits != TRAIN])
    free[group[labels[pool] != group_labels[group]]] = False
    candidates = np.flatnonzero(free)
    candidates = candidates[np.lexsort((_shuffle_keys(distinct[candidates], seed), group_labels[candidates]))]
    counts = np.bincount(group_labels[candidates])
    class_of = group_labels[candidates]
    rank = np.arange(len(candidates)) - (counts.cumsum() - counts)[class_of]
    group_splits = np.full(len(distinct), TRAIN, splits.dtype)
    taken = np.zeros_like(counts)
    for split in missing:
        quota = np.minimum(_quota(counts, HELD_OUT_CAPS[split]), counts - taken - 1)  # one stays to train on
        group_splits[candidates[(rank >= taken[class_of]) & (rank < (taken + quota)[class_of])]] = split
        taken += quota
    splits[pool] = group_splits[group]
    return splits


def identical_groups(digests: np.ndarray) -> list[np.ndarray]:
    """The indices of each set of two or more identical images."""
    _, group, sizes = np.unique(digests, return_inverse=True, return_counts=True)
    members = np.flatnonzero(sizes[group] > 1)
    members = members[np.argsort(group[members], kind="stable")]
    return sorted(np.split(members, sizes[sizes > 1].cumsum())[:-1], key=lambda indices: indices[0])


def _quota(counts: np.ndarray, cap: int) -> np.ndarray:
    quota = np.rint(counts * HELD_OUT_SHARE).astype(np.int64)
    if quota.sum() > cap:
        quota = counts * cap // counts.sum()
    return np.maximum(quota, 1)


def _shuffle_keys(digests: np.ndarray, seed: int) -> np.ndarray:
    """Multiply-add hashing: an order for each seed, in which adding an image moves no other."""
    factor, offset = (np.uint64(derive_seed(seed, "split", part) * 2 + 1) for part in ("factor", "offset"))
    return digests * factor + offset
