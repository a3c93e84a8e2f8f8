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
