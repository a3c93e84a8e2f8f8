"""A network in whole numbers: what the quantiser gives, and the int8 files are written from. No torch."""

from typing import NamedTuple

import numpy as np

from netwright.architectures.integer import Step, input_shape, integer_steps
from netwright.architectures.operations import Lowered


class Grid(NamedTuple):
    """In a file, the int8 value q stands for (q - zero) * scale."""

    scale: float
    zero: int


PIXELS = Grid(1 / 255, -128)
LOGISTIC = Grid(1 / 256, -128)  # TFLite allows no other


class Layer(NamedTuple):
    step: Step
    grid: Grid  # of the output
    weights: np.ndarray  # int8: outputs × reads × kernel × kernel; of a frame, its colour
    scales: np.ndarray  # float32, of each output's weights
    bias: np.ndarray  # int32


def placeholder_layers(architecture: Lowered) -> list[Layer]:
    """With the right shapes, for timing and sizing: neither depends on the values."""
    layers, generator = [], np.random.default_rng(0)
    for step in (steps := integer_steps(architecture)):
        count = input_shape(steps)[1] if step.kind == "frame" else step.shape[2]
        window = (step.reads, step.kernel, step.kernel)
        weights = generator.integers(-127, 128, (count, *window) if step.weights else count, np.int8)
        scales = generator.uniform(1e-3, 2e-3, count).astype(np.float32)
        grid = {"view": PIXELS, "frame": PIXELS, "logistic": LOGISTIC}.get(step.kind, Grid(1.0, 0))
        layers.append(Layer(step, grid, weights, scales, generator.integers(999, size=count, dtype=np.int32)))
    return layers
