"""The one training loop. What differs between its uses is an `Objective`."""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.errors import NetwrightError, is_out_of_memory
from netwright.networks.mobile import channels_last
from netwright.progress import progress
from netwright.seeds import derive_seed
from netwright.training.batches import Batch, Images, to_unit
from netwright.training.checkpoint import Part, holds_tensors, load_checkpoint, save_checkpoint
from netwright.training.freezing import frozen_depthwise, frozen_stages
from netwright.training.hardware import has_bfloat16, release_freed_memory
from netwright.training.recipe import Recipe, learning_rate_at, make_optimizer, resolution_at
from netwright.training.team import ALONE, Team

CHECKPOINT_SECONDS = 120  # bounds the work that a kill loses inside a long epoch
CURVE_IMAGES = 128  # validation images behind each point of a training curve


class DivergedError(NetwrightError):
    """The loss of one network is no longer finite."""


@dataclass(frozen=True)
class Epoch:
    loss: float
    validation_accuracy: float | None


class Objective:
    """Cross-entropy against the labels. Subclasses add teachers, subnets or further steps."""

    label_smoothing = 0.1
    trusts_labels = False  # whether a label overrules a teacher, which has not seen all of these images

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        """Each is differentiated before the next is asked for, so only one graph lives at a time."""
        yield functional.cross_entropy(
            model(batch.images()), batch.labels, label_smoothing=self.label_smoothing
        )

    def parameters(self, model: nn.Module) -> list[tuple[nn.Parameter, bool]]:
        """What the optimiser trains, and whether each decays."""
        return [(each, each.ndim > 1) for each in model.parameters() if each.requires_grad]

    def after_step(self, trainer: Trainer, step: int) -> None:
        """Runs after each update, with torch's generator seeded for this step."""

    def parts(self) -> dict[str, Part]:
        """Modules and optimisers of its own that a checkpoint must hold."""
        return {}


def mixed_precision(device: torch.device) -> torch.autocast:
    """bf16 on a GPU that has it. On CPUs, bf16 depthwise gradients are slower than fp32 ones."""
    enabled = device.type == "cuda" and has_bfloat16(device)
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled, cache_enabled=False)


@torch.no_grad()
def predict(
    model: nn.Module, images: Images, resolution: int, view: Callable[[Tensor], Tensor] = lambda each: each
) -> Tensor:
    """Logits of the images without augmentation, or of a `view` of them, in evaluation mode."""
    model.eval()
    return torch.cat([model(to_unit(view(pixels))) for pixels in images.centred(resolution, 32)])


def accuracy(logits: Tensor, images: Images) -> float:
    """Over the first images, as many as there are logits. For balanced images it is the mean recall."""
    labels, weights = images.labels[: len(logits)], images.weights[: len(logits)].double()
    return float(weights[logits.argmax(1) == labels].sum() / weights.sum())


def log_losses(logits: Tensor, images: Images) -> Tensor:
    return functional.cross_entropy(logits, images.labels, reduction="none")


def mean_and_error(values: Tensor, weights: Tensor) -> tuple[float, float]:
    """A weighted mean, and its standard error."""
    shares = weights / weights.sum()
    mean = shares @ values
    return float(mean), float((shares * (values - mean)).norm())


