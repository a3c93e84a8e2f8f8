"""Cut a batch into pieces small enough to stay in the CPU's cache."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

CHUNK_BYTES, GPU_CHUNK_BYTES = 8 << 20, 128 << 20


def chunked(inputs: Tensor, growth: float = 1) -> Sequence[Tensor]:
    """Split a batch that is about to grow `growth` times. On a GPU that only spares memory."""
    count = math.ceil(inputs.nbytes * growth / (CHUNK_BYTES if inputs.is_cpu else GPU_CHUNK_BYTES))
    return [inputs] if count <= 1 else inputs.chunk(count)


def apply_chunked(function: Callable[[Tensor], Tensor], inputs: Tensor, growth: float = 1) -> Tensor:
    outputs = [function(chunk) for chunk in chunked(inputs, growth)]
    return outputs[0] if len(outputs) == 1 else torch.cat(outputs)
