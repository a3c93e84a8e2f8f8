"""The wall-clock time of each command and public function, on a small and a large input.

    python -m benchmarks.speed.commands runs/flowers flowers/ runs/cifar cifar10.npz TABLES

RUN is a finished run on PHOTOS, a folder of class folders, and LARGE_RUN one on LARGE, any large dataset.
Quick commands are given as the median of five runs.
"""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

QUICK_SECONDS = 1.5
CAMERA = 4000, 3000
LARGEST_SUBNET = {"ks": [7] * 20, "e": [6] * 20, "d": [4] * 5, "r": 256, "w": 1.2}
DECODE = """
import sys
from concurrent.futures import ThreadPoolExecutor
from netwright.export.runtime import Classifier, load_prepared
model = Classifier(sys.argv[1])
with ThreadPoolExecutor(2) as pool:
    sum(pool.map(lambda file: load_prepared(file, model.size, model.crop_fraction).size, sys.argv[2:]))
"""


def seconds(words):
    """With nothing decoded beforehand, and a new folder for the output."""
    with tempfile.TemporaryDirectory() as folder:
        start, environment = time.perf_counter(), os.environ | {"NETWRIGHT_CACHE": f"{folder}/cache"}
        words = [f"{folder}/out" if word is ... else str(word) for word in words]
        subprocess.run([sys.executable, *words], env=environment, check=True, capture_output=True)
        return time.perf_counter() - start


def repeated(files, count):
    return list(itertools.islice(itertools.cycle(files), count))


def all_work(run, photos, large_run, large, tables, scratch):
    files, subnet, few = sorted(photos.glob("*/*.jpg")), scratch / "subnet.json", scratch / "few"
    subnet.write_text(json.dumps(LARGEST_SUBNET))
    for file in files[:: len(files) // 100]:
        (few / file.parent.name).mkdir(parents=True, exist_ok=True)
        (few / file.parent.name / file.name).write_bytes(file.read_bytes())
    for number, file in enumerate(files[:10]):
        Image.open(file).resize(CAMERA).save(scratch / f"{number}.jpg", quality=92)
    batches = {
        "10,000 of PHOTOS": repeated(files, 10_000),
        "500 photos of 12 megapixels": repeated(scratch.glob("*.jpg"), 500),
    }
    datasets = {"about 100 photos": few, f"{len(files):,} photos": photos, large.name: large}
    commands = {
        "--help": ["--help"],
        "predict, 1 image": ["predict", run, files[0]],
        **{f"predict, {name}": ["predict", run, *each] for name, each in batches.items()},
        **{f"check, {name}": ["check", data] for name, data in datasets.items()},
        **{
            f"evaluate, {name}": ["evaluate", large_run if data == large else run, data]
            for name, data in datasets.items()
        },
        **{
            f"train, one epoch, {name}": ["train", run, data, "--epochs=1", "--out", ...]
            for name, data in datasets.items()
            if data != large
        },
        "cost, RUN": ["cost", run],
        "cost, the paper's largest subnet": ["cost", subnet],
        "report, RUN": ["report", run],
        "report, LARGE_RUN": ["report", large_run],
        "profile": ["profile", "--out", ...],
        **{
            f"compare, {name}": ["compare", tables / name, "--out", ...]
            for name in ("nas_bench_201.csv", "channel_bench_mobilenet.csv")
        },
    }
    return {
        **{name: ["-m", "netwright", *words] for name, words in commands.items()},
        **{f"decoding alone, {name}": ["-c", DECODE, run, *each] for name, each in batches.items()},
        "nw.load": ["-c", "import sys, netwright; netwright.load(sys.argv[1])", run],
        "import torch, for comparison": ["-c", "import torch"],
        "a first Study.ask": ["-c", "import netwright as nw; nw.Study(nw.Space({'a': [1, 2]})).ask()"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in "run", "photos", "large_run", "large", "tables":
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="", help="the work whose name holds this")
    inputs = vars(parser.parse_args())
    only = inputs.pop("only")
    print("| Work | Seconds |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, words in all_work(**inputs, scratch=Path(scratch)).items():
            if only in name:
                times = [seconds(words)]
                times += [seconds(words) for _ in range(4 if times[0] < QUICK_SECONDS else 0)]
                print(f"| {name} | {statistics.median(times):.2f} |", flush=True)


if __name__ == "__main__":
    main()
