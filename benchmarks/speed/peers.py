"""Netwright beside its peers: scoring a subnet, a step of supernet training, and an epoch from image files.

    PYTHONPATH=src python -m benchmarks.speed.peers flowers/ [--threads 2] [--device cuda] [--work score-224]

It needs an environment with `ofa`, timm, torchvision and gdown. Every side has Netwright's allocator setting,
and a process of its own so that peak memory is separate. The peer runs in both memory formats, and the ratio
is to the faster of the two. The sides take turns on the same images and weights and on new random subnets,
and their logits must agree. Figures are medians over the rounds.
"""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import torch

from benchmarks.speed.work import CHECKPOINT, EPOCHS, WORK, Setup, jobs_of, require_agreement
from netwright.data.dataset import open_labelled
from netwright.training.hardware import keep_freed_memory

TOLERANCE = 1e-3  # batch statistics of untrained weights magnify both sides' rounding errors


def matrix_peak(device):
    """Multiply-adds a second in fp32: the better of a large product and the same as a convolution."""
    maps = torch.rand(32, 1024, 16, 16, device=device).contiguous(memory_format=torch.channels_last)
    weight, rows = torch.rand(1024, 1024, 1, 1, device=device), maps.permute(0, 2, 3, 1)
    seconds = []
    for product in [lambda: rows @ weight.flatten(1), lambda: torch.conv2d(maps, weight)] * 3:
        start = time.perf_counter()
        product()[0, 0, 0, 0].item()
        seconds.append(time.perf_counter() - start)
    return maps.numel() * len(weight) / min(seconds)


@cache
def this_process():
    return {}


def set_up(side, setup):
    keep_freed_memory()
    torch.set_num_threads(setup.threads)
    this_process()["side"] = resolve_name(side)(setup)


def take_turn(verb, job):
    """Seconds, logits, and the process's peak memory in GB."""
    side, start = this_process()["side"], time.perf_counter()
    answers = torch.stack(getattr(side, verb)(job)).float().numpy(force=True)
    seconds = time.perf_counter() - start + getattr(side, "once", 0) / EPOCHS
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return seconds, answers, int(status["VmHWM"].split()[0]) * 1024 / 1e9


def print_row(name, data, scratch, peak, arguments):
    work, generator = WORK[name], random.Random(arguments.seed)
    rows = np.random.default_rng(0).choice(len(data.labels), arguments.images or work.images, replace=False)
    setup = Setup.of(work, data, rows, scratch / name, scratch / CHECKPOINT, arguments)
    sides = [(work.ours, setup), (work.theirs, setup), (work.theirs, setup._replace(channels_last=False))]
    turns, rates = [[] for _ in sides], []
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        pools = [stack.enter_context(ProcessPoolExecutor(1, context, set_up, each)) for each in sides]
        for _ in range(arguments.rounds):
            job, images, madds = jobs_of(setup, generator)
            for pool, each in zip(pools, turns, strict=True):
                each.append(pool.submit(take_turn, work.verb, job).result())
            rates.append(madds / turns[0][-1][0])
    # Adam magnifies rounding errors, so training is compared before its first update only.
    compared = slice(None if work.verb == "score" else 1)
    ours, theirs = (np.stack([turn[1] for turn in each[compared]]) for each in turns[:2])
    rounded = arguments.device != "cpu" or (arguments.bfloat16 and work.verb == "score")
    difference = np.abs(ours - theirs).max() if rounded else require_agreement(ours, theirs, TOLERANCE)
    medians = [statistics.median(turn[0] for turn in each) for each in turns]
    cells = [
        f"{images / median:.0f}/s, {each[-1][2]:.2f} GB" for median, each in zip(medians, turns, strict=True)
    ]
    cells.append(f"{min(medians[1:]) / medians[0]:.1f}×")
    print(
        f"| {name} |",
        " | ".join(cells),
        f"| {statistics.median(rates) / peak:.0%} | {difference:.0e} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="a folder of class folders")
    parser.add_argument("--work", nargs="+", choices=["loader", *WORK], default=["loader", *WORK])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", type=int, help="an even number, in place of each work's own")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0, help="of the subnets")
    parser.add_argument("--bfloat16", action="store_true", help="for Netwright's scoring; reports the error")
    arguments = parser.parse_args()
    # Imported here, to keep it out of our side's memory.
    from benchmarks.speed.ofa_side import check_loader, perturbed_supernet, write_checkpoint

    torch.set_num_threads(arguments.threads)
    data, peak = open_labelled(arguments.data), matrix_peak(arguments.device)
    print(f"Matrix peak: {2 * peak / 1e9:.0f} GFLOP/s.")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if "loader" in arguments.work:
            difference = check_loader(scratch / CHECKPOINT, data.prepared(range(8), 68, 0.875))
            print(f"Checkpoints of both widths and key spellings: logits agree within {difference:.0e}.")
        write_checkpoint(perturbed_supernet(1.0), scratch / CHECKPOINT)
        header = (
            "Work",
            "Netwright",
            "Peer, channels_last",
            "Peer, contiguous",
            "Ratio",
            "Of the peak",
            "Logits differ by",
        )
        print("\n|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
        for name in WORK:
            if name in arguments.work:
                print_row(name, data, scratch, peak, arguments)


if __name__ == "__main__":
    main()
