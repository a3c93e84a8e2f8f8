"""Train, validation and test sets, by class and by seed, that keep each group of images whole."""

from collections import Counter

import numpy as np

from netwright.data.listing import TEST, TRAIN, VALIDATION
from netwright.seeds import derive_seed

HELD_OUT_SHARE = 0.15
HELD_OUT_CAPS = {VALIDATION: 5_000, TEST: 10_000}


def complete_splits(
    given: np.ndarray, labels: np.ndarray, digests: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Each image's split. Given ones are kept, and missing ones are drawn from the training images.

    The draw looks only at content, never at names or order. Identical images must be in one of the `groups`.
    """
    splits = np.maximum(given, TRAIN)
    missing = [split for split in HELD_OUT_CAPS if split not in splits]
    pool = np.flatnonzero(splits == TRAIN)
    pool = pool[np.argsort(shuffle_keys(digests[pool], seed), kind="stable")]
    # A group that reaches into a given held-out split, or holds one image under two labels, stays.
    conflicts = (np.diff(digests[pool]) == 0) & (np.diff(labels[pool]) != 0)
    staying = {*groups[splits != TRAIN].tolist(), *groups[pool[1:][conflicts]].tolist()}
    free: dict[int, list[int]] = {}  # each group's labels
    for group, label in zip(groups[pool].tolist(), labels[pool].tolist(), strict=True):
        if group not in staying:
            free.setdefault(group, []).append(label)
    # Ordered by their first images, large groups would come early more often than small ones.
    identities = np.zeros(groups.max() + 1, np.uint64)
    np.add.at(identities, groups[pool], digests[pool])
    order = np.argsort(shuffle_keys(identities, seed + 1), kind="stable").tolist()
    free = {group: free[group] for group in order if group in free}
    counts, group_splits = np.bincount(labels[pool]), np.full(len(identities), TRAIN, splits.dtype)
    pairs = np.unique(groups[pool] * len(counts) + labels[pool])
    left = np.bincount(pairs % len(counts)).tolist()
    for later, split in zip(reversed(range(len(missing))), missing, strict=True):
        group_splits[_take(free, quota(counts, HELD_OUT_CAPS[split]).tolist(), left, later)] = split
    splits[pool] = group_splits[groups[pool]]
    return splits


def _take(free: dict[int, list[int]], wanted: list[int], left: list[int], later: int) -> list[int]:
    """Remove groups from `free` for one split, which should get `wanted` images of each class.

    `left` counts each class's groups that are still in training. One always stays there, and if possible
    one for each of the `later` splits.
    """
    taken, held = [], [0] * len(wanted)

    def hold(group: int, sizes: Counter[int], kept: int) -> None:
        if all(left[label] > kept for label in sizes):
            taken.append(group)
            del free[group]
            for label, size in sizes.items():
                held[label] += size
                left[label] -= 1

    for group, members in list(free.items()):
        if len(members) > 1 or held[members[0]] < wanted[members[0]]:
            sizes = Counter(members)
            # The change in the squared distance from what is wanted, in which each class counts alike.
            if sum(n * (n + 2 * (held[c] - wanted[c])) / wanted[c] ** 2 for c, n in sizes.items()) < 0:
                hold(group, sizes, 1 + later)

    def burden(group: int) -> float:
        return sum(1 / wanted[label] for label in free[group])

    for group in sorted(free, key=burden) if 0 in held else ():
        if any(not held[label] for label in free[group]):  # a class of large groups gives its smallest
            hold(group, Counter(free[group]), 1)
    return taken


def sets_of_equals(values: np.ndarray) -> list[np.ndarray]:
    """The indices of each set of two or more equal values."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    members = np.flatnonzero(sizes[group] > 1)
    members = members[np.argsort(group[members], kind="stable")]
    return sorted(np.split(members, sizes[sizes > 1].cumsum())[:-1], key=lambda indices: indices[0])


def quota(counts: np.ndarray, cap: int) -> np.ndarray:
    """How many images of each class a held-out split should get."""
    shares = np.rint(counts * HELD_OUT_SHARE).astype(np.int64)
    return np.maximum(shares if shares.sum() <= cap else counts * cap // counts.sum(), 1)


def shuffle_keys(digests: np.ndarray, seed: int) -> np.ndarray:
    """Multiply-add hashing: an order for each seed, in which adding an image moves no other."""
    factor, offset = (np.uint64(derive_seed(seed, "split", part) * 2 + 1) for part in ("factor", "offset"))
    return digests * factor + offset
