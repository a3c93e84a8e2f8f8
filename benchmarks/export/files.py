"""What deploying costs: the time to export, and what int8 loses.

The networks are pretrained ones with a classifier fitted to DATA, a folder of class folders. Times are CPU
seconds, so that they do not depend on the number of cores.

    python -m benchmarks.export.files DATA [--only export | int8]
"""

import argparse
import logging
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from netwright.data.dataset import open_dataset
from netwright.export.int8 import onnx_file
from netwright.export.latency import cpu_name, measure_latency
from netwright.export.onnx import export_onnx
from netwright.export.quantiser import Quantiser
from netwright.export.rounding import CALIBRATION_IMAGES
from netwright.export.runtime import Classifier, to_input
from netwright.networks.weights import load_pretrained

SIZES = {"mobilenetv3-small": 128, "mobilenetv3-large": 96}
CROP_FRACTION = 0.875
FITTED_IMAGES = 600


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


@torch.no_grad()
def fitted(name, images, labels):
    model = load_pretrained(name)[1]
    features = torch.cat(
        [model.embed(model.pooled(each)) for each in torch.from_numpy(to_input(images)).split(20)]
    )
    regression = LogisticRegression(C=0.05, max_iter=300).fit(features.numpy(), labels)
    # For two classes scikit-learn gives one row, the second class's logit against a zero for the first.
    model.classifier = torch.nn.Linear(features.shape[1], len(regression.classes_))
    model.classifier.weight.zero_()[-len(regression.coef_) :] = torch.from_numpy(regression.coef_)
    model.classifier.bias.zero_()[-len(regression.coef_) :] = torch.from_numpy(regression.intercept_)
    model.architecture = replace(
        model.architecture, classes=len(regression.classes_), resolution=images.shape[1]
    )
    return model


def library_int8(source, path, images):
    """onnxruntime's quantiser, with the settings that its manual advises for x86."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        batches = ({"images": to_input(each)} for each in np.array_split(images, 32))

        def get_next(self):
            return next(self.batches, None)

    settings = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(source, path, Reader(), **settings)


def compare_int8(model, source, calibration, images, labels):
    def own_int8(source, path, images):
        path.write_bytes(onnx_file(Quantiser(model, images).layers(), Classifier(source).facts))

    paths = {"float": source}
    for name, quantise in (("Netwright's int8", own_int8), ("onnxruntime's int8", library_int8)):
        paths[name] = source.with_suffix(f".{len(paths)}.onnx")
        quantise(source, paths[name], calibration)
    times = np.min(
        [[measure_latency(path, seconds=0.1) for path in paths.values()] for _ in range(5)], axis=0
    )
    answers = {name: Classifier(path).probabilities(images).argmax(axis=1) for name, path in paths.items()}
    for (name, path), milliseconds in zip(paths.items(), times, strict=True):
        print(
            f"  {name}: accuracy {np.mean(answers[name] == labels):.1%} of {len(labels)}, agrees on "
            f"{np.mean(answers[name] == answers['float']):.1%}, "
            f"{path.stat().st_size / 1e6:.1f} MB, {milliseconds:.2f} ms"
        )


def measure(name, size, dataset, path, parts):
    rows = np.random.default_rng(0).permutation(dataset.train)[:FITTED_IMAGES]
    images = dataset.prepared(rows, size, CROP_FRACTION)
    model, samples = fitted(name, images, dataset.labels[rows]), torch.from_numpy(to_input(images[:3]))
    shape = {"size": size, "channels": 3, "classes": dataset.classes, "crop_fraction": CROP_FRACTION}
    seconds = cpu_seconds(lambda: export_onnx(model, path, samples=samples, **shape))
    print(f"{name} at {size} px\n  export and check: {seconds:.1f} s")
    if "export" in parts:
        options = {"dynamic_shapes": ({0: "batch"},), "verbose": False}
        seconds = cpu_seconds(lambda: torch.onnx.export(model, (samples,), **options))
        print(f"  torch.export's exporter: {seconds:.1f} s")
    if "int8" in parts:
        test = dataset.prepared(dataset.test, size, CROP_FRACTION)
        compare_int8(model, path, images[:CALIBRATION_IMAGES], test, dataset.labels[dataset.test])


def main():
    parts = ["export", "int8"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    dataset = open_dataset(options.data, max_side=8)
    print(f"{cpu_name()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as folder:
        for name, size in SIZES.items():
            measure(
                name, size, dataset, Path(folder, "model.onnx"), [options.only] if options.only else parts
            )


if __name__ == "__main__":
    main()
