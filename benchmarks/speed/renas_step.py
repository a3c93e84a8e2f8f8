"""Time and peak memory of one search step (weights, then α), against the literal loop over Eq. 1 and 2.

Both forms run the product's own step on the same parent, images and sampled operations, each in a new
process. Memory is the growth of the resident set over the steps, or torch's allocations on a GPU.

    python -m benchmarks.speed.renas_step [--device cuda] [--threads 2]
"""

import argparse
import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch

from benchmarks.speed.renas_literal import literal_forward
from netwright.networks.mobile import channels_last
from netwright.renas.parent import ParentNet
from netwright.renas.plan import plan_wiring
from netwright.renas.search import Alternation
from netwright.training.batches import Images
from netwright.training.fit import mixed_precision
from netwright.training.recipe import Recipe

# glibc's defaults return freed maps to the system at once, and the page faults slow the literal loop most.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "4000000000"}


class LiteralNet(ParentNet):
    forward = literal_forward


def peak_megabytes(device):
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure(form, nodes, arguments):
    """Seconds for a step, and megabytes."""
    torch.set_num_threads(arguments.threads)
    device, size = torch.device(arguments.device), arguments.batch_size
    plan = plan_wiring(
        classes=10,
        channels=3,
        native_side=32,
        train_images=size,
        max_madds=None,
        max_params=None,
        gpu=device.type == "cuda",
        options={"preset": "paper", "nodes": nodes, "width": arguments.width},
    )
    pixels = np.random.default_rng(0).integers(256, size=(size, 32, 32, 3), dtype=np.uint8)
    images = Images(pixels, np.arange(size) % 10, np.arange(size), device, 1.0)
    torch.manual_seed(0)
    parent, recipe = form(plan.typical()), Recipe(1, batch_size=size)
    channels_last(parent, device)
    objective = Alternation(parent, plan, device)
    optimizer = torch.optim.SGD([each for each, _ in objective.parameters(parent)], 0.01, momentum=0.9)
    # One CPU thread's processor time is not disturbed by other programs.
    clock = time.process_time if device.type == "cpu" and arguments.threads == 1 else time.perf_counter

    def step(number, size):
        torch.manual_seed(number)
        start = clock()
        optimizer.zero_grad()
        with mixed_precision(device):
            (loss,) = objective.losses(
                parent, images.batch(torch.arange(size), 32, recipe.augmentation, number)
            )
        loss.backward()
        optimizer.step()
        objective.train_alpha(images, Recipe(1, batch_size=size))
        parent.alpha.sum().item()  # waits for the device
        return clock() - start

    step(0, 2)  # brings in the libraries' code, which is no part of a step's memory
    before = peak_megabytes(device)
    seconds = [step(number, size) for number in range(arguments.warmup + arguments.steps)]
    return float(np.mean(seconds[arguments.warmup :])), peak_megabytes(device) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 16])
    parser.add_argument("--width", type=int, default=32, help="channels of the first of three DAGs")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--warmup", type=int, default=1, help="untimed steps; a GPU needs about 20")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--default-malloc", action="store_true", help="leave glibc's allocator untuned")
    arguments = parser.parse_args()
    if not arguments.default_malloc:
        os.environ.update(TUNED_MALLOC)
    print("| Nodes | Literal loop | Netwright | Speed | Memory |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for nodes in arguments.nodes:
            slow, fast = (
                pool.submit(measure, form, nodes, arguments).result() for form in (LiteralNet, ParentNet)
            )
            cells = " | ".join(f"{seconds:.3g} s, {megabytes:.0f} MB" for seconds, megabytes in (slow, fast))
            print(f"| {nodes} | {cells} | {slow[0] / fast[0]:.1f}× | {fast[1] / slow[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
