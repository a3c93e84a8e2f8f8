"""The suite's rivals. Each gets the run's splits, framing, augmentation, class weights and last pass."""

import copy
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from torch import nn

from netwright.architectures.documents import from_document
from netwright.architectures.mobile import MobileArchitecture
from netwright.architectures.parents import PARENTS, SMALL
from netwright.carving.defaults import evenly_thinned
from netwright.carving.method import carved_space
from netwright.carving.parent import adapt_parent
from netwright.networks.mobile import MobileNet
from netwright.networks.weights import load_pretrained
from netwright.runs import plan as defaults
from netwright.runs import state
from netwright.runs.final import Start, last_pass
from netwright.runs.folder import Run
from netwright.runs.job import Job
from netwright.runs.recipes import adapting, recovering
from netwright.stock.method import best_stock, stock_resolutions
from netwright.training.adapt import with_new_classifier
from netwright.training.calibration import calibrated_losses
from netwright.training.checkpoint import load_network
from netwright.training.fit import fit, predict

Rival = tuple[nn.Module, int, str]  # trained, with its resolution and a title


def best_of(job: Job, starts: Iterable[tuple[Start, int, str]]) -> Rival:
    """Train each, and finish the one with the lowest validation loss."""
    tried = []
    for start, resolution, title in starts:
        model, recipe, objective = start
        fit(
            model,
            job.train,
            recipe,
            resolution=resolution,
            seed=job.seed("final"),
            label=title,
            objective=objective,
        )
        losses = calibrated_losses(predict(model, job.validation, resolution), job.validation)
        tried.append((float(job.validation.weights @ losses), start, resolution, title))
    _, start, resolution, title = min(tried, key=lambda each: each[0])
    if job.plan.last_pass:
        last_pass(job, start, resolution)
    return start.model, resolution, title


def searched(job: Job) -> nn.Module:
    return load_network(job.run.network_file(f"{job.run[state.SEARCHED]['name']}.safetensors"))


def stock(job: Job, times: int) -> Rival:
    """The MobileNetV3 that a run at `times` the limits would compare with, for release 0.1.0's epochs.

    It is trained twice: as a run would train it, and with every layer learning at half the rate.
    """
    limits = replace(job.limits, amounts={name: times * each for name, each in job.limits.amounts.items()})
    plan = replace(job.plan, stock=stock_resolutions(job.dataset, limits))
    with tempfile.TemporaryDirectory() as folder:  # the run has stored the probes at its own budget
        name, shape = best_stock(replace(job, run=Run(Path(folder)), limits=limits, plan=plan), {})
    with mock.patch.object(defaults, "HASTE", 1):
        epochs = defaults.final_epochs(
            SimpleNamespace(images=len(job.dataset.labels)), shape.cost().madds, job.for_gpu
        )
    model = with_new_classifier(
        load_pretrained(name)[1], shape.classes, shape.resolution, job.train, job.seed("probe")
    )

    def starts():
        for whole in False, True:
            recipe = adapting(job, PARENTS[name], epochs, job.run[state.VIEWS], whole, grows=False)
            title = f"{name}, {epochs} epochs, rate {recipe.learning_rate:g}"
            yield Start(copy.deepcopy(model), recipe), shape.resolution, title

    return best_of(job, starts())


def thinned(job: Job) -> Rival:
    """The evenly thinned parent at the searched network's resolution, carved and taught in the same way."""
    resolution = job.run[state.SEARCHED]["architecture"]["resolution"]
    space = replace(carved_space(job), resolutions=(resolution,))
    shape = space.decode(evenly_thinned(space, job.limits)[0])
    start = adapt_parent(job, job.plan.details["parent"]).start(shape)
    return best_of(job, [(start, resolution, "Evenly thinned")])


def pruned(job: Job) -> Rival:
    """MobileNetV3-Small, adapted like the parent, cut by Torch-Pruning's global Taylor rule, and trained.

    It has the searched network's resolution and recipe, but no teacher.
    """
    import torch_pruning

    shape, views = from_document(job.run[state.SEARCHED]["architecture"]), job.run[state.VIEWS]
    side, recipe = shape.resolution, adapting(job, SMALL, job.plan.parent_epochs, views)
    model = with_new_classifier(load_pretrained(SMALL.name)[1], shape.classes, side, job.train, 0)
    fit(model, job.train, recipe, resolution=side, seed=0, label="Fine-tuning before pruning")
    example = torch.zeros(1, 3, side, side, device=job.device)
    pruner = torch_pruning.pruner.BasePruner(
        model,
        example,
        importance=torch_pruning.importance.GroupTaylorImportance(),
        global_pruning=True,
        pruning_ratio=0.9,
        max_pruning_ratio=0.85,
        iterative_steps=90,
        ignored_layers=[model.classifier, *(each.excite.reduce for each in model.blocks if each.excite)],
    )
    for step in range(90):
        if multiply_adds(model, example) <= job.limits.amounts.get("madds", shape.cost().madds):
            break
        model.zero_grad()
        batch = job.train.batch(job.train.epoch(step)[:128], side, recipe.augmentation, step)
        nn.functional.cross_entropy(model(batch.images()), batch.labels).backward()
        pruner.step()
    else:
        raise RuntimeError("Pruning did not reach the budget.")
    model.architecture = as_pruned(model)  # frozen stages are run from it
    usual = recovering(job, views)
    rates = usual.learning_rate, usual.learning_rate / 2
    starts = (Start(copy.deepcopy(model), replace(usual, learning_rate=rate)) for rate in rates)
    return best_of(job, ((each, side, f"Pruned, rate {each.recipe.learning_rate:g}") for each in starts))


def as_pruned(model: MobileNet) -> MobileArchitecture:
    sizes = (
        {"hidden": each.project.conv.in_channels, "width": each.project.conv.out_channels}
        for each in model.block_list()
    )
    return replace(
        model.architecture,
        stem=model.stem.conv.out_channels,
        stages=tuple(
            tuple(replace(each, **next(sizes)) for each in stage) for stage in model.architecture.stages
        ),
        head=model.head.conv.out_channels,
        hidden=model.classifier.in_features,
    )


@torch.no_grad()
def multiply_adds(network: nn.Module, example: torch.Tensor) -> int:
    """Counted as for our own networks: convolutions and linear layers."""
    counts = []
    hooks = [
        layer.register_forward_hook(
            lambda layer, _, output: counts.append(output.numel() * layer.weight[0].numel())
        )
        for layer in network.modules()
        if isinstance(layer, nn.Conv2d | nn.Linear)
    ]
    network(example)
    for hook in hooks:
        hook.remove()
    return sum(counts)
