"""The one training loop. What differs between its uses is an `Objective`."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.errors import NetwrightError
from netwright.networks.mobile import channels_last
from netwright.progress import progress
from netwright.seeds import derive_seed
from netwright.training.batches import Augmentation, Batch, Images, to_unit
from netwright.training.checkpoint import Part, load_checkpoint, save_checkpoint
from netwright.training.hardware import has_bfloat16
from netwright.training.muon import Muon

CHECKPOINT_SECONDS = 120  # bounds the work that a kill loses inside a long epoch
CURVE_IMAGES = 256  # validation images behind each point of a training curve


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
    augmentation: Augmentation = field(default_factory=Augmentation)


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation_accuracy: float | None


class Objective:
    """Cross-entropy against the labels. Subclasses add teachers, subnets or further steps."""

    label_smoothing = 0.1

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        """Each is differentiated before the next is asked for, so only one graph lives at a time."""
        yield functional.cross_entropy(
            model(batch.images()), batch.labels, label_smoothing=self.label_smoothing
        )

    def parameters(self, model: nn.Module) -> list[tuple[nn.Parameter, bool]]:
        """What the optimiser trains, and whether each decays."""
        return [(each, each.ndim > 1) for each in model.parameters() if each.requires_grad]

    def after_step(self, model: nn.Module, step: int, steps: int) -> None:
        """Runs after each update, with torch's generator seeded for this step."""

    def parts(self) -> dict[str, Part]:
        """Modules and optimisers of its own that a checkpoint must hold."""
        return {}


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 on a GPU that has it. On CPUs, bf16 depthwise gradients are slower than fp32 ones."""
    enabled = device.type == "cuda" and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@torch.no_grad()
def predict(model: nn.Module, images: Images, resolution: int, *, mirrored: bool = False) -> Tensor:
    """Logits of the centred images, in evaluation mode."""
    model.eval()
    batches = images.centred(resolution, 32)
    return torch.cat([model(to_unit(pixels.flip(-1) if mirrored else pixels)) for pixels in batches])


def accuracy(logits: Tensor, labels: Tensor) -> float:
    return int((logits.argmax(1) == labels).sum()) / len(labels)


def _optimizer(parameters: list[tuple[nn.Parameter, bool]], recipe: Recipe) -> torch.optim.Optimizer:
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


def _learning_rate(recipe: Recipe, step: int, steps: int) -> float:
    warm = math.ceil(recipe.warmup * steps)
    if step < warm:
        return recipe.learning_rate * (step + 1) / warm
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def _differentiate(model: nn.Module, objective: Objective, batch: Batch, pieces: int) -> Tensor:
    total = torch.zeros((), device=batch.labels.device)
    for piece in batch.split(pieces):
        with mixed_precision(total.device):
            for loss in objective.losses(model, piece):
                share = loss * (len(piece.labels) / len(batch.labels))
                with torch.autocast(total.device.type, enabled=False):
                    share.backward()
                total += share.detach()
    return total


def fit(
    model: nn.Module,
    train: Images,
    recipe: Recipe,
    *,
    resolution: int,
    seed: int,
    label: str,
    objective: Objective | None = None,
    validation: Images | None = None,
    checkpoint: Path | None = None,
) -> list[Epoch]:
    """Train `model` in place. With a `checkpoint`, a repeated call carries on where the last stopped."""
    objective = objective or Objective()
    channels_last(model, train.device)
    trained = objective.parameters(model)
    optimizer = _optimizer(trained, recipe)
    parts = {"model": model, "optimizer": optimizer, **objective.parts()}
    # Batches of nearly equal size use every image and never leave batch norm a single one.
    per_epoch = max(1, round(len(train) / recipe.batch_size))
    steps = per_epoch * recipe.epochs
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            # After a few steps at the usual momentum, the statistics would still be the initial ones.
            layer.momentum = min(0.5, max(0.1, 10 / max(steps, 1)))
    notes: dict[str, Any] = {"step": 0, "loss": 0.0, "curve": []}
    if checkpoint and checkpoint.exists():
        notes = load_checkpoint(checkpoint, parts)
    first, curve = notes["step"], [Epoch(**epoch) for epoch in notes["curve"]]
    loss = torch.tensor(notes["loss"], device=train.device)
    watched = validation and validation.sample(CURVE_IMAGES, seed)
    pieces, saved = 1, time.monotonic()
    devices = [train.device] if train.device.type == "cuda" else []

    with torch.random.fork_rng(devices), progress(label, steps, first) as advance:
        for step in range(first, steps):
            epoch, position = divmod(step, per_epoch)
            if position == 0 or step == first:
                model.train()
                shuffler = torch.Generator().manual_seed(derive_seed(seed, "order", epoch))
                order = torch.randperm(len(train), generator=shuffler).tensor_split(per_epoch)
            batch = train.batch(
                order[position], resolution, recipe.augmentation, derive_seed(seed, "crop", step)
            )
            while True:
                torch.manual_seed(derive_seed(seed, "step", step))
                optimizer.zero_grad()
                try:
                    loss += _differentiate(model, objective, batch, pieces)
                    break
                except torch.OutOfMemoryError:
                    pieces *= 2  # the same batch in smaller pieces, so that the recipe stays as it is
                    if 2 * pieces > len(batch.labels):
                        raise
            if recipe.clip:
                nn.utils.clip_grad_norm_([each for each, _ in trained], recipe.clip)
            for group in optimizer.param_groups:
                group["lr"] = _learning_rate(recipe, step, steps)
            optimizer.step()
            objective.after_step(model, step, steps)

            ended = position + 1 == per_epoch
            if ended:
                if not loss.isfinite():
                    raise NetwrightError(f"{label} diverged in epoch {epoch + 1}: try another --seed.")
                score = accuracy(predict(model, watched, resolution), watched.labels) if watched else None
                curve.append(Epoch(float(loss) / per_epoch, score))
                loss.zero_()
            if checkpoint and (ended or time.monotonic() - saved > CHECKPOINT_SECONDS):
                notes = {"step": step + 1, "loss": float(loss), "curve": [asdict(each) for each in curve]}
                save_checkpoint(checkpoint, parts, notes)
                saved = time.monotonic()
            advance(1)
    model.eval()
    return curve
