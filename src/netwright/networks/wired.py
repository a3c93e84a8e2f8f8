"""The plain network that a wired architecture describes."""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from netwright.architectures.wired import OPERATIONS, STEM_KERNEL, Dag, Node, WiredArchitecture
from netwright.networks.kernels.depthwise import Convolution, convolve
from netwright.networks.kernels.links import Parts, Wires, joined, shares
from netwright.networks.kernels.norm import BatchNorm
from netwright.networks.mobile import ConvNorm, Standardise, pool, weights_and_bias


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
        self.norm = BatchNorm(node.outputs, affine=affine)

    def forward(self, features: Tensor) -> Tensor:
        features = features.relu_()
        return self.norm(self.conv(features if self.depthwise is None else self.depthwise(features)))

    def filtered(self, part: Tensor, weights: Sequence[Tensor]) -> Tensor:
        """`weights` are the part's: of the depthwise convolution if there is one, then of the grouped one."""
        if self.depthwise is None:
            return part
        return convolve(part, weights[0], None, self.depthwise.stride[0], part.shape[1])

    def convolved(self, part: Tensor, weights: Sequence[Tensor]) -> Tensor:
        groups = part.shape[1] // weights[-1].shape[1]
        return convolve(self.filtered(part, weights), weights[-1], None, self.conv.stride[0], groups)

    def in_parts(self, parts: Parts, weights: Sequence[Tensor] = ()) -> Parts:
        """The same as `forward`, with other `weights` if given."""
        weights, norm = weights or [each for each in self.parameters() if each.ndim > 1], self.norm
        each = zip(parts, shares(weights, len(parts)), shares(norm.tensors(), len(parts)), strict=True)
        return [norm.with_tensors(self.convolved(part.relu_(), own), held) for part, own, held in each]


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
            operations = cast(Sequence[Operation], self.operations)
            wires = Wires(gamma, self.blocks)
            return joined(wires.run(features, lambda node, parts: operations[node].in_parts(parts)))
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

    def folded_layers(self, dag: Dag) -> Iterator[tuple[Tensor, Tensor]]:
        """A node's links come as a 1×1 convolution of all the channels of the nodes that it reads."""
        operations = cast(Sequence[Operation], self.operations)
        for node, operation, gamma in zip(
            dag.sources, operations, [None, *self.links.parameters()], strict=True
        ):
            if gamma is not None:
                (nodes, places), blocks = dag.reads(node), len(gamma)
                mixing = gamma.new_zeros(blocks, sum(len(dag.sources[each]) for each in nodes))
                mixing.scatter_(1, torch.tensor(places).view(blocks, -1), gamma.flatten(1))
                channels = operation.conv.in_channels
                yield torch.kron(mixing, torch.eye(channels // blocks)), gamma.new_zeros(channels)
            if operation.depthwise is not None:
                yield weights_and_bias(operation.depthwise)
            yield weights_and_bias(operation.conv, operation.norm)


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

    def folded_layers(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The weights and bias of each of the architecture's operations that has any, in their order."""
        yield weights_and_bias(self.stem.conv, self.stem.norm)
        for module, dag in zip(cast(Sequence[WiredDag], self.dags), self.architecture.dags, strict=True):
            yield from module.folded_layers(dag)
        yield weights_and_bias(self.classifier)
