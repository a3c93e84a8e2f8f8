"""From a trained network to an ONNX file, and running and timing that file."""

import os

# onnxruntime's official builds report usage to Microsoft unless this is set before they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
