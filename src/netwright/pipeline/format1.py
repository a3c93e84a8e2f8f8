"""The migration of a run in format 1, which stored no splits. It keeps its splits, framing and objective."""

from pathlib import Path
from typing import Any

import numpy as np

from netwright.data.dataset import Divided, Labelled
from netwright.data.division import Division
from netwright.data.listing import TRAIN
from netwright.data.splits import HELD_OUT_CAPS, quota, shuffle_keys
from netwright.pipeline.reporting import network_names
from netwright.runs import state
from netwright.runs.folder import Run

NOTICE = "This run was begun by a version that kept only identical images on one side of its splits."


def drawn_splits(data: Labelled, seed: int) -> np.ndarray:
    """Each image's split, exactly as format 1 drew it."""
    splits, digests, labels = np.maximum(data.given, TRAIN), data.digests[:, 0], data.labels
    missing = [split for split in HELD_OUT_CAPS if split not in splits]
    pool = np.flatnonzero(splits == TRAIN)
    distinct, first, group = np.unique(digests[pool], return_index=True, return_inverse=True)
    group_labels = labels[pool][first]
    free = ~np.isin(distinct, digests[splits != TRAIN])
    free[group[labels[pool] != group_labels[group]]] = False
    candidates = np.flatnonzero(free)
    candidates = candidates[np.lexsort((shuffle_keys(distinct[candidates], seed), group_labels[candidates]))]
    counts, class_of = np.bincount(group_labels[candidates]), group_labels[candidates]
    rank = np.arange(len(candidates)) - (counts.cumsum() - counts)[class_of]
    group_splits, taken = np.full(len(distinct), TRAIN, splits.dtype), np.zeros_like(counts)
    for split in missing:
        share = np.minimum(quota(counts, HELD_OUT_CAPS[split]), counts - taken - 1)
        group_splits[candidates[(rank >= taken[class_of]) & (rank < (taken + share)[class_of])]] = split
        taken += share
    splits[pool] = group_splits[group]
    return splits


def drawn_division(data: Labelled, seed: int) -> Division:
    groups = np.unique(data.digests[:, 0], return_inverse=True)[1]
    return Division(drawn_splits(data, seed), groups, np.empty(0, np.int64), "pixels")


def forget_unfinished_fine_tuning(run: Run) -> None:
    """Its filters have their pretrained lengths, for which today's rates are too high. So it starts again."""
    for pattern in "adapting.checkpoint", "stock-*.checkpoint":
        for checkpoint in run.network_file("").glob(pattern):
            checkpoint.unlink()


def migrated_facts(run: Run, data: Divided) -> dict[state.Fact[Any], Any]:
    """The facts that change in format 2, apart from those that follow from the division."""
    about, mirror, outcome = run[state.DATA], run.get(state.MIRROR), run.get(state.OUTCOME)
    is_past_test = mirror is not None or bool(
        run.get(state.PARENT) or run.get(state.WIRING) or run.get(state.SUPERNET)
    )
    if outcome:
        # The data may have moved, so a mistake's image is known by the end of its name.
        rows = {(Path(data.names[row]).name, data.labels[row]): int(row) for row in data.test}
        located = [
            each | {"row": rows.get((Path(each["name"]).name, each["label"]))} for each in outcome["mistakes"]
        ]
        mistakes = [each for each in located if each["row"] is not None]
        outcome |= {"networks": network_names(run), "mistakes": mistakes}
    return {
        state.VIEWS: ["mirror"] * bool(mirror) if is_past_test else None,
        state.DATA: about | {"notices": [*about["notices"], NOTICE]},
        state.OUTCOME: outcome,
    }
