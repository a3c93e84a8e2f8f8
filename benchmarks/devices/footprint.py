"""The estimates of the arena and of both files' sizes, against TFLite Micro and real files.

The networks are untrained: thinned parents at 32 to 128 px, and randomly wired ones.

    python -m benchmarks.devices.footprint [--networks 40]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.devices import micro
from netwright.architectures.footprint import estimated_arena, onnx_bytes, tflite_bytes
from netwright.export import latency
from netwright.export.onnx import export_onnx
from netwright.export.quantiser import Quantiser
from netwright.export.runtime import to_input
from netwright.export.tflite import tflite_file
from netwright.networks.build import build
from netwright.renas import derive
from netwright.renas.plan import plan_wiring

CLASSES = list("0123456789")


def thinned(generator):
    return replace(
        latency.random_architecture(generator),
        classes=len(CLASSES),
        resolution=4 * int(generator.integers(8, 33)),
    )


def wired(generator):
    data = {"classes": len(CLASSES), "channels": 3, "native_side": 32, "train_images": 1000}
    plan = plan_wiring(**data, gpu=False, options={}, max_madds=1e6 * 20 ** generator.random())
    return derive.random_architecture(plan, int(generator.integers(1000)))


def excesses(shape, generator, path):
    model, size = build(shape), shape.resolution
    images = generator.integers(256, size=(8, size, size, 3), dtype=np.uint8)
    torch.optim.swa_utils.update_bn([torch.from_numpy(to_input(images))], model)
    content = tflite_file(
        Quantiser(model.eval(), images).layers(), {"labels": CLASSES, "size": size, **shape.cost()._asdict()}
    )
    export_onnx(model, path, size=size, channels=3, classes=CLASSES, samples=to_input(images))
    micro.classify(content, estimated_arena(shape), images[:1])
    estimates = estimated_arena(shape), tflite_bytes(shape), onnx_bytes(shape)
    return np.divide(estimates, (micro.used_arena(content), len(content), path.stat().st_size)) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--networks", type=int, default=40, help="of each kind")
    count, generator = parser.parse_args().networks, np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        for draw in thinned, wired:
            rows = [excesses(draw(generator), generator, Path(folder, "model.onnx")) for _ in range(count)]
            for name, column in zip(("arena", "model.tflite", "model.onnx"), np.transpose(rows), strict=True):
                least, median, most = np.percentile(column, [0, 50, 100])
                print(f"{draw.__name__}, {name}: above by {least:+.2%} to {most:+.2%}, median {median:+.2%}")


if __name__ == "__main__":
    main()
