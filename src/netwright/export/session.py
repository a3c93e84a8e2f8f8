"""The one place that opens an ONNX model in onnxruntime."""

from pathlib import Path

import onnxruntime

INPUT_NAME = "images"
OUTPUT_NAME = "logits"
OPSET = 17
MODEL_FILE = "model.onnx"
_FATAL_ONLY = 4  # errors arrive as exceptions, so the log would only repeat them


def open_session(model: Path | bytes, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ONLY
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
