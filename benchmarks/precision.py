"""Whether bf16 ranks carved candidates as fp32 does, on the trained parent of a finished run.

    python benchmarks/precision.py runs/flowers flowers.zip

It takes candidates from all through the run's search. A CPU without bf16 emulates it, slowly.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from scipy.stats import kendalltau

from netwright.data.dataset import open_dataset
from netwright.pipeline.carving import carved_space, scorer, scoring_images
from netwright.pipeline.job import Job
from netwright.pipeline.limits import Limits
from netwright.pipeline.parent import AdaptedParent
from netwright.pipeline.plan import Plan
from netwright.pipeline.run import Run
from netwright.pipeline.settings import Settings
from netwright.studies.store import read_trials
from netwright.training.hardware import bfloat16_agrees, choose_device, keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data")
    parser.add_argument("--candidates", type=int, default=16)
    arguments = parser.parse_args()
    keep_freed_memory()
    run = Run.existing(arguments.run)
    plan, seed = Plan(**run.get("plan")), run.get("settings")["seed"]
    dataset = open_dataset(arguments.data, seed=seed, max_side=plan.side)
    job = Job(run, Settings(seed=seed), plan, Limits(), dataset, choose_device("auto"))
    parent, trials = AdaptedParent(job, plan.details["parent"]), read_trials(run.database)
    candidates = trials[:: max(1, len(trials) // arguments.candidates)]
    print(
        "A run would use bf16 where there is hardware for it:",
        bfloat16_agrees(parent.model, scoring_images(job)),
    )
    scores = []
    for dtype in torch.float32, torch.bfloat16:
        score, started = scorer(job, carved_space(job), parent, dtype)(job.device), time.monotonic()
        scores.append([score(each)[0] for each in candidates])
        print(f"{dtype}: {(time.monotonic() - started) / len(candidates):.2f} s for each candidate")
    print(f"Kendall's τ over {len(candidates)} candidates: {kendalltau(*scores).statistic:.3f}")
    print(f"Largest difference {np.abs(np.subtract(*scores)).max():.4f}; deviation {np.std(scores[0]):.4f}")


if __name__ == "__main__":
    main()
