"""What a carved candidate costs, and whether the short cuts keep the ranking, on a finished run's parent.

    python -m benchmarks.carving.shortcuts runs/flowers flowers.zip [--bfloat16] [--candidates 64]
    python -m benchmarks.carving.shortcuts runs/digits digits --memory 1000

It scores the run's candidates again in their order: in the plain fp32 form, as a search does, and as if they
were inherited (batch norm re-estimated on 300 images, then the same validation). A CPU without bf16 emulates
it, slowly. With --memory it scores that many random candidates instead, and prints the resident set.
"""

import argparse
import math
import time
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import torch
from scipy.stats import kendalltau

from benchmarks.jobs import open_job
from netwright import Space
from netwright.carving import prefixes
from netwright.carving.method import carved_space, scorer, scoring_images
from netwright.carving.parent import adapt_parent
from netwright.carving.score import logits
from netwright.henas.score import calibrated
from netwright.henas.supernet import CALIBRATION_IMAGES
from netwright.networks.build import build
from netwright.networks.mobile import channels_last, fold_in_place
from netwright.runs import state
from netwright.runs.folder import Run
from netwright.runs.settings import Settings
from netwright.studies.store import read_trials
from netwright.training.hardware import bfloat16_agrees


def timed(work, items):
    """The results, and the seconds for each."""
    started = time.perf_counter()
    return [work(each) for each in items], (time.perf_counter() - started) / len(items)


def compare(job, parent, trials, dtype):
    space, known = carved_space(job), []
    plain, fast = (scorer(job, space, parent, each)(job.device) for each in (torch.float32, dtype))

    def as_searched(trial):
        score, info = fast(trial, max(known[: trial.batch], default=-math.inf))
        known.append(score)
        return "partial" in info

    def as_inherited(model):
        calibration = job.train.sample(CALIBRATION_IMAGES, 0)
        return logits(fold_in_place(calibrated(model, calibration)), scoring_images(job))

    with mock.patch.object(prefixes, "SHARED_STRIDES", ()):
        exact, slow = timed(lambda trial: plain(trial)[0], trials)
    stopped, quick = timed(as_searched, trials)
    models = [build(space.decode(each)).eval() for each in trials[::4]]
    for model in models:
        channels_last(model, job.device)
    print(f"Seconds for each of {len(trials)}: plain {slow:.2f}, as searched {quick:.2f}", end=", ")
    print(f"inherited {timed(as_inherited, models)[1]:.2f}. Stopped early: {sum(stopped)}.")
    print(f"Kendall's τ against the plain form: {kendalltau(exact, known).statistic:.3f}.", end=" ")
    print("Same winner:", np.argmax(exact) == np.argmax(known))


def watch_memory(job, parent, count):
    space = carved_space(job)
    score, genes = scorer(job, space, parent, torch.float32)(job.device), Space(space.genes)
    for number, code in enumerate(genes.sample(count, np.random.default_rng(0)), 1):
        score(genes.decode(code))
        if number % (count // 10) == 0:
            print(f"{number} candidates: {psutil.Process().memory_info().rss / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data")
    parser.add_argument("--candidates", type=int, default=64)
    parser.add_argument("--bfloat16", action="store_true")
    parser.add_argument("--memory", type=int, metavar="CANDIDATES")
    arguments = parser.parse_args()
    run = Run.existing(arguments.run)
    job = open_job(run.folder, arguments.data, Settings(seed=run[state.SETTINGS]["seed"]))
    parent = adapt_parent(job, job.plan.details["parent"])
    if arguments.memory:
        return watch_memory(job, parent, arguments.memory)
    if arguments.bfloat16:
        print(
            "A run would use bf16 where there is hardware for it:",
            bfloat16_agrees(parent.model, scoring_images(job)),
        )
    trials = read_trials(run.database)[: arguments.candidates]
    compare(job, parent, trials, torch.bfloat16 if arguments.bfloat16 else torch.float32)


if __name__ == "__main__":
    main()
