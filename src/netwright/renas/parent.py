"""The over-parameterised network: every link, and all six operations at every node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn import functional

from netwright.architectures.wired import OPERATIONS, Node, WiredArchitecture
from netwright.networks.kernels import native
from netwright.networks.kernels import norm as batch_norm
from netwright.networks.kernels.links import Parts, Wires, joined, shares
from netwright.networks.wired import Frame, Operation, initial_gamma

OWN_SIZE = 0.3  # of an operation's own weights at the start, beside those that its node shares


@dataclass(frozen=True)
class Duel:
    """What an α step adds to a pass. Its weights and γ are fixed, and only `gates` get a gradient."""

    rivals: Sequence[int]  # each node's other operation
    gates: Tensor  # (nodes, 2), standing for 1 on the active operation and 0 on its rival


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return first.permute(0, 2, 3, 1).flatten() @ second.permute(0, 2, 3, 1).flatten()


@dataclass(frozen=True)
class _Visit:
    operation: Operation
    rival: tuple[Operation, Sequence[Tensor]] | None  # with its weights
    input: Callable[[], Parts]
    output: Callable[[], Parts]
    count: int  # of the parts


def _backward(
    operation: Operation, gradient: Tensor, inputs: Tensor, weights: Sequence[Tensor], trained: bool
) -> list[Any]:
    """Through one part's convolutions and ReLU: the gradient of its input, then those of its weights."""

    def through(conv: nn.Conv2d, gradient: Tensor, inputs: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        layout = conv.stride, conv.padding, [1, 1], False, [0, 0], inputs.shape[1] // weight.shape[1]
        return native.convolution_backward(gradient, inputs, weight, None, *layout, [True, trained, False])[
            :2
        ]

    if operation.depthwise is None:
        gradient, *of_weights = through(operation.conv, gradient, inputs, weights[0])
    elif trained:  # by autograd, which knows the fast way to a large depthwise kernel's gradient
        leaves = inputs.requires_grad_(), weights[0].detach().requires_grad_()
        with torch.enable_grad():
            filtered = operation.filtered(inputs, leaves[1:])
        gradient, of_mixing = through(operation.conv, gradient, filtered, weights[1])
        gradient, *of_weights = *torch.autograd.grad(filtered, leaves, gradient), of_mixing
    else:  # only the shape of the depthwise convolution's output matters
        shape = len(inputs), inputs.shape[1], *gradient.shape[2:]
        filtered = torch.empty(
            shape, dtype=inputs.dtype, device=inputs.device, memory_format=torch.channels_last
        )
        gradient, of_mixing = through(operation.conv, gradient, filtered, weights[1])
        gradient, *of_weights = *through(operation.depthwise, gradient, inputs, weights[0]), of_mixing
    return [native.relu_backward(gradient, inputs, 0, grad_input=gradient), *of_weights]


class _LeanOperation(torch.autograd.Function):
    """An `Operation` in training that keeps no map of its own: the wires hold all that it needs.

    Without an affine part, batch norm's gradient follows from its output. The input and the depthwise
    convolution are computed again, which costs little; the grouped convolution is not.
    """

    @staticmethod
    def forward(context: Any, visit: _Visit, gate: Tensor | None, *tensors: Tensor) -> tuple[Tensor, ...]:
        """`tensors` are the parts of the input, then the weights."""
        parts, weights, norm = tensors[: visit.count], tensors[visit.count :], visit.operation.norm
        outputs, scales = [], []
        for part, own, held in zip(
            parts, shares(weights, visit.count), shares(norm.tensors(), visit.count), strict=True
        ):
            part = visit.operation.convolved(part.relu_(), own)
            part, _, scale = batch_norm.normalised(part, held, norm.momentum or 0, norm.eps)
            outputs.append(part)
            scales.append(scale)
        context.visit = visit
        context.save_for_backward(torch.cat(scales), *weights)
        return tuple(outputs)

    @staticmethod
    @once_differentiable
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        visit, trained = vars(context).pop("visit"), context.needs_input_grad[-1]
        held, found, of_gate = shares(context.saved_tensors, visit.count), [], []
        for at, (gradient, inputs, output) in enumerate(
            zip(gradients, visit.input(), visit.output(), strict=True)
        ):
            gradient, inputs = gradient.contiguous(memory_format=torch.channels_last), inputs.relu_()
            if visit.rival:
                rival, weights = visit.rival
                other = rival.convolved(inputs, shares(weights, visit.count)[at])
                other = batch_norm.normalised(other, (None,) * 4, 0, rival.norm.eps)[0]
                of_gate.append(torch.stack([_dot(gradient, output), _dot(gradient, other)]))
            scale, *weights = held[at]
            gradient = batch_norm.gradients(
                gradient, output, scale, torch.zeros_like(scale), torch.ones_like(scale)
            )[0]
            found.append(_backward(visit.operation, gradient, inputs, weights, trained))
        of_parts, *of_shares = zip(*found, strict=True)
        of_weights = [torch.cat(each) if trained else None for each in of_shares]
        return None, torch.stack(of_gate).sum(0) if of_gate else None, *of_parts, *of_weights


class Alternatives(nn.Module):
    """A node's six operations. Each one's weights are its own plus a separable 3×3 part that all share.

    Wholly separate operations learn in one step of six and give later nodes unrelated features, so that a
    short search is over before the parent has learnt anything.
    """

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.groups = node.groups
        # An affine scale would take over γ's work, and |γ| would no longer say what a link is worth.
        self.operations = nn.ModuleList(
            Operation(node._replace(operation=name), affine=False) for name in OPERATIONS
        )
        self.spatial, self.mixing = (nn.Parameter(each.detach().clone()) for each in self[0].parameters())
        for weight in self.operations.parameters():
            weight.detach().mul_(OWN_SIZE)

    def __getitem__(self, choice: int) -> Operation:
        return cast(Operation, self.operations[choice])

    def weights(self, choice: int) -> list[Tensor]:
        """Of the depthwise convolution if there is one, then of the grouped one."""
        shared: list[Tensor] = [self.spatial, self.mixing]
        if self[choice].depthwise is None:
            spatial = self.spatial.reshape(self.groups, 1, -1, *self.spatial.shape[2:])
            # The factor gives the product the variance that a convolution of its shape starts with.
            shared = [(self.mixing.unflatten(0, (self.groups, -1)) * spatial).flatten(0, 1) * 3**0.5]
        return [
            own + functional.pad(part, [(own.shape[-1] - part.shape[-1]) // 2] * 4)
            for own, part in zip(self[choice].parameters(), shared, strict=True)
        ]


class ParentDag(nn.Module):
    def __init__(self, nodes: Sequence[Node], blocks: int) -> None:
        super().__init__()
        self.blocks = blocks
        self.nodes = nn.ModuleList(map(Alternatives, nodes))
        gamma = torch.zeros([len(nodes) * blocks] * 2)
        for start in range(blocks, len(gamma), blocks):
            gamma[start : start + blocks, :start] = initial_gamma(blocks, start)
        self.gamma = nn.Parameter(gamma)  # (destination block, source block), node after node

    def forward(self, features: Tensor, choices: Sequence[int], duel: Duel | None) -> Tensor:
        wires = Wires(self.gamma if duel is None else self.gamma.detach(), [self.blocks] * len(self.nodes))

        def compute(node: int, parts: Parts) -> Parts:
            offered, choice = cast(Alternatives, self.nodes[node]), choices[node]

            def weights(choice: int) -> list[Tensor]:
                with torch.set_grad_enabled(torch.is_grad_enabled() and duel is None):
                    return [each.to(parts[0].dtype) for each in offered.weights(choice)]

            if not self.training:
                return offered[choice].in_parts(parts, weights(choice))
            visit = _Visit(
                offered[choice],
                (offered[duel.rivals[node]], weights(duel.rivals[node])) if duel else None,
                partial(wires.input, node) if node else lambda: [features.detach()],
                partial(wires.output, node),
                len(parts),
            )
            return _LeanOperation.apply(visit, duel and duel.gates[node], *parts, *weights(choice))

        output = wires.run(features, compute)
        wires.write(len(self.nodes) - 1, [part.detach() for part in output])
        return joined(output)


class ParentNet(Frame):
    """Has the sizes of `architecture`, in which every block must be computed."""

    def __init__(self, architecture: WiredArchitecture) -> None:
        super().__init__(architecture)
        nodes = list(architecture.nodes())
        self.dags = nn.ModuleList(
            ParentDag([node for node in nodes if node.dag == index], dag.blocks)
            for index, dag in enumerate(architecture.dags)
        )
        self.alpha = nn.Parameter(torch.zeros(len(nodes), len(OPERATIONS)))

    def forward(
        self, images: Tensor, choices: Sequence[int] | None = None, duel: Duel | None = None
    ) -> Tensor:
        """Logits with one operation active at each node: by default, the most probable."""
        choices = self.alpha.argmax(1).tolist() if choices is None else choices
        features, nodes = self.enter(images), len(choices) // len(self.dags)
        for index, dag in enumerate(self.dags):
            part = slice(index * nodes, (index + 1) * nodes)
            features = dag(features, choices[part], duel and Duel(duel.rivals[part], duel.gates[part]))
        return self.leave(features)
