"""The plain network that a wired architecture describes, and links that train at the speed of a layer.

A DAG's channel blocks are numbered in order, node after node. With X holding one block in each row,
Eq. 1 for all blocks of a node is one matrix product, γ[its rows, earlier rows] @ X[earlier rows].
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from netwright.networks.depthwise import Convolution
from netwright.networks.mobile import ConvNorm, Standardise, pool
from netwright.spaces.wired import OPERATIONS, STEM_KERNEL, Dag, Node, WiredArchitecture


class Wires:
    """One pass through a DAG: every node's output in one buffer, with a block in each row.

    On the way back, a node's rows are overwritten with the gradient of its input, once nothing needs its
    output any more. So the pass holds one map for each node, and can be differentiated only once.
    """

    def __init__(self, gamma: Tensor, blocks: Sequence[int]) -> None:
        self.gamma = gamma  # (destination block, source block)
        self.rows = [slice(*ends) for ends in pairwise([0, *accumulate(blocks)])]

    def run(self, features: Tensor, compute: Callable[[int, Tensor], Tensor]) -> Tensor:
        """The last node's output, where `compute(node, its input)` is a node's output."""
        features = compute(0, features)
        count, channels, height, width = features.shape
        self.shape = count, height, width, channels // self.rows[0].stop
        self.buffer = features.new_empty(len(self.gamma), features.numel() // self.rows[0].stop)
        gamma, self.gamma = self.gamma, self.gamma.detach().to(features.dtype)
        for node, rows in enumerate(self.rows[:-1]):
            features = compute(node + 1, _Exchange.apply(features, gamma[rows.stop :, rows], self, node))
        return features

    def write(self, node: int, features: Tensor) -> None:
        blocks = features.permute(0, 2, 3, 1).unflatten(3, (-1, self.shape[-1])).movedim(3, 0)
        self.buffer[self.rows[node]].view(-1, *self.shape).copy_(blocks)

    def maps(self, blocks: Tensor) -> Tensor:
        """Rows as a new channels_last tensor. `cat` is three times as fast as a permuted copy."""
        return torch.cat(blocks.view(-1, *self.shape).unbind(), 3).permute(0, 3, 1, 2)

    def output(self, node: int) -> Tensor:
        return self.maps(self.buffer[self.rows[node]])

    def input(self, node: int) -> Tensor:
        rows = self.rows[node]
        return self.maps(self.gamma[rows, : rows.start] @ self.buffer[: rows.start])  # Eq. 1


class _Exchange(torch.autograd.Function):
    """Takes a node's output and the weights of the links that leave it, and gives the next node's input.

    Every later reader of the output lies downstream of the next node, so all their gradients are in the
    buffer by the time that autograd comes back here.
    """

    @staticmethod
    def forward(context: Any, features: Tensor, leaving: Tensor, wires: Wires, node: int) -> Tensor:
        context.wires, context.node = wires, node
        wires.write(node, features)
        return wires.input(node + 1).detach()

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        wires, node = vars(context).pop("wires", None), context.node
        if wires is None:
            raise RuntimeError("A wired network's pass can be differentiated only once: run it again.")
        wires.write(node + 1, gradient)
        rows = wires.rows[node]
        later = wires.buffer[rows.stop :]
        of_leaving = later @ wires.buffer[rows].T if context.needs_input_grad[1] else None
        return wires.maps(wires.gamma[rows.stop :, rows].T @ later), of_leaving, None, None


def initial_gamma(blocks: int, fan_in: int) -> Tensor:
    """Random signs and equal sizes, so that a link which ends up large has earned it."""
    return (2.0 * torch.randint(2, (blocks, fan_in)) - 1) / fan_in**0.5


class Operation(nn.Module):
    """Eq. 2 for all blocks of a node: ReLU, the convolution in groups, batch norm."""

    def __init__(self, node: Node, *, affine: bool = True) -> None:
        super().__init__()
        kernel, separable = OPERATIONS[node.operation]
        inputs, stride = node.inputs, node.stride
        self.depthwise = Convolution(inputs, inputs, kernel, stride, inputs) if separable else None
        self.conv = Convolution(
            inputs, node.outputs, *((1, 1) if separable else (kernel, stride)), node.groups
        )
        self.norm = nn.BatchNorm2d(node.outputs, affine=affine)

    def forward(self, features: Tensor) -> Tensor:
        features = features.relu_()
        return self.norm(self.conv(features if self.depthwise is None else self.depthwise(features)))


class WiredDag(nn.Module):
    places: Tensor

    def __init__(self, dag: Dag, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.operations = nn.ModuleList(Operation(node) for node in nodes)
        self.blocks = [len(blocks) for blocks in dag.sources.values()]
        named = [(node, block) for node, blocks in dag.sources.items() for block in blocks]
        rows: dict[tuple[int, ...], int] = {name: row for row, name in enumerate(named)}
        self.reads = [
            [rows[source] for sources in blocks.values() for source in sources]
            for blocks in list(dag.sources.values())[1:]
        ]
        # A node's links are a 1×1 convolution with a source block in each input channel.
        self.links = nn.ModuleList(
            nn.Conv2d(node.groups * node.fan_in, node.groups, 1, groups=node.groups, bias=False)
            for node in nodes[1:]
        )
        with torch.no_grad():
            for weight in self.links.parameters():
                weight.copy_(initial_gamma(*weight.shape[:2]).view_as(weight))
        places = [
            (rows[node, block], rows[each]) for node, block in named for each in dag.sources[node][block]
        ]
        self.register_buffer("places", torch.tensor(places).T.contiguous(), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            weights = torch.cat([weight.flatten() for weight in self.links.parameters()])
            gamma = weights.new_zeros([sum(self.blocks)] * 2).index_put(tuple(self.places), weights)
            return Wires(gamma, self.blocks).run(features, lambda node, each: self.operations[node](each))
        features = self.operations[0](features)
        channels, height, width = map(int, features.shape[1:])
        block_width = channels // self.blocks[0]
        rows: list[Tensor] = []
        for node, reads in enumerate(self.reads):
            rows += features.reshape(-1, self.blocks[node], block_width * height, width).split(1, 1)
            mixed = self.links[node](torch.cat([rows[row] for row in reads], 1))
            features = mixed.reshape(-1, self.blocks[node + 1] * block_width, height, width)
            features = self.operations[node + 1](features)
        return features


class Frame(nn.Module):
    """What lies before and after the DAGs."""

    def __init__(self, architecture: WiredArchitecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.standardise = Standardise(shape.channels)
        self.stem = ConvNorm(Convolution(shape.channels, shape.stem, STEM_KERNEL, shape.stem_stride))
        self.classifier = nn.Linear(shape.widths[-1], shape.classes)

    def enter(self, images: Tensor) -> Tensor:
        return self.stem(self.standardise(images))

    def leave(self, features: Tensor) -> Tensor:
        return self.classifier(pool(features.relu_()))


class WiredNet(Frame):
    """Takes float NCHW images in 0..1 and returns logits."""

    def __init__(self, architecture: WiredArchitecture) -> None:
        super().__init__(architecture)
        self.dags = nn.Sequential(
            *(
                WiredDag(dag, [node for node in architecture.nodes() if node.dag == index])
                for index, dag in enumerate(architecture.dags)
            )
        )

    def forward(self, images: Tensor) -> Tensor:
        return self.leave(self.dags(self.enter(images)))