@dataclass
class Trainer:
    """All that a step depends on, which is what the leader of a team sends to its followers."""

    model: nn.Module
    objective: Objective
    optimizer: torch.optim.Optimizer
    recipe: Recipe
    resolution: int
    seed: int
    train: Images
    validation: Images | None
    team: Team
    first: int = 0  # step, after a checkpoint
    pieces: int = 1  # in which a batch fits into memory

    @property
    def per_epoch(self) -> int:
        """Batches of nearly equal size use every image and never leave batch norm a single one."""
        return max(1, round(len(self.train) / self.recipe.batch_size))

    @property
    def steps(self) -> int:
        return self.per_epoch * self.recipe.epochs

    def losses(self) -> Iterator[Tensor]:
        """Take the remaining steps, and give each one's loss."""
        stages = self.recipe.frozen_stages
        turn = max(self.first, round(self.recipe.frozen_from * self.steps)) if stages else self.steps
        with frozen_depthwise(self.model) if self.recipe.frozen_depthwise else nullcontext():
            yield from self._take(range(self.first, turn))
            if turn < self.steps:
                with frozen_stages(self.model, stages):
                    yield from self._take(range(turn, self.steps))

    def _take(self, steps: range) -> Iterator[Tensor]:
        train, recipe, seed = self.train, self.recipe, self.seed
        trained = [each for group in self.optimizer.param_groups for each in group["params"]]
        for step in steps:
            epoch, position = divmod(step, self.per_epoch)
            if position == 0 or step == steps.start:
                self.model.train()
                order = train.epoch(derive_seed(seed, "order", epoch)).tensor_split(self.per_epoch)
            resolution = resolution_at(recipe, self.resolution, step, self.steps)
            batch = train.batch(
                order[position], resolution, recipe.augmentation, derive_seed(seed, "crop", step)
            )
            torch.manual_seed(derive_seed(seed, "step", step))
            loss = self._differentiate(*self.team.part(batch))
            # One seed gives every process the same sampled path, and so the same parameters with a gradient.
            self.team.add_up([loss, *(each.grad for each in trained if each.grad is not None)])
            if recipe.clip:
                nn.utils.clip_grad_norm_(trained, recipe.clip)
            for group in self.optimizer.param_groups:
                group["lr"] = learning_rate_at(recipe, step, self.steps)
            self.optimizer.step()
            self.objective.after_step(self, step)
            yield loss

    def _differentiate(self, batch: Batch, weight: float) -> Tensor:
        drawn = torch.get_rng_state()
        while True:
            self.optimizer.zero_grad()
            total = torch.zeros((), device=batch.labels.device)
            try:
                for piece in batch.split(self.pieces):
                    torch.set_rng_state(drawn)
                    with mixed_precision(total.device):
                        for loss in self.objective.losses(self.model, piece):
                            share = loss * (weight * len(piece.labels) / len(batch.labels))
                            with torch.autocast(total.device.type, enabled=False):
                                share.backward()
                            total += share.detach()
                return total
            except RuntimeError as error:
                self.pieces *= 2  # the same batch in smaller pieces, so that the recipe stays as it is
                if not is_out_of_memory(error) or 2 * self.pieces > len(batch.labels):
                    raise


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
    team: Team = ALONE,
) -> list[Epoch]:
    """Train `model` in place. With a `checkpoint`, a repeated call carries on where the last stopped."""
    objective = objective or Objective()
    release_freed_memory()  # what preparing the network took has other sizes than a step needs
    channels_last(model, train.device)
    optimizer = make_optimizer(objective.parameters(model), recipe)
    parts = {"model": model, "optimizer": optimizer, **objective.parts()}
    notes: dict[str, Any] = {"step": 0, "loss": 0.0, "curve": []}
    if checkpoint and holds_tensors(checkpoint):
        notes = load_checkpoint(checkpoint, parts)
    trainer = Trainer(
        model, objective, optimizer, recipe, resolution, seed, train, validation, team, notes["step"]
    )
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            # After a few steps at the usual momentum, the statistics would still be the initial ones.
            layer.momentum = min(0.5, max(0.1, 10 / max(trainer.steps, 1)))
    # Followers read the run's images themselves.
    team.send(replace(trainer, train=train.rows, validation=None))  # type: ignore[arg-type]
    curve, total = (
        [Epoch(**epoch) for epoch in notes["curve"]],
        torch.tensor(notes["loss"], device=train.device),
    )
    watched, saved = validation and validation.sample(CURVE_IMAGES, seed), time.monotonic()
    devices = [train.device] if train.device.type == "cuda" else []

    with torch.random.fork_rng(devices), progress(label, trainer.steps, trainer.first) as advance:
        for done, loss in enumerate(trainer.losses(), trainer.first + 1):
            total += loss
            if ended := done % trainer.per_epoch == 0:
                if not total.isfinite():
                    raise DivergedError(f"{label} diverged in epoch {len(curve) + 1}: try another --seed.")
                side = resolution_at(recipe, resolution, done - 1, trainer.steps)  # which batch norm knows
                score = accuracy(predict(model, watched, side), watched) if watched else None
                curve.append(Epoch(float(total) / trainer.per_epoch, score))
                total.zero_()
            if checkpoint and (ended or time.monotonic() - saved > CHECKPOINT_SECONDS):
                notes = {"step": done, "loss": float(total), "curve": [asdict(each) for each in curve]}
                save_checkpoint(checkpoint, parts, notes)
                saved = time.monotonic()
            advance(1)
    model.eval()
    return curve
