"""Whether the carved score predicts the trained result, among random networks of equal cost.

    python -m benchmarks.carving.ranking flowers.zip runs/ranking --budget 20 --networks 20 --epochs 4

Each network is scored as in a search, on validation images, and then trained as a winner is. The result is
its log loss on the test images, at the best temperature. `--reuse` takes the parent of a run with the same
data and seed. `--images` trains on a sample, for datasets on which twenty trainings would take too long.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from scipy.stats import kendalltau
from torch.nn import functional

import netwright as nw
from benchmarks.jobs import open_job
from netwright.architectures.documents import digest
from netwright.carving.method import carved_space, scorer
from netwright.carving.parent import adapt_parent
from netwright.runs.settings import Settings
from netwright.training.batches import Images
from netwright.training.fit import accuracy, fit, predict

LEAST_SHARE = 0.95


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    parser.add_argument("--budget", type=int, default=20, help="millions of multiply-adds")
    parser.add_argument("--networks", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--reuse", type=Path)
    parser.add_argument("--images", type=int, help="training images, in place of all")
    parser.add_argument("--test-images", type=int, help="in place of all")
    arguments = parser.parse_args()
    settings = Settings(
        limits={"madds": arguments.budget * 10**6}, seed=arguments.seed, reuse=arguments.reuse
    )
    job = open_job(arguments.out, arguments.data, settings)
    if arguments.images:
        rows = np.sort(job.train.sample(arguments.images, arguments.seed).rows)
        job = replace(job, dataset=replace(job.dataset, train=rows))
    shapes, parent, data = carved_space(job), adapt_parent(job, job.plan.details["parent"]), job.dataset
    score = scorer(job, shapes, parent, torch.float32)(job.device)
    test = Images(data.pixels, data.labels, data.test, job.device, job.plan.crop_fraction or 1)
    if arguments.test_images:
        test = test.sample(arguments.test_images, arguments.seed)

    def trained(shape) -> dict[str, float]:
        model, recipe, objective = parent.start(shape)
        fit(
            model,
            job.train,
            replace(recipe, epochs=arguments.epochs),
            resolution=shape.resolution,
            seed=job.seed("final"),
            label="Training",
            objective=objective,
        )
        logits = predict(model, test, shape.resolution)
        loss = minimize_scalar(
            lambda sharpness: float(functional.cross_entropy(logits * sharpness, test.labels)),
            bounds=(0.1, 10),
        )
        return {"Trained log loss": loss.fun, "Trained accuracy": accuracy(logits, test)}

    protocol = f"{arguments.epochs}/{len(job.train)}/{len(test)}"

    def measure(candidate) -> dict[str, float]:
        shape = shapes.decode(candidate)
        return {
            "Carved score": score(candidate)[0],
            "MAdds": shape.cost().madds,
            "Parameters": shape.cost().params,
            **job.run.once(f"trained/{protocol}/{digest(shape)}", partial(trained, shape)),
        }

    space = nw.Space(
        shapes.genes, unused=shapes.unused, cost=lambda each: job.limits.share_used(shapes.decode(each))
    )
    study = nw.Study(space, "random", seed=arguments.seed, min_cost=LEAST_SHARE, max_cost=1)
    rows = [measure(each) for each in study.ask(arguments.networks)]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    loss, right = columns["Trained log loss"], columns["Trained accuracy"]
    print("| | Range | τ with lower log loss | τ with accuracy | Accuracy of the highest |")
    for name, values in columns.items():
        taus = " | ".join(f"{kendalltau(values, each).statistic:.2f}" for each in (-loss, right))
        print(
            f"| {name} | {values.min():.4g} to {values.max():.4g} | {taus} | {right[values.argmax()]:.1%} |"
        )
    print(f"Mean accuracy: {right.mean():.1%}")


if __name__ == "__main__":
    main()
