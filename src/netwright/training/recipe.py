"""How long and how fast a network is trained."""

import math
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import nn

from netwright.training.batches import Augmentation
from netwright.training.muon import Muon

FIRST_SHARE, GROWING_SHARE = 0.6, 0.8  # of the resolution at the start; of the steps in which it grows
SMALLEST_GROWING, GROWTH_STEP = 64, 16  # pixels


@dataclass(frozen=True)
class Recipe:
    """A linear warm-up, then cosine decay to zero."""

    epochs: int
    learning_rate: float = 1e-3
    optimizer: Literal["adamw", "sgd", "muon"] = "adamw"
    batch_size: int = 32
    weight_decay: float = 0.02
    warmup: float = 0.1  # share of the steps
    clip: float | None = None  # largest norm of the gradient
    grows: bool = False  # whether early steps see smaller images
    frozen_stages: int = 0  # of a MobileNet, which stop learning
    frozen_from: float = 0.0  # share of the steps after which they do
    frozen_depthwise: bool = False  # whether a MobileNet's depthwise filters stay as they are
    augmentation: Augmentation = field(default_factory=Augmentation)


def make_optimizer(parameters: list[tuple[nn.Parameter, bool]], recipe: Recipe) -> torch.optim.Optimizer:
    groups = [
        {"params": [each for each, decays in parameters if decays == wanted], "weight_decay": decay}
        for wanted, decay in ((True, recipe.weight_decay), (False, 0.0))
    ]
    if recipe.optimizer == "muon":
        return Muon(groups, recipe.learning_rate)
    if recipe.optimizer == "sgd":
        # Not fused: that form fails when a sampled path first gives a parameter a gradient.
        return torch.optim.SGD(groups, recipe.learning_rate, momentum=0.9, nesterov=True, foreach=True)
    return torch.optim.AdamW(groups, recipe.learning_rate, betas=(0.9, 0.99), fused=True)


def learning_rate_at(recipe: Recipe, step: int, steps: int) -> float:
    warm = math.ceil(recipe.warmup * steps)
    if step < warm:
        return recipe.learning_rate * (step + 1) / warm
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def resolution_at(recipe: Recipe, resolution: int, step: int, steps: int) -> int:
    """The last steps are at the full resolution, which is what batch norm's statistics must describe."""
    progress = (step + 1) / (GROWING_SHARE * steps)
    if not recipe.grows or progress >= 1:
        return resolution
    wanted = resolution * (FIRST_SHARE + (1 - FIRST_SHARE) * progress)
    return min(resolution, max(SMALLEST_GROWING, GROWTH_STEP * round(wanted / GROWTH_STEP)))
