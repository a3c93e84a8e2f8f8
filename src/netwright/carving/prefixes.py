"""Run carved networks part of the way, and share the early stages between those that have the same ones.

A stage is fitted from what comes before it alone, so equal first stages have equal weights and outputs.
Whatever is forgotten is computed again to the last digit, so no score depends on which came before it.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from netwright.architectures.mobile import MobileArchitecture
from netwright.networks.inference import BATCH, growth, run_layers
from netwright.networks.kernels.tiling import apply_chunked
from netwright.networks.mobile import MobileNet, pool
from netwright.training.batches import Images, to_unit

MOST_BYTES = 300 << 20
SHARED_STRIDES = (8, 16)  # earlier maps are too large to keep, and later stages hardly ever come up twice


class Memo:
    """Keeps what was used last, up to `MOST_BYTES`. Thread-safe."""

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get[Kept: (Tensor, nn.Module)](self, key: Hashable, compute: Callable[[], Kept]) -> Kept:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
        value = compute()
        tensors = [value] if isinstance(value, Tensor) else list(value.parameters())
        with self._lock:
            self._kept[key] = value, sum(each.nbytes for each in tensors)
            while len(self._kept) > 1 and sum(size for _, size in self._kept.values()) > MOST_BYTES:
                self._kept.popitem(last=False)
        return value


def shared_prefixes(architecture: MobileArchitecture) -> dict[int, Hashable]:
    """For each number of blocks that ends a shared stage, what names the network so far."""
    ends: dict[int, Hashable] = {}
    blocks, stride = 0, 2
    for index, stage in enumerate(architecture.stages):
        blocks, stride = blocks + len(stage), stride * stage[0].stride
        if stride in SHARED_STRIDES and stage[0].stride > 1:
            ends[blocks] = architecture.resolution, architecture.activation, architecture.stages[: index + 1]
    return ends


@dataclass(frozen=True)
class Runner:
    model: MobileNet
    resolution: int
    prefixes: dict[int, Hashable]
    memo: Memo
    # What is being worked from, in case other threads push it out of the memo meanwhile.
    _held: dict[Images, tuple[int, Tensor]] = field(default_factory=dict)

    def features(self, blocks: int, images: Images, count: int, known: Tensor | None = None) -> Tensor:
        """The output of the first `blocks` blocks for the first `count` images, which extends `known`."""
        if blocks in self.prefixes:
            return self._shared(blocks, images)[:count]
        return self._computed(blocks, images, count, known)

    def pooled(self, images: Images, known: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The last stage's features, in fp32, and the head's."""
        features, head = self.features(len(self.model.blocks), images, len(images), known), self.model.head
        return pool(features).float(), apply_chunked(lambda chunk: pool(head(chunk)), features, growth(head))

    def _shared(self, blocks: int, images: Images) -> Tensor:
        if images not in self._held or self._held[images][0] != blocks:
            compute = partial(self._computed, blocks, images, len(images), None)
            self._held[images] = blocks, self.memo.get((self.prefixes[blocks], images), compute)
        return self._held[images][1]

    def _computed(self, blocks: int, images: Images, count: int, known: Tensor | None) -> Tensor:
        model, parts = self.model, [] if known is None else [known]
        wanted = slice(0 if known is None else len(known), min(count, len(images)))
        if wanted.start < wanted.stop:
            cut = max((end for end in self.prefixes if end < blocks), default=0)
            layers: list[nn.Module] = [*model.block_list()[cut:blocks]]
            if cut:
                parts += (run_layers(layers, each) for each in self._shared(cut, images)[wanted].split(BATCH))
            else:
                layers, dtype = [model.standardise, model.stem, *layers], model.classifier.weight.dtype
                pixels = images.centred(self.resolution, BATCH, wanted)
                parts += (run_layers(layers, to_unit(each, dtype)) for each in pixels)
        return parts[0] if len(parts) == 1 else torch.cat(parts)
