"""Once-for-All's elastic supernet: every subnet's layers are leading parts of the largest one's."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from netwright.architectures.mobile import Block, MobileArchitecture
from netwright.architectures.ofa import KERNELS, PaperSpace
from netwright.networks.build import build
from netwright.networks.mobile import MBConv, MobileNet, channels_last, pool

_DEPTHWISE = "depthwise.conv.weight"


@dataclass(frozen=True)
class Subnets(PaperSpace):
    """The paper's space, as the subnets of one supernet."""

    hidden_bias: bool = False  # Once-for-All has none before its classifier, and the pretrained parent has
    channels: int = 3

    def decode(self, candidate: Mapping[str, Any]) -> MobileArchitecture:
        return replace(super().decode(candidate), hidden_bias=self.hidden_bias, channels=self.channels)

    def choose(self, choice: Callable[[Sequence[int]], int]) -> MobileArchitecture:
        """The subnet with that choice of each gene: `choose(max)` is the largest."""
        return self.decode({name: choice(choices) for name, choices in self.genes.items()})

    def holds(self, architecture: MobileArchitecture) -> bool:
        """Whether it can be extracted, which more networks can than the genes name."""
        largest = self.choose(max)

        def within(block: Block, whole: Block) -> bool:
            cut = {name: getattr(block, name) for name in ("hidden", "kernel", "squeeze") if whole.expands}
            smaller = all(size <= getattr(whole, name) for name, size in cut.items())
            return smaller and block.kernel in KERNELS and block == replace(whole, **cut)

        return (
            replace(architecture, resolution=largest.resolution, stages=largest.stages) == largest
            and len(architecture.stages) == len(largest.stages)
            and all(
                len(stage) <= len(whole) and all(map(within, stage, whole, strict=False))
                for stage, whole in zip(architecture.stages, largest.stages, strict=True)
            )
        )


def _leading(tensor: Tensor, shape: torch.Size) -> Tensor:
    """A view of the first entries along each dimension."""
    for dimension, size in enumerate(shape):
        if size != tensor.shape[dimension]:  # even a whole slice would cost a copy of its gradient
            tensor = tensor.narrow(dimension, 0, size)
    return tensor


class KernelTransforms(nn.ParameterDict):
    """One matrix for each smaller kernel size, shared by a block's channels."""

    def __init__(self, largest: int) -> None:
        sizes = range(min(KERNELS), largest, 2)
        super().__init__({str(size): nn.Parameter(torch.eye(size**2)) for size in sizes})

    def shrunk(self, kernels: Tensor, wanted: int) -> Tensor:
        """Chained: a 3×3 kernel comes from the centre of the transformed 5×5 one."""
        for size in range(kernels.shape[-1] - 2, wanted - 1, -2):
            kernels = (kernels[..., 1:-1, 1:-1].flatten(1) @ self[str(size)].T).view(-1, 1, size, size)
        return kernels


