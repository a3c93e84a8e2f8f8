"""How good a trained supernet is: its random subnets with inherited weights, and after fine-tuning.

    python -m benchmarks.papers.supernet flowers/ --out runs/paper

It first makes, or resumes, a `henas-paper` run: by default at 200M, inherit-only, with 20 + 5 × 8
evaluations. That is a long job. The subnets are the run's first evaluations, which are uniformly
random within the budget, and all accuracies but the test accuracies are on validation images.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from scipy import stats

import netwright as nw
from benchmarks.jobs import open_job
from netwright.henas.score import FineTuning, InheritedScore
from netwright.henas.supernet import adapt_supernet
from netwright.runs.folder import Run
from netwright.runs.recipes import augmentation
from netwright.runs.settings import Settings
from netwright.studies.store import read_trials


def fine_tuned_scores(arguments, trials):
    """Each is kept in the run, so that the benchmark resumes too."""
    job = open_job(arguments.out, arguments.data, Settings(seed=arguments.seed))
    run, plan, device = job.run, job.plan, job.device
    supernet = adapt_supernet(job, plan.details["supernet_epochs"])
    train = job.train.sample(arguments.finetune_images or len(job.train), job.seed("tuning"))
    tuning = FineTuning(
        train, arguments.finetune_epochs, augmentation(job, supernet.views), job.seed("tuning")
    )
    images = supernet.calibration, job.validation.sample(plan.details["scoring_images"], job.seed("scoring"))
    score = InheritedScore(supernet.subnets, supernet.model, *images, tuning, torch.float32, device)
    return [
        run.once(f"tuned/{tuning.epochs}/{len(train)}/{each.number}", lambda each=each: score(each)[0])
        for each in trials
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True, help="the run's folder")
    parser.add_argument("--max-madds", default="200M")
    parser.add_argument("--evaluations", type=int, default=60)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--options", type=json.loads, default={"initial": 20}, help="the method's, as JSON")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tuned", type=int, default=10, help="subnets to fine-tune; 0 for none")
    parser.add_argument("--finetune-epochs", type=int, default=5)
    parser.add_argument("--finetune-images", type=int, help="training images for that; all by default")
    arguments, start = parser.parse_args(), time.perf_counter()
    shared = {
        name: getattr(arguments, name)
        for name in ("out", "max_madds", "evaluations", "epochs", "options", "seed")
    }
    result = nw.search(arguments.data, method="henas-paper", **shared)
    print(f"The run, or what was left of it, took {(time.perf_counter() - start) / 60:.1f} minutes.")

    drawn = [
        each
        for each in read_trials(Run(arguments.out).database)
        if each.batch == 0 and each.score is not None
    ]
    inherited = np.array([each.score for each in drawn])
    print(f"{len(drawn)} random subnets, inherited: mean {inherited.mean():.1%}", end=" ")
    print(f"({inherited.min():.1%} to {inherited.max():.1%}).", flush=True)
    if arguments.tuned:
        pair = inherited[: arguments.tuned], fine_tuned_scores(arguments, drawn[: arguments.tuned])
        print(f"{len(pair[0])} of them, fine-tuned: mean {np.mean(pair[1]):.1%}.")
        for name, correlate in ("Kendall's τ", stats.kendalltau), ("Pearson's r", stats.pearsonr):
            statistic, chance = correlate(*pair)
            print(f"{name} of inherited and fine-tuned accuracy: {statistic:.2f} (p = {chance:.2f}).")
    for role in "searched", "stock":
        if network := result[role]:
            print(f"Test accuracy, {role}: {network['test_accuracy']:.1%} at {network['madds'] / 1e6:.1f}M.")


if __name__ == "__main__":
    main()
