"""Netwright against the `ofa` package: scoring a subnet, and a step of supernet training.

    PYTHONPATH=src python benchmarks/against_ofa.py flowers/ [--threads 2] [--work score-224]

It needs an environment with `ofa`, torchvision and gdown. Each side has a process of its own, so that
allocator settings and peak memory are separate. They take turns on the same new random subnets, the same
images and one checkpoint, which `ofa` writes. Decoding is left out on both sides.

Scoring is extraction, batch-norm re-estimation on half the images and validation on the other half; `ofa`
does it with the calls of its tutorial's `evaluate_ofa_subnet`. With several threads `ofa` gives all of
them to one subnet at a time, and Netwright scores that many side by side, as a search does.
A training step is the sandwich rule with AdamW on both sides.
"""

import argparse
import multiprocessing
import random
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import torch
from ofa.imagenet_classification.elastic_nn.networks import OFAMobileNetV3
from ofa.imagenet_classification.elastic_nn.utils import set_running_statistics
from torch.nn import functional

from netwright.data.dataset import open_labelled
from netwright.evaluators.inherit import BATCH, InheritedScore
from netwright.networks.mobile import Standardise, channels_last
from netwright.networks.ofa import WIDTHS, load_ofa
from netwright.networks.supernet import Subnets
from netwright.spaces.paper import DEPTHS, EXPANSIONS, KERNELS, from_ofa
from netwright.training.batches import Images, to_unit
from netwright.training.hardware import keep_freed_memory, torch_threads
from netwright.training.sandwich import RANDOM_SUBNETS

CPU = torch.device("cpu")
# Resolution, images and rounds of each kind of work.
WORK = {"score-224": (224, 128, 3), "score-64": (64, 400, 3), "train-64": (64, 64, 3)}
TOLERANCE = 1e-4  # of logits
BATCH_TOLERANCE = 1e-3  # batch statistics of untrained weights magnify both sides' rounding errors


def random_subnet(generator):
    sizes = {"d": (DEPTHS, 5), "ks": (KERNELS, 20), "e": (EXPANSIONS, 20)}
    return {name: generator.choices(choices, k=count) for name, (choices, count) in sizes.items()}


def uniform_subnet(choice):
    return {"d": [choice(DEPTHS)] * 5, "ks": [choice(KERNELS)] * 20, "e": [choice(EXPANSIONS)] * 20}


def architecture(subnet, resolution, width=1.0):
    return from_ofa(resolution, subnet["d"], subnet["ks"], subnet["e"], width=width)


def as_floats(pixels):
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255


def their_supernet(width=1.0):
    return OFAMobileNetV3(
        dropout_rate=0,
        width_mult=width,
        ks_list=[*KERNELS],
        expand_ratio_list=[*EXPANSIONS],
        depth_list=[*DEPTHS],
    )


def perturbed_supernet(width):
    """Fresh kernel matrices and batch norms are identities, which would hide a wrong reading of them."""
    torch.manual_seed(0)
    supernet = their_supernet(width)
    for name, tensor in supernet.state_dict().items():
        if name.endswith(("_matrix", "bias", "bn.weight")):
            tensor.add_(0.1 * torch.randn_like(tensor))
    return supernet.eval()


def write_checkpoint(supernet, path, spelling="conv"):
    state = {}
    for name, tensor in supernet.state_dict().items():
        parts = name.split(".")
        state[".".join([*parts[:2], spelling, *parts[3:]]) if parts[0] == "blocks" else name] = tensor
    torch.save({"state_dict": state}, path)


def require_agreement(ours, theirs, tolerance):
    difference = float(np.abs(ours - theirs).max())
    if not difference <= tolerance < theirs.std(-2).mean() / 10:
        raise SystemExit(
            f"Logits differ by {difference:.2g}, and vary over images by {theirs.std(-2).mean():.2g}."
        )
    return difference


@torch.no_grad()
def check_loader(path, pixels):
    """The largest difference in logits, over both widths and key spellings, each with a random subnet."""
    differences, generator, images = [], random.Random(0), as_floats(pixels)
    standardised = Standardise(3)(images)
    for width in WIDTHS.values():
        theirs = perturbed_supernet(width)
        for spelling in "conv", "mobile_inverted_conv":
            theirs.set_active_subnet(**(subnet := random_subnet(generator)))
            set_running_statistics(theirs, [(standardised, None)])  # or the signal would die on the way
            write_checkpoint(theirs, path, spelling)
            logits = load_ofa(str(path)).extract(architecture(subnet, images.shape[-1], width))(images)
            differences.append(require_agreement(logits.numpy(), theirs(standardised).numpy(), TOLERANCE))
    return max(differences)


def train_step(forward, optimizer, labels, subnets):
    optimizer.zero_grad()
    targets, answers = labels, []
    for subnet in subnets:
        logits = forward(subnet)
        functional.cross_entropy(logits, targets).backward()
        answers.append(logits.detach())
        targets = answers[0].softmax(1)
    optimizer.step()
    return answers


class Theirs:
    def __init__(self, checkpoint, pixels, labels, arguments):
        self.supernet = their_supernet()
        self.supernet.load_state_dict(torch.load(checkpoint)["state_dict"])
        self.images, self.labels = Standardise(3)(as_floats(pixels)), torch.from_numpy(labels)
        self.optimizer = torch.optim.AdamW(self.supernet.parameters(), fused=True)

    def score(self, subnets):
        return [self._score(each) for each in subnets]

    def _score(self, subnet):
        calibration, validation = (half.split(BATCH) for half in self.images.chunk(2))
        self.supernet.set_active_subnet(**subnet)
        model = self.supernet.get_active_subnet()
        set_running_statistics(model, [(batch, None) for batch in calibration])
        model.eval()
        with torch.no_grad():
            return torch.cat([model(batch) for batch in validation])

    def train(self, subnets):
        def forward(subnet):
            self.supernet.set_active_subnet(**subnet)
            return self.supernet(self.images)

        return train_step(forward, self.optimizer, self.labels, subnets)


