"""Check CUDA's results against the CPU's, and time both, in about two minutes.

    python benchmarks/gpu.py DATA

It exits with an error if any result differs by more than its tolerance, relative to the result's size.
"""

import copy
import sys
import time
from functools import partial

import torch

from netwright.carving.ordering import ordered
from netwright.carving.score import CarvedScore, logits
from netwright.carving.space import CarvedSpace
from netwright.data.dataset import open_dataset
from netwright.networks.build import build
from netwright.networks.mobile import channels_last
from netwright.networks.weights import load_pretrained
from netwright.renas.derive import random_architecture
from netwright.renas.plan import plan_wiring
from netwright.training.adapt import with_new_classifier
from netwright.training.batches import Augmentation, Images, to_unit
from netwright.training.fit import fit
from netwright.training.hardware import choose_device, keep_freed_memory
from netwright.training.recipe import Recipe

CPU, RESOLUTION = torch.device("cpu"), 128


def moved(model, device):
    channels_last(model := copy.deepcopy(model), device)
    return model


def report(name, sides, tolerance):
    """One row of a table, and whether the two sides agree."""
    results, times = [], []
    for run in sides:
        run()  # the first call chooses kernels
        started = time.perf_counter()
        results.append(run().cpu())
        times.append(time.perf_counter() - started)
    difference = float((results[1] - results[0]).norm() / results[0].norm())
    verdict = "" if difference < tolerance else ", too large"
    print(f"| {name} | {times[0]:.3f} s | {times[1]:.3f} s | {difference:.1e}{verdict} |", flush=True)
    return not verdict


def main(source: str) -> bool:
    keep_freed_memory()
    gpu, data = choose_device("cuda"), open_dataset(source, max_side=160)
    train, validation = (
        Images(data.pixels, data.labels, rows, CPU, 0.9).sample(512, 0)
        for rows in (data.train, data.validation)
    )
    classes = len(data.classes)
    adapted = with_new_classifier(load_pretrained("mobilenetv3-small")[1], classes, RESOLUTION, train, 0)
    parent = ordered(adapted, to_unit(next(train.centred(RESOLUTION, 128))))
    space = CarvedSpace(parent.architecture, (RESOLUTION,))
    sizes = {"classes": classes, "channels": 3, "native_side": 32, "train_images": len(train)}
    plan = plan_wiring(**sizes, max_madds=10**7, max_params=None, gpu=False, options={})
    wired = build(random_architecture(plan, 0))

    def augment(device):
        images, wanted = train.to(device), Augmentation(mirror=True, cutout=0.3)
        return lambda: images.batch(torch.arange(256), 64, wanted, 0).images()

    def infer(device):
        return partial(logits, moved(parent, device), validation.to(device))

    def carve(dtype, device):
        score = CarvedScore(
            space.decode, parent, train, validation, dtype if device == gpu else torch.float32, device
        )
        return lambda: torch.tensor([score(space.uniform(RESOLUTION, share))[0] for share in (0.3, 0.5, 0.7)])

    def tune(model, recipe, device):
        images, settings = (
            train.to(device),
            {"resolution": model.architecture.resolution, "seed": 0, "label": "Training"},
        )
        return lambda: torch.tensor(
            [each.loss for each in fit(moved(model, device), images, recipe, **settings)]
        )

    # CUDA convolves in TF32 and trains in bf16, and only the CPU rounds crops to whole pixels.
    work = {
        "Augment 256 images": (augment, 0.05),
        "Logits of the validation images": (infer, 0.03),
        "Carve and score 3 candidates": (partial(carve, torch.float32), 0.01),
        "The same, in bf16 on the GPU": (partial(carve, torch.bfloat16), 0.03),
        "Losses of 2 epochs of fine-tuning": (partial(tune, adapted, Recipe(2, 2e-4)), 0.03),
        "Losses of 2 epochs of a wired network": (partial(tune, wired, Recipe(2, 0.01, "sgd")), 0.03),
    }
    print(f"| Work | CPU, {torch.get_num_threads()} threads | {torch.cuda.get_device_name()} | Difference |")
    passed = [report(name, map(prepare, (CPU, gpu)), limit) for name, (prepare, limit) in work.items()]
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