class Supernet(nn.Module):
    """It has no active subnet: each call names its own, and `extract` changes nothing."""

    def __init__(self, largest: MobileNet) -> None:
        super().__init__()
        self.largest = largest
        self.transforms = nn.ModuleList(
            KernelTransforms(block.kernel) for _, block in largest.architecture.blocks()
        )
        self._skeletons: dict[tuple[int, Block], MBConv] = {}  # blocks without weights, to train through

    def forward(self, images: Tensor, architecture: MobileArchitecture) -> Tensor:
        """The subnet's logits, with gradients that reach the shared weights."""
        return self._leave(self._enter(images), architecture)

    def in_turn(self, images: Tensor, architectures: Iterable[MobileArchitecture]) -> Iterator[Tensor]:
        """Each subnet's logits, to be differentiated before the next. What all begin with runs only once."""
        shared = self._enter(images)
        features = shared.detach().requires_grad_()
        for architecture in architectures:
            yield self._leave(features, architecture)
        shared.backward(features.grad)

    def _enter(self, images: Tensor) -> Tensor:
        whole = self.largest
        return whole.blocks[0](whole.stem(whole.standardise(images)))

    def _leave(self, features: Tensor, architecture: MobileArchitecture) -> Tensor:
        whole = self.largest
        for place, (inputs, block) in [*zip(self.places(architecture), architecture.blocks(), strict=True)][
            1:
        ]:
            if (inputs, block) not in self._skeletons:
                with torch.device("meta"):
                    self._skeletons[inputs, block] = MBConv(inputs, block, architecture.gate)
            skeleton = self._skeletons[inputs, block].train(self.training)
            features = functional_call(skeleton, self._cut(place, skeleton), features, tie_weights=False)
        return whole.classifier(whole.embed(pool(whole.head(features))))

    @torch.no_grad()
    def extract(self, architecture: MobileArchitecture) -> MobileNet:
        """The subnet with copies of its weights, in evaluation mode. Its batch norms need `calibrate`."""
        with torch.device("meta"):
            model = MobileNet(architecture)
        shared = self.largest.state_dict()
        tensors = {name: shared[name] for name in model.state_dict() if not name.startswith("blocks.")}
        for at, (place, block) in enumerate(zip(self.places(architecture), model.blocks, strict=True)):
            tensors |= {f"blocks.{at}.{name}": each for name, each in self._cut(place, block).items()}
        model.load_state_dict({name: each.clone() for name, each in tensors.items()}, assign=True)
        channels_last(model, self.largest.classifier.weight.device)
        return model.eval()

    def places(self, architecture: MobileArchitecture) -> Iterator[int]:
        """Which of the largest subnet's blocks each of `architecture`'s takes its weights from."""
        start = 0
        for stage, whole in zip(architecture.stages, self.largest.architecture.stages, strict=True):
            yield from (start + block.origin for block in stage)
            start += len(whole)

    def _cut(self, place: int, skeleton: nn.Module) -> dict[str, Tensor]:
        shared, transforms = self.largest.blocks[place].state_dict(keep_vars=True), self.transforms[place]
        assert isinstance(transforms, KernelTransforms)
        shapes = {name: each.shape for name, each in skeleton.state_dict(keep_vars=True).items()}
        channels, _, size, _ = shapes[_DEPTHWISE]
        shared[_DEPTHWISE] = transforms.shrunk(shared[_DEPTHWISE][:channels], size)
        return {name: _leading(shared[name], shape) for name, shape in shapes.items()}


def untrained(subnets: Subnets, seed: int) -> Supernet:
    """Residual blocks start by adding nothing, so that subnets of all depths start alike."""
    largest = build(subnets.choose(max), seed)
    assert isinstance(largest, MobileNet)
    for block in largest.blocks:
        if block.residual:
            nn.init.zeros_(block.get_parameter("project.norm.weight"))
    return Supernet(largest).eval()


@torch.no_grad()
def embed(parent: MobileNet, supernet: Supernet) -> None:
    """Make the largest subnet of an `untrained` supernet compute exactly what `parent` does.

    What the parent lacks keeps its random weights, but nothing of the parent's listens to it yet.
    """
    whole = supernet.largest
    outer = {name: each for name, each in parent.state_dict().items() if not name.startswith("blocks.")}
    whole.load_state_dict(outer, strict=False)
    for place, source in zip(supernet.places(parent.architecture), parent.blocks, strict=True):
        shared, own = whole.blocks[place].state_dict(), source.state_dict()
        margin = (shared[_DEPTHWISE].shape[-1] - own[_DEPTHWISE].shape[-1]) // 2
        own[_DEPTHWISE] = functional.pad(own[_DEPTHWISE], [margin] * 4)
        for name, tensor in own.items():
            if tensor.ndim > 1:
                shared[name][: len(tensor)] = 0
            _leading(shared[name], tensor.shape).copy_(tensor)