class Ours:
    def __init__(self, checkpoint, pixels, labels, arguments):
        self.supernet, self.resolution, self.threads = (
            load_ofa(str(checkpoint)),
            pixels.shape[1],
            arguments.threads,
        )
        channels_last(self.supernet.train())
        halves = (Images(pixels, labels, rows, CPU, 1.0) for rows in np.split(np.arange(len(labels)), 2))
        dtype = torch.bfloat16 if arguments.bfloat16 else torch.float32
        self.scorer = InheritedScore(Subnets(), self.supernet, *halves, None, dtype, CPU)
        self.pixels, self.labels = torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(labels)
        self.optimizer = torch.optim.AdamW(self.supernet.parameters(), fused=True)

    def score(self, subnets):
        with torch_threads(1), ThreadPoolExecutor(self.threads) as pool:
            return list(
                pool.map(self.scorer.answers, (architecture(each, self.resolution) for each in subnets))
            )

    def train(self, subnets):
        images = to_unit(self.pixels)

        def forward(subnet):
            return self.supernet(images, architecture(subnet, self.resolution))

        return train_step(forward, self.optimizer, self.labels, subnets)


SIDES = {"Netwright": (Ours, True), "ofa": (Theirs, False), "ofa, malloc tuned": (Theirs, True)}


@cache
def this_process():
    return {}


def set_up(name, checkpoint, pixels, labels, arguments):
    side, tuned = SIDES[name]
    if tuned:
        keep_freed_memory()
    torch.set_num_threads(arguments.threads)
    side(checkpoint, pixels[:4], labels[:4], arguments).score([uniform_subnet(min)])  # torch's lazy imports
    this_process()["side"] = side(checkpoint, pixels, labels, arguments)


def take_turn(verb, subnets):
    """Seconds, logits, and the process's peak memory in GB."""
    # One thread's processor time is not disturbed by other programs.
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    start = clock()
    answers = getattr(this_process()["side"], verb)(subnets)
    seconds = clock() - start
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return seconds, torch.stack(answers).numpy(), int(status["VmHWM"].split()[0]) * 1024 / 1e9


def compare(work, checkpoint, data, arguments):
    resolution, count, rounds = WORK[work]
    verb, generator = work.partition("-")[0], random.Random(arguments.seed)
    rows = np.random.default_rng(0).choice(len(data.labels), arguments.images or count, replace=False)
    shared = checkpoint, data.prepared(rows, resolution, 0.875), data.labels[rows], arguments
    turns = {name: [] for name in SIDES}
    with ExitStack() as stack:
        context = multiprocessing.get_context("spawn")
        pools = {
            name: stack.enter_context(ProcessPoolExecutor(1, context, set_up, (name, *shared)))
            for name in SIDES
        }
        for _ in range(arguments.rounds or rounds):
            subnets = [
                random_subnet(generator)
                for _ in range(arguments.threads if verb == "score" else RANDOM_SUBNETS)
            ]
            if verb == "train":
                subnets = [uniform_subnet(max), uniform_subnet(min), *subnets]
            for name, pool in pools.items():
                turns[name].append(pool.submit(take_turn, verb, subnets).result())
    # Adam magnifies rounding errors, so training is compared before its first update only.
    compared = slice(None if verb == "score" else 1)
    ours, theirs = (np.stack([turn[1] for turn in turns[name][compared]]) for name in ("Netwright", "ofa"))
    rounded = arguments.bfloat16 and verb == "score"  # which untrained weights say nothing about
    difference = np.abs(ours - theirs).max() if rounded else require_agreement(ours, theirs, BATCH_TOLERANCE)
    medians = {name: statistics.median(turn[0] for turn in each) for name, each in turns.items()}
    images = len(rows) * (arguments.threads if verb == "score" else 1)
    cells = [f"{images / medians[name]:.0f} images/s, {turns[name][-1][2]:.2f} GB" for name in SIDES]
    ratios = [f"{medians[name] / medians['Netwright']:.1f}×" for name in list(SIDES)[1:]]
    print(
        "|",
        " | ".join([f"{work}, {len(rows)} images", *cells, *ratios, f"{difference:.0e}"]),
        "|",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="any labelled images")
    parser.add_argument("--work", nargs="+", choices=["loader", *WORK], default=["loader", *WORK])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--images", type=int, help="an even number, in place of each work's own")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the subnets")
    parser.add_argument("--bfloat16", action="store_true", help="for Netwright's scoring; reports the error")
    arguments = parser.parse_args()
    data = open_labelled(arguments.data)
    with tempfile.TemporaryDirectory() as scratch:
        if "loader" in arguments.work:
            difference = check_loader(Path(scratch) / "supernet", data.prepared(range(8), 68, 0.875))
            print(f"Checkpoints of both widths and key spellings: logits agree within {difference:.0e}.\n")
        write_checkpoint(perturbed_supernet(1.0), Path(scratch) / "supernet")
        print("| Work |", " | ".join(SIDES), "| Against ofa | Against tuned | Logits differ by |")
        print("|---" * 7 + "|")
        for work in WORK:
            if work in arguments.work:
                compare(work, Path(scratch) / "supernet", data, arguments)


if __name__ == "__main__":
    main()
