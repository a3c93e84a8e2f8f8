"""Processes started by `torchrun` that share each batch. The first one leads, and the rest only train."""

import atexit
import io
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from netwright.training.batches import Batch

FEWEST_IMAGES = 8  # of a batch for each process, since batch norm sees those alone
PATIENCE = timedelta(days=30)  # followers wait through a whole search; torchrun ends them if the leader fails


@dataclass(frozen=True)
class Team:
    """By default, one process alone."""

    rank: int = 0
    size: int = 1

    def part(self, batch: Batch) -> tuple[Batch, float]:
        """This process's images and their weight, which is zero if the batch has none to spare for it."""
        parts = list(batch.split(min(self.size, max(1, len(batch.labels) // FEWEST_IMAGES))))
        own = parts[self.rank % len(parts)]
        return own, len(own.labels) / len(batch.labels) if self.rank < len(parts) else 0.0

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Replace each tensor with its sum over the team."""
        if self.size > 1:
            distributed.all_reduce(flat := torch.cat([each.flatten() for each in tensors]))
            for each, total in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
                each.copy_(total.view_as(each))

    def send(self, message: Any) -> None:
        if self.size > 1:
            torch.save(message, packed := io.BytesIO())
            distributed.broadcast_object_list([packed.getvalue()], device=torch.device("cpu"))

    def receive(self, device: torch.device) -> Any:
        """The leader's next message, with the tensors of its GPU on `device`."""
        distributed.broadcast_object_list(packed := [b""], device=torch.device("cpu"))

        def place(storage: Any, origin: str) -> Any:
            return storage if origin == "cpu" else storage.to(device=device)

        return torch.load(io.BytesIO(packed[0]), place, weights_only=False)


ALONE = Team()


def own_device(device: torch.device) -> torch.device:
    """Under torchrun, make it the GPU that NCCL uses."""
    if device.type == "cuda" and distributed.is_torchelastic_launched():
        torch.cuda.set_device(device)
    return device


def _leave_team() -> None:
    distributed.destroy_process_group()
    # Gloo's threads need the GIL to drop the last message, and abort the process if Python has begun to end.
    time.sleep(0.2)


def join_team(device: torch.device) -> Team:
    if not distributed.is_torchelastic_launched():
        return ALONE
    if not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo" + ",cuda:nccl" * (device.type == "cuda"), timeout=PATIENCE)
        atexit.register(_leave_team)
    return Team(distributed.get_rank(), distributed.get_world_size())
