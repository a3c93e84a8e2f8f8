"""A torch module as one self-contained ONNX file, checked before it is written."""

import copy
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from netwright.errors import NetwrightError
from netwright.export.nodes import with_facts
from netwright.export.session import INPUT_NAME, OPSET, OUTPUT_NAME, open_session
from netwright.files import write_bytes

TOLERANCE = 1e-4  # of the largest logit, where that is above 1: float32 errors grow with it
TRACED_BATCH = 2
CHECKED_BATCHES = (1, 3)  # neither is the traced one, so a batch size baked into the graph shows


class ExportError(NetwrightError):
    """One network's file does not compute what the network does."""


def export_onnx(
    model: torch.nn.Module,
    path: Path,
    *,
    size: int,
    channels: int,
    classes: Sequence[str],
    samples: torch.Tensor | np.ndarray,
    crop_fraction: float | None = None,
    levels: tuple[float, float] | None = None,
) -> float:
    """Write `model` to `path`, and return how far its logits are from torch's on `samples`.

    `samples` are one or more real images, float NCHW in 0..1. `model` is left as it was.
    """
    model = copy.deepcopy(model).to("cpu", torch.float32).eval()
    graph = _trace(model, torch.zeros(TRACED_BATCH, channels, size, size))
    facts = {"labels": list(classes), "size": size, "crop_fraction": crop_fraction, "pixel_range": levels}
    content = with_facts(graph, facts)
    difference = _check(content, model, torch.as_tensor(samples).to("cpu", torch.float32), len(classes))
    write_bytes(path, content)
    return difference


class _GlobalPooling(TorchFunctionMode):
    """Traces an average over the whole map as GlobalAveragePool.

    The exporter refuses a window read from a tensor's shape, and runtimes prefer this operator anyway.
    """

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        plain = function is functional.avg_pool2d and len(args) == 2 and not kwargs
        if plain and args[1] == tuple(args[0].shape[2:]):
            return functional.adaptive_avg_pool2d(args[0], 1)
        return function(*args, **(kwargs or {}))


def _trace(model: torch.nn.Module, example: torch.Tensor) -> onnx.ModelProto:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad(), _GlobalPooling():
        # The tracing exporter is many times faster than torch.export's (docs/deploying.md). What it
        # warns of, values frozen into the graph, is what `_check` tests for.
        torch.onnx.export(
            model,
            (example,),
            buffer,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT_NAME],
            output_names=[OUTPUT_NAME],
            dynamic_axes={INPUT_NAME: {0: "batch"}, OUTPUT_NAME: {0: "batch"}},
        )
    return onnx.load_from_string(buffer.getvalue())


def _check(content: bytes, model: torch.nn.Module, samples: torch.Tensor, classes: int) -> float:
    session = open_session(content)
    largest = 0.0
    for batch in CHECKED_BATCHES:
        images = samples[torch.arange(batch) % len(samples)].contiguous()
        with torch.no_grad():
            expected = model(images).numpy()
        (logits,) = session.run(None, {INPUT_NAME: images.numpy()})
        if logits.shape != (batch, classes):
            raise ExportError(
                f"The exported model gives logits of shape {logits.shape} for {batch} images and "
                f"{classes} classes, so it was not written: the network must give one row for each image."
            )
        difference = float(np.abs(logits - expected).max())
        if not difference <= TOLERANCE * max(1.0, np.abs(expected).max()):  # NaN fails too
            raise ExportError(
                f"The exported model differs from the trained one by {difference:.2g}, so it was not "
                "written: check that training did not diverge, and that torch and onnxruntime are current."
            )
        largest = max(largest, difference)
    return largest
