"""The settings of a wiring search, from the data, the limits and what the user set. No torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from netwright.architectures.limits import ANYWHERE, DEFAULT_MADDS, Limits, Target, read_limits
from netwright.architectures.wired import LARGEST, OPERATIONS, Dag, WiredArchitecture
from netwright.errors import NetwrightError
from netwright.units import format_count

SMALLEST = {"dags": 1, "nodes": 2, "blocks": 1, "width": 1, "resolution": 4, "search_epochs": 1}
MOST_SEARCH_EPOCHS = 10_000
MOST_PARENT_PARAMS = 500_000_000  # 6 GB with gradients and momenta
PAPER = {"dags": 3, "nodes": 8, "blocks": 4, "width": 64, "resolution": 32, "search_epochs": 100}
PAPER_PARAMS, PAPER_EPOCHS = 4_200_000, 600

RESOLUTIONS = (224, 160, 128, 96, 64, 48, 32)
TINY_SIDE = 48  # up to which images are never shrunk before the stem
SHAPES = ((5, 4), (5, 2), (4, 2), (3, 2), (3, 1), (2, 1))  # nodes and blocks, as the budget falls
USEFUL_SIDE, USEFUL_BLOCK = 16, 12  # the first DAG gets larger maps only if its blocks can be this wide
WIDTH_STEP = 4  # channels of a block: half a vector register, below which convolutions idle
CHEAPEST, TYPICAL = "separable3", "conv3"


class Maps(NamedTuple):
    resolution: int
    stem_stride: int
    first_stride: int

    @property
    def first_side(self) -> int:
        return -(-self.resolution // (self.stem_stride * self.first_stride))


@dataclass(frozen=True)
class WiringPlan:
    classes: int
    channels: int
    resolution: int
    stem_stride: int
    first_stride: int  # of the first DAG; the others halve their input
    dags: int  # M
    nodes: int  # N
    blocks: int  # K
    width: int  # channels of a node in the parent's first DAG; each later DAG has twice as many
    grows: bool  # whether the derived network may be wider than the parent, to use up the limits
    amounts: Mapping[str, float]  # of the limits
    search_epochs: int
    epochs: int  # of the final training
    tflite: bool = False  # these two are the limits' target
    label_bytes: int = 0

    @property
    def limits(self) -> Limits:
        return Limits(self.amounts, Target(None, self.tflite, self.label_bytes))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> WiringPlan:
        """Format 1 kept the limits as `max_madds` and `max_params`."""
        limits = {name: each for name, each in document.items() if name.startswith("max_")}
        others = {name: each for name, each in document.items() if name not in limits}
        return cls(**{"amounts": read_limits(limits), **others})

    def widths(self) -> tuple[int, ...]:
        most = LARGEST["width"] // self.blocks * self.blocks
        return tuple(min(most, self.width << index) for index in range(self.dags))

    def narrowest(self) -> tuple[int, ...]:
        return (min(self.blocks * WIDTH_STEP, self.width),) * self.dags

    def build(self, dags: tuple[Dag, ...], widths: tuple[int, ...]) -> WiredArchitecture:
        stem, strides = max(8, widths[0] // 2), (self.first_stride, *[2] * (self.dags - 1))
        return WiredArchitecture(
            self.resolution, self.classes, stem, self.stem_stride, widths, strides, dags, self.channels
        )

    def uniform(self, operation: str = TYPICAL) -> tuple[Dag, ...]:
        """One operation throughout, half the links and no dead block: no derived wiring costs more."""
        return (_uniform_dag(self.nodes, self.blocks, operation),) * self.dags

    def typical(self) -> WiredArchitecture:
        """A network with the parent's sizes."""
        return self.build(self.uniform(), self.widths())


