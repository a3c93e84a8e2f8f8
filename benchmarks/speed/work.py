"""The kinds of work that peers.py times, and Netwright's side of each.

Scoring is extraction, batch-norm re-estimation on half the images and validation on the other half. With
several threads `ofa` gives all of them to one subnet at a time, and Netwright scores that many side by side,
as a search does. A training step is the sandwich rule with AdamW. Neither includes decoding.

An epoch fine-tunes a stock network on image files, with random crops and mirroring, in batches of 32.
Netwright decodes them once for a run, and each of its epochs is charged its share of that.
"""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from netwright.architectures.ofa import DEPTHS, EXPANSIONS, KERNELS, from_ofa
from netwright.architectures.parents import PARENTS
from netwright.data.dataset import open_dataset
from netwright.henas.sandwich import RANDOM_SUBNETS
from netwright.henas.score import InheritedScore
from netwright.networks.mobile import channels_last
from netwright.networks.ofa import load_ofa
from netwright.networks.supernet import Subnets
from netwright.networks.weights import load_pretrained
from netwright.training.batches import Augmentation, Images, to_unit
from netwright.training.fit import fit, mixed_precision
from netwright.training.hardware import torch_threads
from netwright.training.recipe import Recipe

CHECKPOINT = "supernet"
EPOCHS = 10  # of a default run, over which decoding is spread
RATE, CHECKED_IMAGES = 1e-4, 4


class Work(NamedTuple):
    verb: str
    resolution: int
    images: int
    ours: str = "benchmarks.speed.work:OurSupernet"
    theirs: str = "benchmarks.speed.ofa_side:TheirSupernet"
    network: str = ""


WORK = {
    "score-224": Work("score", 224, 256),
    "score-64": Work("score", 64, 400),
    "train-64": Work("train", 64, 64),
    "epoch-small": Work(
        "epoch",
        160,
        640,
        "benchmarks.speed.work:OurEpoch",
        "benchmarks.speed.timm_side:TheirEpoch",
        "mobilenetv3-small",
    ),
    "epoch-large": Work(
        "epoch",
        128,
        320,
        "benchmarks.speed.work:OurEpoch",
        "benchmarks.speed.timm_side:TheirEpoch",
        "mobilenetv3-large",
    ),
}


class Setup(NamedTuple):
    work: Work
    pixels: np.ndarray
    labels: np.ndarray
    folder: Path  # of the same images as files
    checkpoint: Path  # of a supernet, written by `ofa`
    threads: int
    device: torch.device
    bfloat16: bool
    channels_last: bool = True  # for the peer; Netwright always uses it

    @property
    def memory_format(self):
        return torch.channels_last if self.channels_last else torch.contiguous_format

    @classmethod
    def of(cls, work, data, rows, folder, checkpoint, arguments):
        for row in rows:
            (place := folder / data.classes[data.labels[row]]).mkdir(parents=True, exist_ok=True)
            shutil.copy(data.names[row], place)
        pixels, device = data.prepared(rows, work.resolution, 0.875), torch.device(arguments.device)
        return cls(
            work, pixels, data.labels[rows], folder, checkpoint, arguments.threads, device, arguments.bfloat16
        )


def random_subnet(generator):
    sizes = {"d": (DEPTHS, 5), "ks": (KERNELS, 20), "e": (EXPANSIONS, 20)}
    return {name: generator.choices(choices, k=count) for name, (choices, count) in sizes.items()}


def uniform_subnet(choice):
    return {"d": [choice(DEPTHS)] * 5, "ks": [choice(KERNELS)] * 20, "e": [choice(EXPANSIONS)] * 20}


def architecture(subnet, resolution, width=1.0):
    return from_ofa(resolution, subnet["d"], subnet["ks"], subnet["e"], width=width)


def jobs_of(setup, generator):
    """What one turn is given, and the images and multiply-adds that it then gets through."""
    work, count = setup.work, len(setup.labels)
    if work.verb == "epoch":
        return (
            None,
            count,
            3 * count * replace(PARENTS[work.network].architecture, resolution=work.resolution).cost().madds,
        )
    subnets = [
        random_subnet(generator) for _ in range(setup.threads if work.verb == "score" else RANDOM_SUBNETS)
    ]
    if work.verb == "train":
        subnets = [uniform_subnet(max), uniform_subnet(min), *subnets]
    madds = count * sum(architecture(each, work.resolution).cost().madds for each in subnets)
    return (subnets, count * setup.threads, madds) if work.verb == "score" else (subnets, count, 3 * madds)


def as_floats(pixels):
    return torch.from_numpy(pixels).permute(0, 3, 1, 2).contiguous() / 255


def require_agreement(ours, theirs, tolerance):
    difference = float(np.abs(ours - theirs).max())
    if not difference <= tolerance < theirs.std(-2).mean() / 10:
        raise SystemExit(
            f"Logits differ by {difference:.2g}, and vary over images by {theirs.std(-2).mean():.2g}."
        )
    return difference


def train_step(answers, optimizer, labels):
    optimizer.zero_grad()
    targets, kept = labels, []
    for logits in answers:
        functional.cross_entropy(logits, targets).backward()
        kept.append(logits.detach())
        targets = kept[0].softmax(1)
    optimizer.step()
    return kept


class OurSupernet:
    def __init__(self, setup):
        self.setup, self.supernet = setup, load_ofa(str(setup.checkpoint))
        channels_last(self.supernet.train(), setup.device)
        self.optimizer = torch.optim.AdamW(self.supernet.parameters(), fused=True)
        self._scorer(4).answers(architecture(uniform_subnet(min), 32))  # torch's lazy imports
        self.scorer = self._scorer(len(setup.labels))

    def _scorer(self, count):
        setup = self.setup
        halves = (
            Images(setup.pixels, setup.labels, rows, setup.device, 1.0)
            for rows in np.split(np.arange(count), 2)
        )
        dtype = torch.bfloat16 if setup.bfloat16 else torch.float32
        return InheritedScore(Subnets(), self.supernet, *halves, None, dtype, setup.device)

    def _shapes(self, subnets):
        return [architecture(each, self.setup.work.resolution) for each in subnets]

    def score(self, subnets):
        with torch_threads(1), ThreadPoolExecutor(self.setup.threads) as pool:
            return list(pool.map(self.scorer.answers, self._shapes(subnets)))

    def train(self, subnets):
        pixels, labels = (
            torch.from_numpy(each).to(self.setup.device) for each in (self.setup.pixels, self.setup.labels)
        )
        with mixed_precision(self.setup.device):
            answers = self.supernet.in_turn(to_unit(pixels.permute(0, 3, 1, 2)), self._shapes(subnets))
            return train_step(answers, self.optimizer, labels)


class OurEpoch:
    def __init__(self, setup):
        os.environ["NETWRIGHT_CACHE"] = f"{setup.folder}-cache"
        self.resolution, self.model = setup.work.resolution, load_pretrained(setup.work.network)[1]
        with torch.no_grad():
            self.logits = self.model(as_floats(setup.pixels[:CHECKED_IMAGES]))
        start = time.perf_counter()
        data = open_dataset(setup.folder, max_side=self.resolution + 32, centred=True)
        self.once = time.perf_counter() - start
        self.images = Images(data.pixels, data.labels, np.arange(len(data.labels)), setup.device, 0.9)

    def epoch(self, _):
        recipe = Recipe(1, RATE, augmentation=Augmentation(mirror=True))
        fit(self.model, self.images, recipe, resolution=self.resolution, seed=0, label="Training")
        return [self.logits]
