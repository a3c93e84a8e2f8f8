"""Replay a step's passes as a CUDA graph: a small network's kernels take longer to launch than to run."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, cuda

from netwright.progress import say
from netwright.training.batches import Batch

FEWEST_STEPS = 30  # a guess at what repays the recording; benchmarks/gpu.py times both
_INPUTS = ("pixels", "labels", "rows", "crops", "holes")


def repays(device: torch.device, steps: int) -> bool:
    """Only the main thread records, because torch allows one recording at a time in a process."""
    is_main = threading.current_thread() is threading.main_thread()
    return device.type == "cuda" and is_main and steps >= FEWEST_STEPS


class _Recording(NamedTuple):
    graph: cuda.CUDAGraph
    inputs: dict[str, Tensor]
    loss: Tensor
    gradients: list[Tensor | None]


class Replay:
    """Stands in for `differentiate`, whose work may depend on nothing but a batch's tensors and its shape.

    The loss and the gradients are valid until the next call.
    """

    def __init__(self, differentiate: Callable[[Batch, float], Tensor], parameters: Sequence[Tensor]) -> None:
        self.differentiate, self.parameters = differentiate, parameters
        self._stream, self._resolution, self._failed = cuda.Stream(parameters[0].device), 0, False

    def __call__(self, batch: Batch, weight: float) -> Tensor:
        if self._failed:
            return self.differentiate(batch, weight)
        # Images only grow, so earlier recordings can free their memory.
        if batch.resolution != self._resolution:
            self._recordings: dict[tuple[int, float], _Recording] = {}
            self._resolution, self._pool = batch.resolution, cuda.graph_pool_handle()
        if recording := self._recordings.get((len(batch.labels), weight)):
            for name, tensor in recording.inputs.items():
                tensor.copy_(getattr(batch, name))
            recording.graph.replay()
            loss, gradients = recording.loss, recording.gradients
        else:
            # A plain step on the recording's stream comes first, since libraries cannot start during one.
            self._stream.wait_stream(current := cuda.current_stream(self._stream.device))
            with cuda.stream(self._stream):
                loss, gradients = self.differentiate(batch, weight), self._gradients()
            current.wait_stream(self._stream)
            self._record(batch, weight)
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        return loss

    def _gradients(self) -> list[Tensor | None]:
        return [each.grad for each in self.parameters]

    def _record(self, batch: Batch, weight: float) -> None:
        inputs = {name: each.clone() for name in _INPUTS if (each := getattr(batch, name)) is not None}
        graph = cuda.CUDAGraph()
        try:
            # The outer block restores the stream if recording fails. NCCL's threads go on meanwhile.
            with cuda.stream(self._stream), cuda.graph(graph, self._pool, self._stream, "thread_local"):
                loss = self.differentiate(replace(batch, **inputs), weight)
        except RuntimeError as error:
            say(f"Training goes on without a CUDA graph, and more slowly: {error!r:.200}")
            self._failed = True
            self._recordings.clear()
        else:
            self._recordings[len(batch.labels), weight] = _Recording(graph, inputs, loss, self._gradients())
