"""Algorithm 1: train the parent's weights and links, and its choice of operations, in turns."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from netwright.architectures.wired import WiredArchitecture
from netwright.renas.alpha import Budget, sample_pairs, update_alpha
from netwright.renas.derive import derive
from netwright.renas.parent import Duel, ParentNet
from netwright.renas.plan import WiringPlan
from netwright.renas.recipe import search_recipe
from netwright.seeds import derive_seed
from netwright.training.batches import Augmentation, Batch, Images, to_unit
from netwright.training.checkpoint import Part
from netwright.training.fit import Epoch, Objective, Trainer, fit, mixed_precision
from netwright.training.recipe import Recipe
from netwright.training.team import ALONE, Team

ALPHA_RATE = 0.006
WARMUP = 0.25  # share of the steps in which α stays fixed, while untrained operations all look alike
SNAPSHOTS = 41  # of the probabilities, evenly spread from the start to the end
CALIBRATION_IMAGES = 256


@dataclass(frozen=True)
class WiringResult:
    architecture: WiredArchitecture
    probabilities: list[list[list[float]]]  # snapshots × nodes of all DAGs × operations
    curve: list[Epoch]
    network: ParentNet  # in evaluation mode, with each node's best operation active


class Alternation(Objective):
    """Each step of `fit` trains one sampled path, and is followed by a step on α with held-out images."""

    def __init__(self, parent: ParentNet, plan: WiringPlan, device: torch.device) -> None:
        self.parent, self.budget = parent.to(device), Budget(plan, device)
        self.optimizer = torch.optim.Adam([parent.alpha], ALPHA_RATE, betas=(0.0, 0.999))
        self.history = nn.ParameterList([parent.alpha.detach().repeat(SNAPSHOTS, 1, 1)]).requires_grad_(False)

    def parameters(self, model: nn.Module) -> list[tuple[nn.Parameter, bool]]:
        named = model.named_parameters()
        return [(each, each.ndim > 1 and "gamma" not in name) for name, each in named if name != "alpha"]

    def parts(self) -> dict[str, Part]:
        return {"alpha": self.optimizer, "history": self.history}

    def _loss(self, batch: Batch, choices: list[int], duel: Duel | None = None) -> Tensor:
        logits = self.parent(batch.images(), choices, duel)
        return functional.cross_entropy(logits, batch.labels, label_smoothing=self.label_smoothing)

    def losses(self, model: nn.Module, batch: Batch) -> Iterator[Tensor]:
        shares = self.parent.alpha.detach().cpu().softmax(1)  # the CPU has to know the path, to launch it
        yield self._loss(batch, shares.multinomial(1).flatten().tolist())

    def after_step(self, trainer: Trainer, step: int) -> None:
        if step >= WARMUP * trainer.steps - 0.5:
            assert trainer.validation is not None
            self.train_alpha(trainer.validation, trainer.recipe, trainer.team)
        self.history[0][-(-(step + 1) * (SNAPSHOTS - 1) // trainer.steps) :] = self.parent.alpha.detach()

    def train_alpha(self, held_out: Images, recipe: Recipe, team: Team = ALONE) -> None:
        alpha, resolution = self.parent.alpha, self.parent.architecture.resolution
        positions = held_out.weights.cpu().multinomial(recipe.batch_size, replacement=True)
        seed = int(torch.randint(2**62, ()))
        batch, weight = team.part(held_out.batch(positions, resolution, recipe.augmentation, seed))
        pairs = sample_pairs(alpha.detach())
        active, rivals = pairs.T.tolist()
        gates = alpha.new_tensor([1, 0]).repeat(len(pairs), 1).requires_grad_()
        with mixed_precision(alpha.device):
            loss = self._loss(batch, active, Duel(rivals, gates))
        (of_gates,) = torch.autograd.grad(weight * loss, gates)
        team.add_up([of_gates])
        pull = self.budget.gradient(alpha.detach()).gather(1, pairs)
        # If the weights have diverged, α must stay fit to sample from until `fit` says so.
        update_alpha(alpha, self.optimizer, pairs, of_gates.nan_to_num(0, 0, 0) + pull)


@torch.no_grad()
def _calibrate(parent: ParentNet, images: Images) -> None:
    """Batch norm has averaged over random paths; give it the statistics of the best one."""
    norms = {layer: layer.momentum for layer in parent.modules() if isinstance(layer, nn.BatchNorm2d)}
    for norm in norms:
        norm.momentum = 1.0
    parent.train()(to_unit(next(images.centred(parent.architecture.resolution, len(images)))))
    for norm, momentum in norms.items():
        norm.momentum = momentum
    parent.eval()


def search_wiring(
    plan: WiringPlan,
    train: Images,
    held_out: Images,
    *,
    augmentation: Augmentation,
    seed: int,
    checkpoint: Path,
    team: Team = ALONE,
) -> WiringResult:
    """A repeated call with the same `checkpoint` carries on where the last stopped, to the same result."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(derive_seed(seed, "parent"))
        parent = ParentNet(plan.typical())
    recipe = search_recipe(plan.search_epochs, augmentation, len(train))
    objective = Alternation(parent, plan, train.device)
    curve = fit(
        parent,
        train,
        recipe,
        resolution=plan.resolution,
        seed=derive_seed(seed, "wiring"),
        label="Searching the wiring",
        objective=objective,
        validation=held_out,
        checkpoint=checkpoint,
        team=team,
    )
    _calibrate(parent, train.sample(CALIBRATION_IMAGES, seed))
    gammas = [dag.get_parameter("gamma").numpy(force=True) for dag in parent.dags]
    architecture = derive(plan, parent.alpha.numpy(force=True), gammas)
    return WiringResult(architecture, objective.history[0].softmax(2).tolist(), curve, parent)
