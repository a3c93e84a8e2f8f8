"""The parent and the resolutions that suit the data and the limits."""

import math
import re
from bisect import bisect_left
from dataclasses import replace
from itertools import compress, product, takewhile
from statistics import median_low

from netwright.architectures.limits import Limits
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import EFFICIENT, LARGE, SMALL, Parent
from netwright.carving.space import CarvedSpace
from netwright.data.dataset import Dataset, Survey
from netwright.runs.plan import LARGEST_RESOLUTION, RESOLUTION_STEP, SMALLEST_RESOLUTION, largest_resolution

LEAST_PARENT_SHARE = 0.8  # of the budget that a parent must be able to use
OTHER_BUDGETS = (0.25, 0.5, 1, 2)  # multiples of the limits, for which the report gives estimates
OVERSHOOT = 1.45  # what the uncut parent costs, as a multiple of the budget, at the best resolution
# Under a limit on memory, these genes may be set to their least to make room for more multiply-adds. Each
# leaves those worth this share, which is about what it costs the score of a carved network.
SACRIFICES = {r"curved": 0.9, r"stem": 0.9, r"excite.*": 0.9, r"curved\d": 0.75}
LEAST_WORTH = 0.8  # that a resolution must allow, as a share of the best one's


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
        share = on_work.share_used(replace(parent, resolution=resolution))
        return abs(math.log(share / OVERSHOOT)) if share else 1 - resolution / LARGEST_RESOLUTION

    def fits(resolution: int) -> bool:
        space = CarvedSpace(parent, (resolution,), limits.on_memory)
        return limits.admit(space.decode(space.extreme(largest=False)))

    on_work, step = limits.on_resolution().only(lambda name: name != "ram"), RESOLUTION_STEP
    every = range(SMALLEST_RESOLUTION, largest_resolution(data) + 1, step // 2 if limits.on_memory else step)
    fitting = list(takewhile(fits, every) if limits.on_memory else filter(fits, every))
    if limits.on_memory:  # maps and weights compete for it, so a resolution can also be too low
        space = CarvedSpace(parent, tuple(fitting), compact=True)
        worth = {each: _thinned_for_memory(space, each, limits)[0] for each in fitting}
        fitting = [each for each in fitting if worth[each] >= LEAST_WORTH * max(worth.values())]
    near = sorted(fitting, key=distance)[:3]
    return sorted(each for each in near if distance(each) < distance(near[0]) + 0.35)


def parent_resolution(data: Survey, resolutions: list[int]) -> int:
    """A teacher that sees more than its student is a better one."""
    above = 32 * math.ceil(1.2 * median_low(resolutions) / 32)
    return max(*resolutions, min(largest_resolution(data), above))


def at_other_budgets(
    data: Dataset, parent: MobileArchitecture, limits: Limits
) -> dict[float, dict[str, int]]:
    """The evenly thinned parent at multiples of the limits, as far as it can be made that small or large."""
    found: dict[float, dict[str, int]] = {}
    for multiple in OTHER_BUDGETS:
        scaled = replace(limits, amounts={name: multiple * each for name, each in limits.amounts.items()})
        if resolutions := carving_resolutions(data, parent, scaled):
            space = CarvedSpace(parent, (median_low(resolutions),), limits.on_memory)
            if (candidate := evenly_thinned(space, scaled)[0]) not in found.values():
                found[multiple] = candidate
    return found


def evenly_thinned(space: CarvedSpace, limits: Limits) -> list[dict[str, int]]:
    """At each resolution, the widest evenly thinned parent that fits."""
    if space.compact:
        return [_thinned_for_memory(space, each, limits)[1] for each in space.resolutions]
    return [
        next(each for each in _ever_thinner(space, resolution) if limits.admit(space.decode(each)))
        for resolution in space.resolutions
    ]


def _ever_thinner(space: CarvedSpace, resolution: int) -> list[dict[str, int]]:
    thinned = [space.uniform(resolution, percent / 100) for percent in range(100, 0, -2)]
    # Then the same without the blocks that can be left out, and last the smallest network.
    optional = {
        name: 0 for name, choices in space.genes.items() if name.startswith("hidden") and 0 in choices
    }
    thinned += [each | optional for each in thinned]
    return [*thinned, space.extreme(largest=False) | {"resolution": resolution}]


def _thinned_for_memory(space: CarvedSpace, resolution: int, limits: Limits) -> tuple[float, dict[str, int]]:
    """The evenly thinned parent whose multiply-adds are worth most, after that worth."""
    *thinned, smallest = _ever_thinner(space, resolution)
    found = [(0.0, smallest)]
    for chosen in product((False, True), repeat=len(SACRIFICES)):
        pattern, worth = (
            "|".join(compress(SACRIFICES, chosen)),
            math.prod(compress(SACRIFICES.values(), chosen)),
        )
        given_up = {name: least for name, least in smallest.items() if re.fullmatch(pattern, name)}
        for row in thinned[: len(thinned) // 2], thinned[len(thinned) // 2 :]:
            row = [each | given_up for each in row]
            if (place := bisect_left(row, True, key=lambda each: limits.admit(space.decode(each)))) < len(
                row
            ):
                found.append((worth * space.decode(row[place]).cost().madds, row[place]))
                break
    return max(found, key=lambda each: each[0])
