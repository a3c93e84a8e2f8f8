"""Time and peak memory of reading data, as the number of images grows.

    python -m benchmarks.speed.reading                          5,000 and 50,000 tiny images
    python -m benchmarks.speed.reading --counts 50000 500000    several minutes and 6 GB of scratch space
    python -m benchmarks.speed.reading --photos flowers/        real photos, beside plain Pillow

Each measurement runs in a fresh process. Unix only.
"""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from netwright.data.dataset import open_dataset, open_divided, survey
from netwright.data.images import prepare, read_image

CLASSES = 10
TINY_SIDE = 32
ENLARGED_PHOTOS = 60


def write_jpegs(folder: Path, count: int) -> None:
    """A thousand pictures over and over, each file made unique by a number after its end."""
    contents = []
    for coarse in np.random.default_rng(0).integers(0, 256, (1000, 8, 8, 3), np.uint8):
        Image.fromarray(coarse).resize((TINY_SIDE, TINY_SIDE)).save(buffer := io.BytesIO(), "JPEG")
        contents.append(buffer.getvalue())
    for label in range(CLASSES):
        (folder / f"class{label}").mkdir(parents=True)
    for number in range(count):
        content = contents[number % len(contents)] + number.to_bytes(4)
        (folder / f"class{number % CLASSES}/{number}.jpg").write_bytes(content)


def write_npz(path: Path, count: int) -> None:
    images = np.random.default_rng(0).integers(0, 256, (count, TINY_SIDE, TINY_SIDE, 3), np.uint8)
    np.savez(path, x=images, y=np.arange(count) % CLASSES)


KINDS = {"jpeg": ("JPEG files", write_jpegs, ""), "npz": (".npz", write_npz, ".npz")}


def write_enlarged(photos: Path, folder: Path, short_side: int) -> None:
    for number, name in enumerate(survey(photos).listing.names[:ENLARGED_PHOTOS]):
        image = read_image(name)
        (target := folder / f"class{number % 2}").mkdir(parents=True, exist_ok=True)
        size = [side * short_side // min(image.size) for side in image.size]
        image.resize(size).save(target / f"{number}.jpg", quality=90)


def netwright(source: Path, side: int) -> int:
    return len(open_dataset(source, max_side=side).labels)


def with_features(source: Path, side: int) -> int:
    """As `netwright check`, and as a search before it decodes the images for training."""
    from netwright.pipeline.preview import pretrained_embedder

    return len(open_divided(found := survey(source), embedder=pretrained_embedder(found)).labels)


def plain_pillow(source: Path, side: int) -> int:
    """A full decode and the same resize on all cores, with no checks, no hashing and no cache."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        files = list(source.glob("*/*"))
        return sum(
            1 for _ in pool.map(lambda file: prepare(Image.open(file).convert("RGB"), side, None), files)
        )


def measure(label: str, read, source: Path, side: int) -> None:
    cpu, wall = time.process_time(), time.perf_counter()
    count = read(source, side)
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"| {label} | {count:,} | {cpu:.2f} | {cpu / count * 1e6:,.0f} | {wall:.2f} | {peak:.0f} |",
        flush=True,
    )


def in_fresh_process(function, *arguments) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def measure_first_and_again(label: str, source: Path, side: int) -> None:
    for visit in ("first read", "cached"):
        in_fresh_process(measure, f"{label}, {visit}", netwright, source, side)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[5_000, 50_000])
    parser.add_argument("--photos", type=Path, help="class folders to read instead of tiny images")
    parser.add_argument("--enlarge", type=int, help="first save some of the photos with this short side")
    parser.add_argument("--side", type=int, default=160, help="the side that photos are cached at")
    parser.add_argument("--pretrained", action="store_true", help="also group them by pretrained features")
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    options = parser.parse_args()
    print(
        "| Data | Images | CPU s | CPU µs an image | Wall s | Peak MB |\n|---|---|---|---|---|---|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["NETWRIGHT_CACHE"] = str(scratch / "cache")
        if photos := options.photos:
            if options.enlarge:
                in_fresh_process(write_enlarged, options.photos, photos := scratch / "large", options.enlarge)
            in_fresh_process(measure, "plain Pillow", plain_pillow, photos, options.side)
            measure_first_and_again("photos", photos, options.side)
            return
        for label, write, suffix in map(KINDS.get, options.kinds):
            for count in options.counts:
                in_fresh_process(write, source := scratch / f"{count}{suffix}", count)
                measure_first_and_again(label, source, TINY_SIDE)
                if options.pretrained:
                    in_fresh_process(measure, f"{label}, pretrained", with_features, source, TINY_SIDE)


if __name__ == "__main__":
    main()
