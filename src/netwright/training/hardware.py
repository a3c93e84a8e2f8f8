"""Choosing a device and a precision, and setting the process up for speed."""

import copy
import ctypes
import os
import platform
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed
from torch.nn import functional

from netwright.errors import NetwrightError, is_out_of_memory
from netwright.networks.inference import run_network
from netwright.networks.kernels import native
from netwright.networks.mobile import MobileNet
from netwright.progress import say
from netwright.training.batches import Images, to_unit

MOST_DIVERGENCE = 0.002  # between bf16 and fp32 answers; candidates' scores differ by ten times as much
AGREEMENT_IMAGES = 128
_CPU = torch.device("cpu")
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -2, -3, -4
_GLIBC_LARGEST_UNMAPPED = 1 << 25


def choose_device(name: str) -> torch.device:
    """Under torchrun, each process of a machine takes another of its GPUs."""
    kind, _, index = name.partition(":")
    if name not in ("auto", "cpu") and (kind != "cuda" or (index and not index.isdecimal())):
        raise NetwrightError(f"There is no device {name!r}: use auto, cpu, cuda or cuda:N.")
    if name == "cpu":
        return _CPU
    if not torch.cuda.is_available():
        if not torch.backends.cuda.is_built() and _has_nvidia_gpu():
            return _instead("This machine has a GPU, but its torch is a CPU build", name == "auto")
        if name == "auto":
            return _CPU
    launched, count = distributed.is_torchelastic_launched(), torch.cuda.device_count()
    number = int(os.environ["LOCAL_RANK"] if launched else index or 0)
    if launched and 0 < count <= number:
        raise NetwrightError(
            f"torchrun started more processes than this machine has GPUs: give it --nproc-per-node {count}, "
            "or add --device cpu."
        )
    if number >= count:
        raise NetwrightError(f"torch finds no device {name!r} on this machine: use --device auto.")
    device = torch.device("cuda", number)
    try:
        _try_out(device)
    except Exception as error:  # torch has no one type for a GPU that does not work
        if is_out_of_memory(error):
            raise NetwrightError(
                f"The GPU {device} is full: free it, or give another --device, such as cpu."
            ) from error
        cause = str(error).strip().partition("\n")[0]
        # One process of a team cannot leave for the CPU without the others.
        return _instead(f"This torch cannot compute on {device} ({cause})", name == "auto" and not launched)
    return device


def _try_out(device: torch.device) -> None:
    """torch calls a GPU available even if it has no kernels for it, so only running some can tell."""
    ones = torch.ones(1, 1, 3, 3, device=device)
    functional.conv2d(ones, ones).item()


def _has_nvidia_gpu() -> bool:
    try:
        return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=10).stdout
    except OSError, subprocess.TimeoutExpired:
        return False


def _instead(cause: str, may_use_cpu: bool) -> torch.device:
    remedy = "install a build for this GPU from pytorch.org"
    if not may_use_cpu:
        raise NetwrightError(f"{cause}: {remedy}, or use --device cpu.")
    say(f"{cause}, so the CPU is used: {remedy}.")
    return _CPU


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return native.cpu_has_bfloat16()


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


def _set_allocator(mapped_blocks: int, kept_bytes: int, spare_bytes: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, mapped_blocks)
        library.mallopt(_M_MMAP_THRESHOLD, _GLIBC_LARGEST_UNMAPPED)
        library.mallopt(_M_TRIM_THRESHOLD, kept_bytes)
        library.mallopt(_M_TOP_PAD, spare_bytes)


def release_freed_memory() -> None:
    """Each thread has a heap of its own, so what one stage has freed is of no use to the next's threads."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the system, and the next must fault its pages in."""
    _set_allocator(0, 1 << 30, 1 << 26)  # the spare bytes keep the heaps of other threads from being dropped


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """The same for a block, after which the allocator has the values that glibc would adjust itself to."""
    keep_freed_memory()
    try:
        yield
    finally:
        _set_allocator(1 << 16, 2 * _GLIBC_LARGEST_UNMAPPED, 1 << 17)
        release_freed_memory()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Threads that start inside the block use `count` too."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
