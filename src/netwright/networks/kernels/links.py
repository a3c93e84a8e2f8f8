"""Links between nodes that train at the speed of a layer.

A DAG's channel blocks are numbered in order, node after node. With X holding one block in each row,
Eq. 1 for all blocks of a node is one matrix product, γ[its rows, earlier rows] @ X[earlier rows].

A node's maps travel as `parts`: channels_last tensors with equal shares of its channels. On a CPU each block
is a part, which is its row as it lies and stays in the cache. A GPU does better with one part for the node.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

Parts = Sequence[Tensor]
FEWEST_CHANNELS, FEWEST_VALUES = 8, 1 << 15  # of a block that is worth a call of its own
SLICES = 32
GROUP = 4  # nodes whose distant links are one product, which costs little more than one node's


def joined(parts: Parts) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), 1)


def shares(tensors: Sequence[Tensor | None], count: int) -> list[tuple[Any, ...]]:
    """For each of `count` parts, its channels of a node's weights or statistics."""
    if count == 1:
        return [tuple(tensors)]
    return list(
        zip(*([None] * count if each is None else each.chunk(count) for each in tensors), strict=True)
    )


class Wires:
    """One pass through a DAG: every node's output in one buffer, with a block in each row.

    On the way back, a node's rows are overwritten with the gradient of its input, once nothing needs its
    output any more. So the pass holds one map for each node, and can be differentiated only once.
    """

    def __init__(self, gamma: Tensor, blocks: Sequence[int]) -> None:
        self.gamma = gamma  # (destination block, source block)
        self.rows = [slice(*ends) for ends in pairwise([0, *accumulate(blocks)])]
        self._distant: dict[bool, tuple[slice, Tensor]] = {}

    def run(self, features: Tensor, compute: Callable[[int, Parts], Parts]) -> Parts:
        """The last node's output, where `compute(node, its input)` is a node's output."""
        parts = compute(0, [features])
        count, channels, height, width = parts[0].shape
        self.shape = count, height, width, channels // self.rows[0].stop
        self.buffer = parts[0].new_empty(len(self.gamma), parts[0].numel() // self.rows[0].stop)
        large = self.shape[-1] >= FEWEST_CHANNELS and self.buffer.shape[1] >= FEWEST_VALUES
        self.apart = features.is_cpu and large
        gamma, self.gamma = self.gamma, self.gamma.detach().to(self.buffer.dtype)
        for node, rows in enumerate(self.rows[:-1]):
            parts = compute(node + 1, _Exchange.apply(gamma[rows.stop :, rows], self, node, *parts))
        self._distant.clear()
        return parts

    def write(self, node: int, parts: Parts) -> None:
        for rows, part in zip(self.buffer[self.rows[node]].chunk(len(parts)), parts, strict=True):
            blocks = part.permute(0, 2, 3, 1).unflatten(3, (-1, self.shape[-1])).movedim(3, 0)
            rows.view(-1, *self.shape).copy_(blocks)

    def parts(self, blocks: Tensor, whole: bool = False) -> Parts:
        # Each gets a version counter of its own, so that it may be rectified in place.
        maps = [each.data for each in blocks.view(-1, *self.shape).permute(0, 1, 4, 2, 3)]
        return maps if self.apart and not whole else [joined(maps)]

    def output(self, node: int) -> Parts:
        return self.parts(self.buffer[self.rows[node]], whole=node == 0)

    def input(self, node: int) -> Parts:
        return self.parts(self._linked(node, backward=False))  # Eq. 1

    def of_output(self, node: int) -> Parts:
        """The gradient, once those of all later nodes' inputs are in the buffer."""
        return self.parts(self._linked(node, backward=True), whole=node == 0)

    def of_leaving(self, node: int) -> Tensor:
        """The gradient of the links from the node. In slices, which threads can share out."""
        rows = self.rows[node]
        slices = self.buffer.unflatten(1, (math.gcd(self.buffer.shape[1], SLICES), -1)).transpose(0, 1)
        return (slices[:, rows.stop :] @ slices[:, rows].mT).sum(0)

    def _linked(self, node: int, backward: bool) -> Tensor:
        """The weighted sum of the rows before the node's or, going backward, of those after them."""
        gamma, rows, first = self.gamma.T if backward else self.gamma, self.rows[node], node - node % GROUP
        group = slice(self.rows[first].start, self.rows[first : first + GROUP][-1].stop)
        near, far, every = (
            (slice(rows.stop, group.stop), slice(group.stop, None), slice(rows.stop, None))
            if backward
            else (slice(group.start, rows.start), slice(group.start), slice(rows.start))
        )
        if len(self.buffer[far]) < GROUP * (rows.stop - rows.start) or not self.buffer.is_cpu:
            self._distant.pop(backward, None)
            return gamma[rows, every] @ self.buffer[every]
        if backward not in self._distant or self._distant[backward][0] != group:
            self._distant.pop(backward, None)
            self._distant[backward] = group, gamma[group, far] @ self.buffer[far]
        distant = self._distant[backward][1][rows.start - group.start : rows.stop - group.start]
        return torch.addmm(distant, gamma[rows, near], self.buffer[near])


class _Exchange(torch.autograd.Function):
    """Takes the weights of the links that leave a node and its output, and gives the next node's input.

    Every later reader of the output lies downstream of the next node, so all their gradients are in the
    buffer by the time that autograd comes back here.
    """

    @staticmethod
    def forward(context: Any, leaving: Tensor, wires: Wires, node: int, *parts: Tensor) -> tuple[Tensor, ...]:
        context.wires, context.node = wires, node
        wires.write(node, parts)
        return tuple(wires.input(node + 1))

    @staticmethod
    @once_differentiable
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        wires, node = vars(context).pop("wires", None), context.node
        if wires is None:
            raise RuntimeError("A wired network's pass can be differentiated only once: run it again.")
        wires.write(node + 1, gradients)
        of_leaving = wires.of_leaving(node) if context.needs_input_grad[0] else None
        return of_leaving, None, None, *wires.of_output(node)
