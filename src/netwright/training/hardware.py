"""Choosing a device and a precision, and setting the process up for speed."""

import copy
import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn import functional

from netwright.errors import NetwrightError
from netwright.networks.chunks import run_network
from netwright.networks.mobile import MobileNet
from netwright.training.batches import Images, to_unit

MOST_DIVERGENCE = 0.002  # between bf16 and fp32 answers; candidates' scores differ by ten times as much
AGREEMENT_IMAGES = 128
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (index and not index.isdecimal()):
        raise NetwrightError(f"There is no device {name!r}: use auto, cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise NetwrightError(f"torch finds no device {name!r} on this machine: use --device auto.")
    return torch.device(kind, int(index or 0))


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def usable_type(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """A worker may lack the bf16 of the machine that chose `dtype`, and emulation is far slower than fp32."""
    return torch.float32 if dtype == torch.bfloat16 and not has_bfloat16(device) else dtype


def bfloat16_agrees(model: MobileNet, images: Images) -> bool:
    """Whether a folded, trained network answers nearly the same in bf16."""
    batches = [
        to_unit(each) for each in images.sample(AGREEMENT_IMAGES, 0).centred(model.architecture.resolution)
    ]
    exact, rounded = (
        run_network(each, batches)[1].log_softmax(1) for each in (model, copy.deepcopy(model).bfloat16())
    )
    return float(functional.kl_div(rounded, exact, reduction="batchmean", log_target=True)) < MOST_DIVERGENCE


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the system, and the next must fault its pages in."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, 1 << 30), (_M_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(setting, value)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Threads that start inside the block use `count` too."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
