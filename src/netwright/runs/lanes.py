"""Run two independent stages side by side. One training gains little from a second core, and two use both."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from netwright.progress import in_background
from netwright.runs.job import Job
from netwright.training.hardware import release_freed_memory, torch_threads


def has_lanes(job: Job) -> bool:
    return job.device.type == "cpu" and job.team.size == 1 and torch.get_num_threads() > 1


def side_by_side[First, Second](
    job: Job, first: Callable[[], First], second: Callable[[], Second]
) -> tuple[First, Second]:
    """Each stage gets half of the threads, even once the other has ended, so that resuming changes nothing.

    Neither may depend on torch's global generator. Only the first shows its progress.
    """
    if not has_lanes(job):
        return first(), second()
    stop = threading.Event()
    release_freed_memory()

    def unseen() -> Second:
        with in_background(stop):
            return second()

    with torch_threads(torch.get_num_threads() // 2), ThreadPoolExecutor(1, "lane") as pool:
        try:
            other = pool.submit(unseen)
            return first(), other.result()
        finally:
            stop.set()
