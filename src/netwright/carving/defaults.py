"""The parent and the resolutions that suit the data and the limits."""

import math
from dataclasses import replace

from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import EFFICIENT, LARGE, SMALL, Parent
from netwright.carving.space import CarvedSpace
from netwright.data.dataset import Dataset, Survey
from netwright.runs.plan import LARGEST_RESOLUTION, RESOLUTION_STEP, SMALLEST_RESOLUTION, largest_resolution

LEAST_PARENT_SHARE = 0.8  # of the budget that a parent must be able to use
OTHER_BUDGETS = (0.25, 0.5, 1, 2)  # multiples of the limits, for which the report gives estimates
OVERSHOOT = 1.45  # what the uncut parent costs, as a multiple of the budget, at the best resolution


def default_parent(data: Survey, limits: Limits) -> Parent:
    """The smallest that can use the budget: a light cut at a high resolution beats a deep cut of a larger."""
    small, large, efficient = (
        limits.share_used(
            replace(each.architecture, classes=len(data.classes), resolution=largest_resolution(data))
        )
        for each in (SMALL, LARGE, EFFICIENT)
    )
    if small > LEAST_PARENT_SHARE:
        return SMALL
    # For its multiply-adds EfficientNet is slow, so a latency limit may leave it too little room.
    return LARGE if large > LEAST_PARENT_SHARE or efficient > OVERSHOOT else EFFICIENT


def carving_resolutions(data: Survey | Dataset, parent: MobileArchitecture, limits: Limits) -> list[int]:
    """Up to three, at which the whole parent would cost most nearly `OVERSHOOT` times the budget."""

    def distance(resolution: int) -> float:
        share = limits.on_resolution().share_used(replace(parent, resolution=resolution))
        return abs(math.log(share / OVERSHOOT)) if share else 1 - resolution / LARGEST_RESOLUTION

    def fits(resolution: int) -> bool:
        space = CarvedSpace(parent, (resolution,))
        return limits.admit(space.decode(space.extreme(largest=False)))

    every = range(SMALLEST_RESOLUTION, largest_resolution(data) + 1, RESOLUTION_STEP)
    near = sorted(filter(fits, every), key=distance)[:3]
    return sorted(each for each in near if distance(each) < distance(near[0]) + 0.35)


def parent_resolution(data: Survey, resolution: int) -> int:
    """A teacher that sees more than its student is a better one."""
    return max(resolution, min(largest_resolution(data), 32 * math.ceil(1.2 * resolution / 32)))


def at_other_budgets(
    data: Dataset, parent: MobileArchitecture, limits: Limits
) -> dict[float, dict[str, int]]:
    """The evenly thinned parent at multiples of the limits, as far as it can be made that small or large."""
    found: dict[float, dict[str, int]] = {}
    for multiple in OTHER_BUDGETS:
        scaled = replace(limits, amounts={name: multiple * each for name, each in limits.amounts.items()})
        if resolutions := carving_resolutions(data, parent, scaled):
            space = CarvedSpace(parent, (resolutions[(len(resolutions) - 1) // 2],))
            if (candidate := evenly_thinned(space, scaled)[0]) not in found.values():
                found[multiple] = candidate
    return found


def evenly_thinned(space: CarvedSpace, limits: Limits) -> list[dict[str, int]]:
    """At each resolution, the widest evenly thinned parent that fits."""
    guesses = []
    for resolution in space.resolutions:
        thinned = [space.uniform(resolution, percent / 100) for percent in range(100, 0, -2)]
        # Then the same without the blocks that can be left out, and last the smallest network.
        optional = {
            name: 0 for name, choices in space.genes.items() if name.startswith("hidden") and 0 in choices
        }
        thinned += [each | optional for each in thinned]
        thinned.append(space.extreme(largest=False) | {"resolution": resolution})
        guesses.append(next(each for each in thinned if limits.admit(space.decode(each))))
    return guesses
