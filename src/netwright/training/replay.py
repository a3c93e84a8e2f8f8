"""Replay a step's passes as a CUDA graph: a small network's kernels take longer to launch than to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, cuda

from netwright.progress import say
from netwright.training.batches import Batch

FEWEST_STEPS = 30  # a recording takes about as long as a few plain steps
_INPUTS = ("pixels", "labels", "crops", "holes")


def repays(device: torch.device, steps: int) -> bool:
    return device.type == "cuda" and steps >= FEWEST_STEPS


class _Recording(NamedTuple):
    graph: cuda.CUDAGraph
    inputs: dict[str, Tensor]
    loss: Tensor
    gradients: list[Tensor | None]


@dataclass
class Replay:
    """Stands in for `differentiate`, whose work may depend on nothing but a batch's tensors and its shape.

    The loss and the gradients are valid until the next call.
    """

    differentiate: Callable[[Batch, float], Tensor]
    parameters: Sequence[Tensor]
    recordings: dict[Any, _Recording | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._stream, self._pool = cuda.Stream(self.parameters[0].device), cuda.graph_pool_handle()

    def __call__(self, batch: Batch, weight: float) -> Tensor:
        shape = len(batch.labels), batch.resolution, weight
        if shape not in self.recordings:
            # A plain step on the recording's stream comes first, since libraries cannot start during one.
            self._stream.wait_stream(current := cuda.current_stream(self._stream.device))
            with cuda.stream(self._stream):
                loss, gradients = self.differentiate(batch, weight), self._gradients()
            current.wait_stream(self._stream)
            self.recordings[shape] = self._record(batch, weight)
        elif recording := self.recordings[shape]:
            for name, tensor in recording.inputs.items():
                tensor.copy_(getattr(batch, name))
            recording.graph.replay()
            loss, gradients = recording.loss, recording.gradients
        else:
            return self.differentiate(batch, weight)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        return loss

    def _gradients(self) -> list[Tensor | None]:
        return [each.grad for each in self.parameters]

    def _record(self, batch: Batch, weight: float) -> _Recording | None:
        inputs = {name: each.clone() for name in _INPUTS if (each := getattr(batch, name)) is not None}
        graph = cuda.CUDAGraph()
        try:
            # The outer block restores the stream if recording fails. NCCL's threads go on meanwhile.
            with cuda.stream(self._stream), cuda.graph(graph, self._pool, self._stream, "thread_local"):
                loss = self.differentiate(replace(batch, **inputs), weight)
        except RuntimeError as error:
            say(f"Training goes on without a CUDA graph, and more slowly: {str(error).splitlines()[0]}")
            return None
        return _Recording(graph, inputs, loss, self._gradients())
