"""The one place that opens a model in a runtime: onnxruntime, or LiteRT for a .tflite file."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from netwright.errors import import_extra

INPUT_NAME = "images"
OUTPUT_NAME = "logits"
OPSET = 17
MODEL_FILE, INT8_FILE, TFLITE_FILE = "model.onnx", "model.int8.onnx", "model.tflite"
_FATAL_ONLY = 4  # errors arrive as exceptions, so the log would only repeat them
_OPENING = threading.Lock()


def open_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def litert() -> Any:
    return import_extra("ai_edge_litert.interpreter", "tflite")


@contextmanager
def _without_native_log() -> Iterator[None]:
    """LiteRT announces its delegate on standard error, and has no setting against that."""
    sys.stderr.flush()
    with _OPENING, Path(os.devnull).open("wb") as nowhere:
        kept = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(kept, 2)
            os.close(kept)


class LiteSession:
    """A .tflite file in LiteRT. One thread at a time may use it."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        with _without_native_log():
            self.interpreter = litert().Interpreter(model_content=content, num_threads=threads)
            self.interpreter.allocate_tensors()
        (self.input,), (self.output,) = (
            self.interpreter.get_input_details(),
            self.interpreter.get_output_details(),
        )

    def logits(self, images: np.ndarray) -> np.ndarray:
        """For uint8 NHWC images."""
        rows, (scale, zero) = [], self.output["quantization"]
        for image in images:
            self.interpreter.set_tensor(self.input["index"], (image[None] ^ 128).view(np.int8))  # less 128
            self.interpreter.invoke()
            rows.append(self.interpreter.get_tensor(self.output["index"]))
        return (np.concatenate(rows).astype(np.float32) - zero) * scale
