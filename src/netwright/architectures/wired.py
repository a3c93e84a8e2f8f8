"""A network of wired graphs, as ReNAS finds it, as immutable data; and the operations that it comes to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from netwright.architectures.operations import Cost, Lowered, Segment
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

    def reads(self, node: int) -> tuple[list[int], list[int]]:
        """The nodes that `node` reads, and each link's place among the blocks of those, laid end to end."""
        links = [source for sources in self.sources[node].values() for source in sources]
        nodes = sorted({source for source, _ in links})
        blocks: list[tuple[int, ...]] = [(each, block) for each in nodes for block in self.sources[each]]
        places = {block: place for place, block in enumerate(blocks)}
        return nodes, [places[link] for link in links]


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

    def lower(self, segment: Segment, sources: Sequence[int], links: Sequence[int], last: bool) -> int:
        """A node's ReLU belongs to what comes before it: its links, or the last node of the previous DAG."""
        kernel, separable = OPERATIONS[self.operation]
        window = {"kernel": kernel, "stride": self.stride}
        if links:
            segment.append(
                "mix", self.inputs, sources, groups=self.groups, activation="relu", links=tuple(links)
            )
        if separable:
            segment.append("depthwise", 0, (), **window)
        ending = {"groups": self.groups, "activation": "relu" if last else None, "vectors": 2}
        return segment.append("convolution", self.outputs, (), **ending, **({} if separable else window))

    def cost(self) -> Cost:
        segment = Segment(self.inputs, self.side * self.stride)
        self.lower(segment, [0], [0] * self.fan_in * self.groups, last=False)
        return segment.cost


@dataclass(frozen=True)
class WiredArchitecture(Lowered):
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

    def segments(self) -> list[Segment]:
        segment = Segment(self.channels, self.resolution)
        outputs: dict[int, int] = {}  # of the nodes of the DAG in hand
        segment.append("standardise")
        segment.append(
            "convolution",
            self.stem,
            kernel=STEM_KERNEL,
            stride=self.stem_stride,
            activation="relu",
            vectors=2,
        )
        for node in self.nodes():
            dag = self.dags[node.dag]
            read, links = dag.reads(node.number)
            sources, last = [outputs[each] for each in read], node.number == len(dag.operations) - 1
            outputs[node.number] = node.lower(segment, sources, links, last)
        segment.append("pool")
        segment.append("linear", self.classes, vectors=1)
        return [segment]
