"""The geometry of the drawings of a network. The templates turn it into HTML and SVG."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from netwright.architectures.mobile import MobileArchitecture
from netwright.report.content import Dag

TIME_POINTS = 40  # enough for a drawing the size of a stamp


@dataclass(frozen=True)
class Bar:
    channels: int
    kind: str  # a style: "plain", "narrow" or "wide"
    description: str
    excites: bool = False


@dataclass(frozen=True)
class Group:
    title: str
    size: int  # the side of its output
    bars: list[Bar]


def layer_groups(architecture: MobileArchitecture) -> list[Group]:
    shape, size = architecture, -(-architecture.resolution // 2)
    groups = [Group("Stem", size, [Bar(shape.stem, "plain", f"3×3 convolution to {shape.stem} channels")])]
    for number, stage in enumerate(shape.stages, 1):
        bars = []
        for block in stage:
            size = -(-size // block.stride)
            window = f"{block.kernel}×{block.kernel}"
            description = f"{window} depthwise on {block.hidden} channels, then {block.width} out"
            bars.append(
                Bar(block.hidden, "wide" if block.kernel > 3 else "narrow", description, block.squeeze > 0)
            )
        if bars:
            groups.append(Group(f"Stage {number}", size, bars))
    head = [Bar(shape.head, "plain", f"1×1 convolution to {shape.head} channels, then pooling")]
    if shape.hidden:
        head.append(Bar(shape.hidden, "plain", f"linear layer of {shape.hidden} units"))
    return [*groups, Group("Head", size, head)]


def node_links(dag: Dag) -> Counter[tuple[int, int]]:
    """How many block links join each pair of nodes."""
    return Counter((source, destination) for source, _, destination, _ in dag.links)


def probability_bands(probabilities: np.ndarray) -> list[list[str]]:
    """For each node, one SVG polygon an operation, stacked in a 100 × 100 box with time across it."""
    steps = np.linspace(0, len(probabilities) - 1, TIME_POINTS).round().astype(int)
    tops = 100 * np.cumsum(probabilities[steps], axis=2)
    across = np.linspace(0, 100, TIME_POINTS)
    # Each band reaches down to the floor, so they are painted from the last operation to the first.
    return [
        [
            "0,100 "
            + " ".join(f"{x:.0f},{100 - y:.0f}" for x, y in zip(across, top, strict=True))
            + " 100,100"
            for top in node
        ]
        for node in tops.transpose(1, 2, 0)
    ]
