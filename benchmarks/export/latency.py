"""A latency profile's error on networks that it has not seen, each really exported from torch and timed.

Every network is timed in several passes and its lowest figure counts. "Repeat" is the median gap between
its two lowest, which is as well as this machine can be predicted. "Bias" is the median error of all
networks; on a shared machine it is mostly a change of speed between the profile and the timing.

    python -m benchmarks.export.latency [--profile FILE] [--threads 1] [--networks 30]
"""

import argparse
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from netwright.architectures.ofa import PaperSpace
from netwright.architectures.parents import LARGE, PARENTS, STOCK
from netwright.carving.space import CarvedSpace
from netwright.export.latency import LatencyProfile, measure_latency, measure_profile
from netwright.export.onnx import export_onnx
from netwright.networks.mobile import MobileNet

CLASSES = 5
PASSES = 4


def unseen(count):
    generator = np.random.default_rng(1)

    def draw(space):
        return space.decode({name: int(generator.choice(choices)) for name, choices in space.genes.items()})

    def carved(parent):
        return draw(CarvedSpace(parent.architecture, tuple(range(32, 228, 8))))

    others = [parent for parent in PARENTS.values() if parent is not LARGE]
    return {
        "Carved from MobileNetV3-Large": [carved(LARGE) for _ in range(count)],
        "Carved from the other parents": [
            carved(others[number % len(others)]) for number in range(count // 2)
        ],
        "Stock, 64 to 224 px": [
            replace(parent.architecture, resolution=size) for parent in STOCK for size in range(64, 225, 32)
        ],
        "The paper's space": [draw(PaperSpace(CLASSES)) for _ in range(count // 6)],
    }


def exported(architecture, path):
    size = architecture.resolution
    shape = {"size": size, "channels": 3, "classes": list(map(str, range(CLASSES))), "crop_fraction": 1}
    samples, model = torch.rand(2, 3, size, size), MobileNet(architecture)
    torch.optim.swa_utils.update_bn([samples], model)  # so that activations are of an ordinary size
    export_onnx(model, path, samples=samples, **shape)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--profile", type=Path, help="instead of measuring one")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--networks", type=int, default=30)
    options = parser.parse_args()
    torch.manual_seed(0)
    profile = LatencyProfile.load(options.profile) if options.profile else measure_profile(options.threads)
    named = [
        (name, replace(each, classes=CLASSES))
        for name, group in unseen(options.networks).items()
        for each in group
    ]
    names, architectures = zip(*named, strict=True)
    with tempfile.TemporaryDirectory() as folder:
        paths = [exported(each, Path(folder, f"{number}.onnx")) for number, each in enumerate(architectures)]
        passes = [[measure_latency(path, profile.threads, 0.1) for path in paths] for _ in range(PASSES)]
    measured, again = np.sort(passes, axis=0)[:2]
    errors = np.array([profile.predict(each) for each in architectures]) / measured - 1
    seconds = min(timeit.repeat(lambda: list(map(profile.predict, architectures)), number=1)) / len(names)
    drift = np.median(errors)
    print(f"{profile.describe()}, {profile.networks} networks profiled, {seconds * 1e6:.0f} µs a prediction")
    print(f"Bias {drift:+.1%}, repeat {np.median(again / measured - 1):.1%}\n")
    print("| Networks | Milliseconds | Median error, worst, within 10% | The same without the bias |")
    print("|---" * 4 + "|")
    for name in dict.fromkeys(names):
        rows = np.array(names) == name
        cells = [
            f"{np.median(sizes):.1%}, {sizes.max():.0%}, {np.sum(sizes <= 0.1)} of {len(sizes)}"
            for sizes in np.abs([errors[rows], (1 + errors[rows]) / (1 + drift) - 1])
        ]
        print(f"| {name} | {measured[rows].min():.2f} to {measured[rows].max():.1f} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
