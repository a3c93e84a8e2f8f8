"""A network of wired graphs, as ReNAS finds it, as immutable data; and its cost by arithmetic."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from netwright.architectures.mobile import Cost
from netwright.errors import NetwrightError

# The kernel's side, and whether a depthwise convolution has it and a 1×1 convolution follows.
OPERATIONS = {
    "separable3": (3, True),
    "separable5": (5, True),
    "separable7": (7, True),
    "conv3": (3, False),
    "conv5": (5, False),
    "conv7": (7, False),
}
STEM_KERNEL = 3
LARGEST = {"dags": 6, "nodes": 32, "blocks": 64, "width": 8192, "resolution": 1024}


def _require(condition: bool, cause: str, remedy: str) -> None:
    if not condition:
        raise NetwrightError(f"In the architecture, {cause}: {remedy}.")


def _require_whole(name: str, value: object, largest: int | None = None) -> None:
    within = type(value) is int and 1 <= value <= (largest or value)
    _require(within, f"{name} is {value!r}", f"give a whole number from 1{f' to {largest}' * bool(largest)}")


@dataclass(frozen=True)
class Dag:
    """Nodes in order. The first reads the input, the last is the output, and links feed all but the first.

    A node computes only the channel blocks that links read, and a node that nothing reads is not built.
    """

    blocks: int  # K, the channel blocks of a whole node
    operations: tuple[str, ...]  # of each node
    links: tuple[tuple[int, ...], ...]  # source node, source block, destination node, destination block

    def __post_init__(self) -> None:
        nodes = len(self.operations)
        _require_whole("blocks", self.blocks, LARGEST["blocks"])
        _require(
            2 <= nodes <= LARGEST["nodes"],
            f"a DAG has {nodes} nodes",
            f"give 2 to {LARGEST['nodes']} operations",
        )
        for name in self.operations:
            _require(name in OPERATIONS, f"{name!r} is no operation", f"use one of {', '.join(OPERATIONS)}")
        for link in self.links:
            whole = len(link) == 4 and all(type(each) is int and each >= 0 for each in link)
            if not (whole and link[0] < link[2] < nodes and max(link[1], link[3]) < self.blocks):
                raise NetwrightError(
                    f"In the architecture, {list(link)} is no link: give [node, block, later node, block], "
                    f"with nodes from 0 to {nodes - 1} and blocks from 0 to {self.blocks - 1}."
                )
        _require(len(set(self.links)) == len(self.links), "a link is listed twice", "remove the copy")
        read = {link[:2] for link in self.links} | {(nodes - 1, block) for block in range(self.blocks)}
        computed = {(node, block) for node, blocks in self.sources.items() for block in blocks}
        for node, block in sorted(read ^ computed):
            place = f"block {block} of node {node}"
            _require((node, block) in computed, f"{place} has no input", "add links to it")
            _require((node, block) in read, f"nothing reads {place}", "remove the links to it")
        for node, blocks in self.sources.items():
            equal = len({len(sources) for sources in blocks.values()}) == 1
            _require(equal, f"the blocks of node {node} differ in their number of links", "give each as many")

    @cached_property
    def sources(self) -> dict[int, dict[int, list[tuple[int, ...]]]]:
        """Node → block → the (node, block) pairs that it reads, in order, for all that is computed."""
        sources: dict[int, dict[int, list[tuple[int, ...]]]] = {
            0: {block: [] for block in sorted({link[1] for link in self.links if link[0] == 0})}
        }
        for link in sorted(self.links, key=lambda link: (link[2:], link[:2])):
            sources.setdefault(link[2], {}).setdefault(link[3], []).append(link[:2])
        return sources


class Node(NamedTuple):
    """The sizes of one node that is computed."""

    dag: int
    number: int
    operation: str
    inputs: int  # channels
    outputs: int
    groups: int
    stride: int
    side: int  # of the output
    fan_in: int  # links into each block

    def cost(self) -> Cost:
        kernel, separable = OPERATIONS[self.operation]
        mixing = self.inputs // self.groups * self.outputs
        weights = self.inputs * kernel**2 + mixing if separable else mixing * kernel**2
        # A link is one weight, and one multiply-add for each value of the block that it carries.
        madds = (weights + self.fan_in * self.inputs) * self.side**2
        return Cost(madds, weights + self.fan_in * self.groups + 2 * self.outputs)


@dataclass(frozen=True)
class WiredArchitecture:
    """Stem, DAGs, pooling, classifier."""

    resolution: int
    classes: int
    stem: int  # channels
    stem_stride: int
    widths: tuple[int, ...]  # channels of a whole node in each DAG
    strides: tuple[int, ...]  # of each DAG's first node
    dags: tuple[Dag, ...]
    channels: int = 3

    def __post_init__(self) -> None:
        _require_whole("resolution", self.resolution, LARGEST["resolution"])
        _require_whole("classes", self.classes)
        _require_whole("channels", self.channels)
        _require_whole("the number of DAGs", len(self.dags), LARGEST["dags"])
        matched = len(self.widths) == len(self.strides) == len(self.dags)
        _require(
            matched, "widths, strides and dags differ in length", "give a width and a stride for each DAG"
        )
        for width in (self.stem, *self.widths):
            _require_whole("a width", width, LARGEST["width"])
        for stride in (self.stem_stride, *self.strides):
            _require_whole("a stride", stride, 2)
        for width, dag in zip(self.widths, self.dags, strict=True):
            cause = f"{width} channels do not split into {dag.blocks} blocks"
            _require(width % dag.blocks == 0, cause, f"give a multiple of {dag.blocks}")

    def nodes(self) -> Iterator[Node]:
        inputs, side = self.stem, -(-self.resolution // self.stem_stride)
        for index, (dag, width, stride) in enumerate(zip(self.dags, self.widths, self.strides, strict=True)):
            side = -(-side // stride)
            for number, blocks in dag.sources.items():
                outputs, fan_in = len(blocks) * width // dag.blocks, len(next(iter(blocks.values())))
                reading = (outputs, outputs, len(blocks), 1) if number else (inputs, outputs, 1, stride)
                yield Node(index, number, dag.operations[number], *reading, side, fan_in)
            inputs = width

    def cost(self) -> Cost:
        stem, head = self.channels * STEM_KERNEL**2 * self.stem, self.widths[-1] * self.classes
        costs = [node.cost() for node in self.nodes()]
        return Cost(
            stem * (-(-self.resolution // self.stem_stride)) ** 2 + sum(cost.madds for cost in costs) + head,
            stem + 2 * self.stem + sum(cost.params for cost in costs) + head + self.classes,
        )
