"""What model.tflite loses against float, how fast it is, and whether it keeps its estimates in TFLite Micro.

Each RUN is a finished run that was given --tflite. Of its DATA, the images that `evaluate` would use count.

    python -m benchmarks.devices.files RUN DATA [RUN DATA ...] [--micro-images 200]
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.devices import micro
from benchmarks.devices.float_file import float_file
from netwright.architectures.documents import read_architecture
from netwright.architectures.footprint import estimated_arena, tflite_bytes
from netwright.architectures.mobile import MobileArchitecture
from netwright.data.dataset import open_labelled
from netwright.export.latency import cpu_name, measure_latency
from netwright.export.runtime import Classifier
from netwright.export.session import INT8_FILE, MODEL_FILE, TFLITE_FILE
from netwright.pipeline.evaluation import unseen_images

ROUNDS = 10


def milliseconds(files):
    """The files take turns, so that a change in the machine's load meets them all."""
    return np.min([[measure_latency(each, seconds=0.05) for each in files] for _ in range(ROUNDS)], axis=0)


def measure(folder, source, micro_images):
    shape, content, lite = (
        read_architecture(folder),
        (folder / TFLITE_FILE).read_bytes(),
        Classifier(folder / TFLITE_FILE),
    )
    data = open_labelled(source, levels=lite.levels)
    rows = unseen_images(lite, data, source)[0]
    labels = np.array([lite.labels.index(data.classes[label]) for label in data.labels[rows]])
    names = [name for name in (MODEL_FILE, INT8_FILE, TFLITE_FILE) if (folder / name).exists()]
    answers = {name: Classifier(folder / name).classify_dataset(data, rows).classes for name in names}
    print(f"{folder}: {shape.cost().madds:,} MAdds at {shape.resolution} px, on {len(rows):,} images")
    times = dict(zip(names, milliseconds([folder / name for name in names]), strict=True))
    for name, classes in answers.items():
        print(
            f"  {name}: accuracy {np.mean(classes == labels):.2%}, the same answer as float on "
            f"{np.mean(classes == answers[MODEL_FILE]):.1%}, {times[name]:.3f} ms"
        )
    if isinstance(shape, MobileArchitecture):
        exact, whole = milliseconds([float_file(shape), content])
        print(f"  LiteRT: float {exact:.3f} ms, int8 {whole:.3f} ms, {exact / whole:.2f} times as fast")
    some = np.random.default_rng(0).permutation(len(rows))[:micro_images]
    arena, images = estimated_arena(shape), data.prepared(rows[some], lite.size, lite.crop_fraction)
    classes = micro.classify(content, arena, images)
    print(
        f"  TFLite Micro: the same answer as LiteRT on {np.mean(classes == answers[TFLITE_FILE][some]):.1%} "
        f"of {len(some):,}, and accuracy {np.mean(classes == labels[some]):.2%} on those"
    )
    size = tflite_bytes(shape) + len(str(lite.labels))
    for name, estimate, real in ("Arena", arena, micro.used_arena(content)), ("File", size, len(content)):
        print(f"  {name}: {real:,} bytes, estimated as {estimate:,} ({estimate / real - 1:+.1%})")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", nargs="+", metavar="RUN DATA")
    parser.add_argument("--micro-images", type=int, default=200, help="its reference kernels are slow")
    options = parser.parse_args()
    print(cpu_name())
    for folder, source in zip(options.pairs[::2], options.pairs[1::2], strict=True):
        measure(Path(folder), source, options.micro_images)


if __name__ == "__main__":
    main()
