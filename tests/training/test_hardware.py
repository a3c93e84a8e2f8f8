import platform
import subprocess
import sys

import pytest
import torch

from netwright.errors import NetwrightError, is_out_of_memory
from netwright.training import hardware


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (MemoryError(), True),
        (torch.OutOfMemoryError(), True),
        (torch.AcceleratorError("CUDA error: out of memory"), True),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (torch.AcceleratorError("CUDA error: device-side assert triggered"), False),
        (NetwrightError("There is no folder 'out of memory'."), False),
    ],
)
def test_running_out_of_memory_is_told_from_other_errors(error, expected):
    assert is_out_of_memory(error) == expected


def test_the_cpu_allocator_running_out_is_recognised():
    with pytest.raises(RuntimeError) as raised:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(raised.value)


@pytest.mark.parametrize(("supported", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_worker_without_bfloat16_uses_float32(monkeypatch, supported, expected):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda device: supported)
    assert hardware.usable_type(torch.bfloat16, torch.device("cpu")) == expected
    assert hardware.usable_type(torch.float32, torch.device("cpu")) == torch.float32


NO_KERNELS = torch.AcceleratorError("CUDA error: no kernel image is available for execution\nSearch for it.")


@pytest.fixture
def machine(monkeypatch):
    """Simulated GPUs, each of which works (None) or raises its error."""

    def machine(*gpus, built=True):
        def try_out(device):
            if gpus[device.index]:
                raise gpus[device.index]

        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: built and bool(gpus))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: built * len(gpus))
        monkeypatch.setattr(hardware, "_has_nvidia_gpu", lambda: bool(gpus))
        monkeypatch.setattr(hardware, "_try_out", try_out)

    return machine


@pytest.mark.parametrize(
    ("gpus", "built", "chosen", "notice"),
    [
        ([], True, "cpu", ""),
        ([], False, "cpu", ""),
        ([None], True, "cuda:0", ""),
        ([None], False, "cpu", "its torch is a CPU build"),
        ([NO_KERNELS], True, "cpu", "no kernel image"),
    ],
)
def test_auto_takes_a_gpu_that_works_or_says_why_not(machine, capsys, gpus, built, chosen, notice):
    machine(*gpus, built=built)
    assert hardware.choose_device("auto") == torch.device(chosen)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == bool(notice) and all(notice in line for line in lines)


@pytest.mark.parametrize(
    ("gpus", "built", "name", "cause"),
    [
        ([None, NO_KERNELS], True, "cuda:1", "cannot compute on cuda:1"),
        ([None], False, "cuda", "CPU build"),
        ([None], True, "cuda:1", "finds no device"),
        ([], False, "cuda", "finds no device"),
        ([torch.AcceleratorError("CUDA error: out of memory")], True, "auto", "is full"),
    ],
)
def test_a_gpu_that_cannot_serve_is_refused(machine, gpus, built, name, cause):
    machine(*gpus, built=built)
    with pytest.raises(NetwrightError, match=cause):
        hardware.choose_device(name)


def test_under_torchrun_each_process_needs_a_working_gpu_of_its_own(machine, monkeypatch):
    def choose(rank):
        monkeypatch.setenv("LOCAL_RANK", str(rank))
        return hardware.choose_device("auto")

    machine(NO_KERNELS, None)
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    assert choose(1) == torch.device("cuda:1")
    for rank, cause in (0, "cannot compute on cuda:0"), (2, "--nproc-per-node 2"):
        with pytest.raises(NetwrightError, match=cause):
            choose(rank)


@pytest.mark.parametrize(("answer", "found"), [("GPU 0: Tesla V100", True), ("No devices were found", False)])
def test_the_drivers_tool_tells_of_a_gpu(tmp_path, monkeypatch, answer, found):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not hardware._has_nvidia_gpu()
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {answer}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    assert hardware._has_nvidia_gpu() == found


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc's allocator is set.")
def test_large_blocks_go_back_to_the_system_again_after_the_block():
    code = """
import numpy, psutil
from netwright.training.hardware import freed_memory_kept

def kept():
    before = psutil.Process().memory_info().rss
    numpy.ones(200_000_000, numpy.uint8)
    return psutil.Process().memory_info().rss - before > 100_000_000

with freed_memory_kept():
    assert kept()
assert not kept()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
