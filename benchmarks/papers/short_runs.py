"""The commands of docs/papers.md on a schedule that a CPU finishes in minutes.

    python -m benchmarks.papers.short_runs henas-cifar10 cifar10 runs/papers
    python -m benchmarks.papers.short_runs henas-cifar100 cifar100-subset.npz runs/papers
    python -m benchmarks.papers.short_runs henas-imagenet flowers/ runs/papers
    python -m benchmarks.papers.short_runs renas-cifar10 cifar10 runs/papers

Some of the images are first copied into ImageNet's layout. Runs resume.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

from netwright.data.dataset import open_dataset

SUPERNET = (
    "--method henas-paper --weights mobilenetv3-large --set resolutions=80,96 --evaluations 4 --epochs 1"
)
# Training and test images to take, or None for the data as it is, and the options.
RUNS = {
    "henas-cifar10": (1000, f"{SUPERNET} --max-madds 328M --set evaluation=finetune --set finetune_epochs=1"),
    "henas-cifar100": (None, "--max-madds 30M --evaluations 12 --epochs 3"),
    "henas-imagenet": (500, f"{SUPERNET} --max-madds 580M"),
    "renas-cifar10": (500, "--method renas --set preset=paper --set search_epochs=1 --epochs 2"),
}


def lay_out(source: str, count: int, folder: Path) -> None:
    """Class folders named like WordNet's, and the flat val/, renamed test/, with its labels in a table."""
    data, generator, table = open_dataset(source), np.random.default_rng(0), ["ImageId,PredictionString"]
    for split, rows in ("train", data.train), ("test", data.test):
        for row in generator.permutation(rows)[:count]:
            synset = f"n{data.labels[row]:08}"
            if split == "train":
                path = folder / split / synset / f"{synset}_{row}.JPEG"
            else:
                path = folder / split / f"ILSVRC2012_val_{row:08}.JPEG"
                table.append(f"{path.stem},{synset} 0 0 1 1")
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(data.pixels[row]).save(path, quality=100, subsampling=0)
    (folder / "LOC_val_solution.csv").write_text("\n".join(table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=RUNS)
    parser.add_argument("data")
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    (count, options), data = RUNS[arguments.name], arguments.data
    if (
        count
        and not (data := arguments.out / f"{arguments.name}-images").joinpath("LOC_val_solution.csv").exists()
    ):
        lay_out(arguments.data, count, data)
    start, search = (
        time.monotonic(),
        ["search", data, "--out", arguments.out / arguments.name, *options.split()],
    )
    subprocess.run([sys.executable, "-m", "netwright", *search], check=True)
    print(f"The run, or what was left of it, took {(time.monotonic() - start) / 60:.1f} minutes.")


if __name__ == "__main__":
    main()
