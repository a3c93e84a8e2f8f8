"""The MobileNetV3 space as HENAS publishes it: 46 genes over the Once-for-All supernet."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from netwright.architectures.mobile import Activation, Block, MobileArchitecture, round_channels
from netwright.architectures.parents import stage
from netwright.errors import NetwrightError

RESOLUTIONS = tuple(range(192, 257, 4))
DEPTHS, KERNELS, EXPANSIONS = (2, 3, 4), (3, 5, 7), (3, 4, 6)
SLOTS = max(DEPTHS)
# Width, stride, activation and whether there is squeeze-excite.
STAGES: tuple[tuple[int, int, Activation, bool], ...] = (
    (24, 2, "relu", False),
    (40, 2, "relu", True),
    (80, 2, "hardswish", False),
    (112, 1, "hardswish", True),
    (160, 2, "hardswish", True),
)
_KERNEL_GENES, _EXPANSION_GENES = (
    [[f"{kind}{index}.{slot}" for slot in range(SLOTS)] for index in range(len(STAGES))]
    for kind in ("kernel", "expansion")
)


def _per_slot(name: str, values: Sequence[int], depths: Sequence[int]) -> list[Sequence[int]]:
    """Each stage's used values, from a list that is either padded to 20 slots or compact."""
    if len(values) == SLOTS * len(STAGES):
        starts = [SLOTS * index for index in range(len(STAGES))]
    elif len(values) == sum(depths):
        starts = [sum(depths[:index]) for index in range(len(STAGES))]
    else:
        raise NetwrightError(
            f"There are {len(values)} {name}: give {SLOTS * len(STAGES)}, or one a block ({sum(depths)})."
        )
    used = [values[start : start + depth] for start, depth in zip(starts, depths, strict=True)]
    if min(map(min, used)) < 1:
        raise NetwrightError(f"One of the {name} in use is below 1: check them against the depths.")
    return used


@cache
def _first_stage(stem: int) -> tuple[Block, ...]:
    return stage(stem, stem, 1, "relu", (stem, 3, 0))


@lru_cache(maxsize=4096)  # a search asks for the cost of thousands of close relatives
def _stage(
    index: int, inputs: int, width: float, kernels: tuple[int, ...], expansions: tuple[int, ...]
) -> tuple[Block, ...]:
    base, stride, activation, excites = STAGES[index]
    outputs = round_channels(base * width)
    blocks: list[tuple[int, int, int]] = []
    for kernel, expansion in zip(kernels, expansions, strict=True):
        hidden = round_channels((outputs if blocks else inputs) * expansion)
        blocks.append((hidden, kernel, round_channels(hidden // 4) if excites else 0))
    return stage(inputs, outputs, stride, activation, *blocks)


def _subnet(
    resolution: int, kernels: list[Sequence[int]], expansions: list[Sequence[int]], width: float, classes: int
) -> MobileArchitecture:
    stem = round_channels(16 * width)
    stages = [_first_stage(stem)]
    for index, used in enumerate(zip(map(tuple, kernels), map(tuple, expansions), strict=True)):
        stages.append(_stage(index, stages[-1][-1].width, width, *used))
    head, units = round_channels(960 * width), round_channels(1280 * width)
    return MobileArchitecture(resolution, classes, stem, tuple(stages), head, units, hidden_bias=False)


def from_ofa(
    resolution: int,
    depths: Sequence[int],
    kernels: Sequence[int],
    expansions: Sequence[int],
    *,
    width: float = 1.0,
    classes: int = 1000,
) -> MobileArchitecture:
    """The subnet that Once-for-All calls {r, d, ks, e}."""
    if len(depths) != len(STAGES) or not all(1 <= depth <= SLOTS for depth in depths):
        raise NetwrightError(f"The depths are {list(depths)}: give {len(STAGES)} of them, each 1 to {SLOTS}.")
    used = _per_slot("kernels", kernels, depths), _per_slot("expansions", expansions, depths)
    return _subnet(resolution, *used, width, classes)


@dataclass(frozen=True)
class PaperSpace:
    """Use as `Space(paper.genes, unused=paper.unused, cost=lambda c: paper.decode(c).cost().madds)`."""

    classes: int = 1000
    width: float = 1.0
    resolutions: tuple[int, ...] = RESOLUTIONS

    @property
    def genes(self) -> dict[str, list[int]]:
        genes = {"resolution": self.resolutions}
        for index in range(len(STAGES)):
            genes[f"depth{index}"] = DEPTHS
            for kernel, expansion in zip(_KERNEL_GENES[index], _EXPANSION_GENES[index], strict=True):
                genes |= {kernel: KERNELS, expansion: EXPANSIONS}
        return {name: list(choices) for name, choices in genes.items()}

    def unused(self, candidate: Mapping[str, Any]) -> Iterator[str]:
        for index in range(len(STAGES)):
            depth = candidate[f"depth{index}"]
            yield from _KERNEL_GENES[index][depth:] + _EXPANSION_GENES[index][depth:]

    def decode(self, candidate: Mapping[str, Any]) -> MobileArchitecture:
        kernels: list[Sequence[int]] = []
        expansions: list[Sequence[int]] = []
        for index in range(len(STAGES)):
            depth = candidate[f"depth{index}"]
            kernels.append([candidate[name] for name in _KERNEL_GENES[index][:depth]])
            expansions.append([candidate[name] for name in _EXPANSION_GENES[index][:depth]])
        return _subnet(candidate["resolution"], kernels, expansions, self.width, self.classes)
