"""From a trained network to its int8 files: quantise, repair if need be, and check by running them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netwright.export.int8 import onnx_file
from netwright.export.onnx import ExportError
from netwright.export.quantiser import BATCH, Quantiser
from netwright.export.runtime import to_input
from netwright.export.session import INPUT_NAME, LiteSession, open_session
from netwright.export.tflite import tflite_file
from netwright.networks.build import Network
from netwright.progress import progress

CALIBRATION_IMAGES, REPAIR_IMAGES, JUDGING_IMAGES, CHECKED_IMAGES = 256, 1024, 1024, 16
MOST_LOSS = 0.01  # of accuracy, before rounding is repaired
REPAIR_STEPS = 128


@dataclass(frozen=True)
class Rounded:
    quantiser: Quantiser
    samples: np.ndarray  # on which a file is checked
    repaired: bool

    def tflite(self, facts: Mapping[str, Any]) -> bytes:
        content = tflite_file(self.quantiser.layers(), facts)
        self._check(LiteSession(content).logits(self.samples))
        return content

    def onnx(self, facts: Mapping[str, Any]) -> bytes:
        content = onnx_file(self.quantiser.layers(), facts)
        self._check(_run(content, self.samples))
        return content

    def _check(self, logits: np.ndarray) -> None:
        """Runtimes round ties differently, which can move the logits as far as all the rounding does."""
        exact, planned = (self.quantiser.logits(self.samples, rounds=each) for each in (False, True))
        level = self.quantiser.layers()[-1].grid.scale
        if not (error := np.abs(logits - planned).mean()) <= 2 * (np.abs(planned - exact).mean() + level):
            raise ExportError(
                f"The int8 file's logits are {error:.2g} from those that it should give, so it was not "
                "written: check that onnxruntime and ai-edge-litert are current."
            )


def rounded(
    model: Network, training: Callable[[int], np.ndarray], validation: np.ndarray, labels: np.ndarray
) -> Rounded:
    """`training` gives up to so many training images in random order, as uint8 NHWC like `validation`."""
    images = training(CALIBRATION_IMAGES)
    quantiser = Quantiser(model, images)
    exact, first = (
        quantiser.logits(validation, rounds=False),
        _run(onnx_file(quantiser.layers(), {}), validation),
    )
    if np.mean(exact.argmax(1) == labels) - np.mean(first.argmax(1) == labels) > MOST_LOSS:
        mended = quantiser.repaired(_repair_batches(training(REPAIR_IMAGES)), REPAIR_STEPS)
        # The distance from the float logits tells the two apart far more surely than accuracy does.
        second = _run(onnx_file(mended.layers(), {}), validation)
        if np.square(second - exact).mean() < np.square(first - exact).mean():
            return Rounded(mended, images[:CHECKED_IMAGES], repaired=True)
    return Rounded(quantiser, images[:CHECKED_IMAGES], repaired=False)


def _run(content: bytes, images: np.ndarray) -> np.ndarray:
    session, batches = open_session(content), np.array_split(images, -(-len(images) // BATCH))
    return np.concatenate([session.run(None, {INPUT_NAME: to_input(batch)})[0] for batch in batches])


def _repair_batches(images: np.ndarray) -> Iterator[np.ndarray]:
    generator = np.random.default_rng(0)
    with progress("Repairing the rounding", REPAIR_STEPS) as advance:
        for _ in range(REPAIR_STEPS):
            yield images[generator.integers(len(images), size=BATCH)]
            advance(1)
