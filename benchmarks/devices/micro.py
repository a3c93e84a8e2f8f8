"""A .tflite file in the real TFLite Micro interpreter, which is published for Linux on x86-64 only."""

import os
import re
import tempfile

import numpy as np
from tflite_micro.python.tflite_micro import runtime


def used_arena(content):
    """Bytes. The interpreter only prints them, and does so from C++."""
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=2**26)
    with tempfile.TemporaryFile() as printed:
        kept = os.dup(2)
        os.dup2(printed.fileno(), 2)
        interpreter.print_allocations()
        os.dup2(kept, 2)
        os.close(kept)
        printed.seek(0)
        return int(re.search(rb"total (\d+)", printed.read())[1])


def classify(content, arena, images):
    """The class of each uint8 NHWC image. Raises if the model does not fit into `arena` bytes."""
    interpreter, classes = runtime.Interpreter.from_bytes(content, arena_size=arena), []
    for image in images:
        interpreter.set_input((image[None].astype(int) - 128).astype(np.int8), 0)
        interpreter.invoke()
        classes.append(interpreter.get_output(0).argmax())
    return np.array(classes)
