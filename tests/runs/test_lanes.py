import threading
from types import SimpleNamespace

import pytest
import torch

from netwright.progress import progress
from netwright.runs.lanes import side_by_side
from netwright.training.hardware import torch_threads
from netwright.training.team import ALONE

JOB = SimpleNamespace(device=torch.device("cpu"), team=ALONE)


def test_two_stages_run_at_once_on_half_of_the_threads_each():
    meeting = threading.Barrier(2, timeout=60)

    def stage():
        meeting.wait()
        return torch.get_num_threads()

    with torch_threads(4):
        assert side_by_side(JOB, stage, stage) == (2, 2)
        assert torch.get_num_threads() == 4


def test_an_interrupt_in_the_first_stage_stops_the_second():
    def endless():
        with progress("Working", 1) as advance:
            while True:
                advance(0)

    def interrupted():
        raise KeyboardInterrupt

    with torch_threads(2), pytest.raises(KeyboardInterrupt):
        side_by_side(JOB, interrupted, endless)
