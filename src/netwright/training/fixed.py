"""Run layers that no longer learn. On a CPU onnxruntime does that faster than torch."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from onnxruntime import InferenceSession
from torch import Tensor

from netwright.architectures.operations import chained
from netwright.export.graph import onnx_graph
from netwright.export.session import INPUT_NAME, open_session
from netwright.networks.inference import run_layers
from netwright.networks.mobile import MobileNet, folded, pool

CHUNK_PIXELS = 80_000  # so that a chunk's widest maps stay in the cache


class FixedLayers:
    """A copy of a network as it is now, up to the end of its first `blocks` blocks, or else of its head."""

    def __init__(self, model: MobileNet, blocks: int | None = None) -> None:
        self.model, self.blocks = folded(model), blocks
        self._sessions: dict[int, InferenceSession] = {}

    def __reduce__(self) -> tuple[type[FixedLayers], tuple[object, ...]]:
        return FixedLayers, (self.model, self.blocks)

    def _session(self, side: int) -> InferenceSession:
        if side not in self._sessions:
            stem, *blocks, head = replace(self.model.architecture, resolution=side).segments()
            parts = [each.operations for each in (stem, *blocks[: self.blocks])]
            operations = chained(parts + [head.operations[:1]] * (self.blocks is None))
            weights = chain(self.model.standardise.buffers(), self.model.parameters())
            self._sessions[side] = open_session(onnx_graph(operations, map(Tensor.numpy, weights)))
        return self._sessions[side]

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """The last maps. Each image is computed by one thread, so their number changes nothing."""
        model, side = self.model, images.shape[-1]
        if not images.is_cpu:
            layers = [model.standardise, model.stem, *model.block_list()[: self.blocks]]
            return run_layers(layers + [model.head] * (self.blocks is None), images)
        session = self._session(side)
        parts = images.contiguous().split(max(1, CHUNK_PIXELS // side**2))
        chunks = [{INPUT_NAME: each.numpy()} for each in parts]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            maps = np.concatenate(list(threads.map(lambda chunk: session.run(None, chunk)[0], chunks)))
        return torch.from_numpy(maps).contiguous(memory_format=torch.channels_last)

    def answer(self, batches: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
        """The whole network's pooled features and logits, for batches of images in 0..1."""
        pooled = torch.cat([pool(self(images)) for images in batches])
        return pooled, self.model.classifier(self.model.embed(pooled))
