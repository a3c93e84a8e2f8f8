"""The wall-clock time of each command and public function, on a small and a large input.

    python benchmarks/commands.py runs/flowers flowers/ cifar10.npz TABLE.csv

RUN is a finished run on PHOTOS, a folder of class folders. LARGE is any large dataset. Quick commands are
given as the median of five runs. search_speed.py times `Study`, and main_job.py a whole search.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICK_SECONDS = 1.5
DECODE = """
import sys
from netwright.export.runtime import Classifier, load_prepared
model = Classifier(sys.argv[1])
for file in sys.argv[2:]:
    load_prepared(file, model.size, model.crop_fraction)
"""


def seconds(words):
    """With nothing decoded beforehand."""
    with tempfile.TemporaryDirectory() as cache:
        start, environment = time.perf_counter(), os.environ | {"NETWRIGHT_CACHE": cache}
        subprocess.run([sys.executable, *map(str, words)], env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "run", "photos", "large", "table":
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    run, files = arguments.run, sorted(arguments.photos.glob("*/*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        commands = {
            "--help": ["--help"],
            "predict, 1 image": ["predict", run, files[0]],
            "predict, 10,000 images": ["predict", run, *itertools.islice(itertools.cycle(files), 10_000)],
            f"evaluate, {len(files):,} images": ["evaluate", run, arguments.photos],
            f"check, {len(files):,} images": ["check", arguments.photos],
            f"check, {arguments.large.name}": ["check", arguments.large],
            "cost": ["cost", run / "architecture.json"],
            "report": ["report", run],
            f"compare, {arguments.table.name}": ["compare", arguments.table, "--out", Path(scratch, "plots")],
        }
        work = {name: ["-m", "netwright", *words] for name, words in commands.items()}
        work["nw.load"] = ["-c", "import sys, netwright; netwright.load(sys.argv[1])", run]
        work["decoding those 10,000 alone, on one core"] = [
            "-c",
            DECODE,
            run,
            *commands["predict, 10,000 images"][2:],
        ]
        work["import torch, for comparison"] = ["-c", "import torch"]
        work["a first Study.ask"] = ["-c", "import netwright as nw; nw.Study(nw.Space({'a': [1, 2]})).ask()"]
        print("| Work | Seconds |\n|---|---|")
        for name, words in work.items():
            times = [seconds(words)]
            times += [seconds(words) for _ in range(4 if times[0] < QUICK_SECONDS else 0)]
            print(f"| {name} | {statistics.median(times):.2f} |", flush=True)


if __name__ == "__main__":
    main()