def kept_links(offered: int) -> int:
    return -(-offered // 2)


@lru_cache(maxsize=4)  # planning asks many times, and the links grow as (N·K)²
def _uniform_dag(nodes: int, blocks: int, operation: str) -> Dag:
    links = tuple(
        (*divmod((-1 - block - back) % (node * blocks), blocks), node, block)
        for node, block in product(range(1, nodes), range(blocks))
        for back in range(kept_links(node * blocks))
    )
    return Dag(blocks, (operation,) * nodes, links)


def plan_wiring(
    *,
    classes: int,
    channels: int,
    native_side: int,
    train_images: int,
    gpu: bool,
    options: Mapping[str, str | int],
    epochs: int | None = None,
    target: Target = ANYWHERE,
    **limits: float | None,
) -> WiringPlan:
    """Fill in what `options` leaves open. `epochs`, of the final training, also sets the search's length.

    `limits` are `max_madds`, `max_params` and the like.
    """
    chosen, paper = _read(options)
    if not (amounts := read_limits(limits)) and "width" not in chosen:
        amounts = {"params": PAPER_PARAMS} if paper else {"madds": DEFAULT_MADDS}
    grows = "width" not in chosen
    if paper:
        chosen = PAPER | chosen
    epochs = epochs or (PAPER_EPOCHS if paper else _default_epochs(train_images, gpu))
    search_epochs = chosen.get("search_epochs", max(1, round(epochs / 6)))

    def lay_out(maps: Maps, nodes: int, blocks: int, block_width: int = WIDTH_STEP) -> WiringPlan:
        dags = chosen.get("dags", 2 + (maps.first_side >= 8) + (maps.first_side > 32))
        nodes, blocks = chosen.get("nodes", nodes), chosen.get("blocks", blocks)
        width = chosen.get("width", blocks * block_width)
        if width % blocks:
            raise NetwrightError(
                f"A width of {width} does not split into {blocks} blocks: use a multiple of {blocks}."
            )
        sizes = (*maps, dags, nodes, blocks, width, grows)
        return WiringPlan(
            classes, channels, *sizes, amounts, search_epochs, epochs, target.tflite, target.label_bytes
        )

    # First the largest maps that the limits afford, then the richest graph.
    for maps in _maps(chosen.get("resolution"), native_side):
        plan = lay_out(maps, *SHAPES[0], USEFUL_BLOCK if maps.first_side > USEFUL_SIDE else WIDTH_STEP)
        if paper or Limits({"madds": DEFAULT_MADDS, **amounts}).on_resolution().admit(plan.typical()):
            break
    for shape in SHAPES:
        plan = lay_out(maps, *shape)
        if "width" in chosen or plan.limits.admit(plan.typical()):
            break
    if "width" not in chosen:
        plan = _widened(plan)
    _check(plan)
    return plan


def _read(options: Mapping[str, str | int]) -> tuple[dict[str, int], bool]:
    """The numbers that were set, and whether the paper's preset was."""
    chosen = {}
    for name, value in options.items():
        text = str(value).strip()
        if name == "preset":
            if text.lower() != "paper":
                raise NetwrightError(f"There is no preset {text!r}: the only one is preset=paper.")
            continue
        if name not in SMALLEST:
            raise NetwrightError(f"renas has no setting {name!r}: use {', '.join(SMALLEST)} or preset.")
        least, most = SMALLEST[name], LARGEST.get(name, MOST_SEARCH_EPOCHS)
        if not (text.isdecimal() and len(text) < 10 and least <= int(text) <= most):
            raise NetwrightError(f"Cannot use {name}={text}: give a whole number from {least} to {most}.")
        chosen[name] = int(text)
    return chosen, "preset" in options


def _maps(resolution: int | None, native_side: int) -> list[Maps]:
    """The choices, from the largest maps down."""
    side = resolution or native_side
    if side <= TINY_SIDE:
        return [Maps(side, 1, 1), Maps(side, 1, 2), Maps(side, 2, 2)][: 1 + (side >= 8) + (side >= 24)]
    return [Maps(resolution or min(side, each), 2, 2) for each in RESOLUTIONS]


def _default_epochs(train_images: int, gpu: bool) -> int:
    """More images need fewer passes. At 30M on one core: 2,000 photos take 30 minutes, CIFAR-10 100."""
    epochs = 13 * (45_000 / train_images) ** 0.6 * (6 if gpu else 1)
    return max(4, min(300 if gpu else 150, round(epochs)))


def _widened(plan: WiringPlan) -> WiringPlan:
    """The widest parent whose typical network is within the limits."""
    dags, step = plan.uniform(), plan.blocks * WIDTH_STEP
    while (wider := replace(plan, width=plan.width + step)).width << (plan.dags - 1) <= LARGEST["width"]:
        if not plan.limits.admit(plan.build(dags, wider.widths())):
            break
        plan = wider
    return plan


def _check(plan: WiringPlan) -> None:
    plan.limits.require_room(plan.build(plan.uniform(CHEAPEST), plan.narrowest()))
    nodes = plan.typical().nodes()
    params = sum(node._replace(operation=name).cost().params for node in nodes for name in OPERATIONS)
    if params > MOST_PARENT_PARAMS:
        raise NetwrightError(
            f"The parent network would have {format_count(params)} parameters, and "
            f"{format_count(MOST_PARENT_PARAMS)} is the most: lower the limits, or set a smaller width."
        )
