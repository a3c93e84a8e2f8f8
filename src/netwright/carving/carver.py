"""Carving: cut a candidate out of an ordered parent, and refit what follows each cut by least squares."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from netwright.architectures.mobile import MobileArchitecture
from netwright.carving.prefixes import Memo, Runner, shared_prefixes
from netwright.networks.inference import growth
from netwright.networks.kernels.tiling import apply_chunked
from netwright.networks.mobile import MBConv, MobileNet, activate, folded_skeleton, pool, set_weights
from netwright.networks.regression import refit, rows
from netwright.training.batches import Images

# A projection is fitted on as many images as give this many rows for each of its inputs. Large early
# maps need few images; squeeze-excite has only one row an image, and needs more.
ROWS_PER_CHANNEL = 24
KEPT_RESOLUTIONS = 3  # as many as a search has; the parent's activations at each take hundreds of MB
FEWEST_IMAGES, FEWEST_FOR_EXCITE = 24, 96


class Carved(NamedTuple):
    model: MobileNet  # folded; its early blocks may belong to other candidates too
    features: Tensor  # its last stage's, pooled, of the calibration images


@dataclass(frozen=True)
class _Trace:
    """What one of the parent's blocks computes on the images that it is fitted on."""

    outputs: Tensor
    reduced: Tensor | None = None  # squeeze-excite's two layers, before their activations
    expanded: Tensor | None = None
    mean_gates: Tensor | None = None


@dataclass(frozen=True)
class _Targets:
    """The parent on the calibration images at one resolution."""

    traces: list[_Trace]
    hidden: Tensor | None  # the layer before the classifier, before its activation


def _sliced(parent: MobileNet, architecture: MobileArchitecture, origins: list[int]) -> MobileNet:
    """The folded candidate, holding the leading channels of each of the parent's layers."""
    model = folded_skeleton(architecture)
    model.standardise = parent.standardise
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            path = name.split(".")
            if path[0] == "blocks":
                path[1] = str(origins[int(path[1])])
            weight, bias = parent.get_submodule(".".join(path)).parameters()
            outputs, inputs = layer.weight.shape[:2]
            set_weights(layer, weight[:outputs, :inputs].clone(), bias[:outputs].clone())
    return model


def _refit(layer: nn.Conv2d | nn.Linear, features: Tensor, targets: Tensor, inherits: bool = True) -> None:
    old = layer.weight
    weight, bias = refit(rows(features), rows(targets[:, : len(old)]), old.flatten(1) if inherits else None)
    weight = weight.contiguous().view(*weight.shape, *old.shape[2:])
    set_weights(layer, weight.to(old.dtype), bias.to(old.dtype))


def _image_counts(parent: MobileArchitecture, resolution: int) -> list[int]:
    counts, size = [FEWEST_IMAGES], -(-resolution // 2)
    for stage in parent.stages:
        size = -(-size // stage[0].stride)
        needed = ROWS_PER_CHANNEL * max(block.hidden for block in stage) // size**2
        fewest = FEWEST_FOR_EXCITE if stage[0].squeeze and size < resolution // 4 else 0
        counts += [max(counts[-1], needed, fewest)] * len(stage)
    return counts[1:]


def _trace(block: MBConv, inputs: Tensor) -> _Trace:
    hidden = apply_chunked(block.filtered, inputs, growth(block))
    if (excite := block.excite) is None:
        return _Trace(block.projected(hidden, inputs))
    gates, reduced = excite.gates(hidden), excite.reduce(pool(hidden))
    expanded = excite.expand(activate(excite.activation, reduced.clone()))
    return _Trace(block.projected(hidden.mul_(gates), inputs), reduced, expanded, gates.mean(0))


def _fit_block(block: MBConv, inputs: Tensor, own: _Trace, wanted: Tensor) -> Tensor:
    """Refit `block` to give `wanted` from the candidate's `inputs`, and return what it then gives."""
    hidden = apply_chunked(block.filtered, inputs, growth(block))
    if block.excite is not None and own.reduced is not None and own.expanded is not None:
        pooled = pool(hidden)
        _refit(block.excite.reduce, pooled, own.reduced)
        _refit(block.excite.expand, block.excite.squeezed(pooled), own.expanded)
        hidden *= block.excite.gates(hidden)
    elif own.mean_gates is not None:
        block.project.conv.weight.mul_(own.mean_gates[: hidden.shape[1]])
    wanted = wanted[:, : block.project.conv.out_channels]
    _refit(block.project.conv, hidden, wanted - inputs if block.residual else wanted)
    return block.projected(hidden, inputs)


class Carver:
    """`carve` is a pure function of the parent, the images and the architecture, and is thread-safe."""

    def __init__(self, parent: MobileNet, calibration: Images, answers: Tensor) -> None:
        """`parent` is folded and ordered; `answers` are the logits to aim at on the calibration images."""
        self.parent, self.calibration, self.answers = parent, calibration, answers
        self._targets: dict[int, _Targets] = {}
        self._lock, self._memo = threading.Lock(), Memo()

    def _run_parent(self, resolution: int) -> _Targets:
        parent, images, features, traces = self.parent, self.calibration, None, []
        runner = Runner(parent, resolution, {}, self._memo)
        for at, count in enumerate(_image_counts(parent.architecture, resolution)):
            traces.append(_trace(parent.block_list()[at], runner.features(at, images, count, features)))
            features = traces[-1].outputs
        return _Targets(traces, parent.hidden(runner.pooled(images, features)[1]) if parent.hidden else None)

    def runner(self, model: MobileNet) -> Runner:
        """For a network that `carve` made."""
        return Runner(model, model.architecture.resolution, shared_prefixes(model.architecture), self._memo)

    @torch.no_grad()
    def carve(self, architecture: MobileArchitecture) -> Carved:
        with self._lock:
            if architecture.resolution not in self._targets:
                if len(self._targets) == KEPT_RESOLUTIONS:
                    self._targets.clear()
                self._targets[architecture.resolution] = self._run_parent(architecture.resolution)
            targets = self._targets[architecture.resolution]
        origins, start = [], 0
        for stage, whole in zip(architecture.stages, self.parent.architecture.stages, strict=True):
            origins += [start + block.origin for block in stage]
            start += len(whole)
        model, first = _sliced(self.parent, architecture, origins), 0
        runner, features = self.runner(model), None

        def fit_blocks(places: Sequence[int]) -> nn.Module:
            nonlocal features
            for at in places:
                # A block also stands in for the skipped ones after it.
                own, wanted = (
                    targets.traces[origins[at]],
                    targets.traces[[*origins, start][at + 1] - 1].outputs,
                )
                inputs = runner.features(at, self.calibration, len(wanted), features)
                features = _fit_block(model.block_list()[at], inputs, own, wanted)
            return nn.ModuleList(model.blocks[at] for at in places)

        for end, prefix in runner.prefixes.items():
            fitted = self._memo.get(prefix, partial(fit_blocks, range(first, end)))
            for at, block in enumerate(fitted.children(), first):
                model.blocks[at] = block
            first, features = end, None
        fit_blocks(range(first, len(origins)))
        last, pooled = runner.pooled(self.calibration, features)
        if model.hidden is not None and targets.hidden is not None:
            _refit(model.hidden, pooled, targets.hidden)
        inherits = (model.hidden is None) == (targets.hidden is None)
        _refit(model.classifier, model.embed(pooled), self.answers, inherits)
        return Carved(model, last)
