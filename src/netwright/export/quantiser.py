"""Full-integer quantisation that MobileNetV3 survives, for model.tflite and model.int8.onnx alike.

Integer kernels take one scale for a whole tensor, but MobileNetV3's channels differ a hundredfold in range.
So each channel is stretched to fill the 256 levels, and the weights that read it undo the stretch.

    unit    what one level of a channel is worth in the float network: its grid's scale times its stretch
"""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from netwright.architectures.integer import WEIGHTED, Step, integer_steps
from netwright.export.integer import LOGISTIC, PIXELS, Grid, Layer
from netwright.export.runtime import to_input
from netwright.networks.build import Network

BATCH, CORRECTING_IMAGES = 16, 64
LEVELS, WEIGHT_LEVELS = 255, 127
HEADROOM, POOLED_HEADROOM = 1.1, 1.3  # new images reach further, above all where each gives only one value
FLOORS = {"relu": 0.0, "hardswish": -3.0, "silu": -7.0}  # all inputs below give the same output
SIGMOID_INPUT = Grid(0.05, 0)  # beyond ±6.4 the rounded sigmoid no longer changes
MOST_STRETCH = 1000  # a channel that was silent in calibration may wake later
MOST_MULTIPLIER = 16  # from a sum of products to a level; kernels overflow or refuse far above it
WEIGHT_RATE, BIAS_RATE = 0.005, 0.03  # of a repair, in levels


@dataclass
class _Rounding:
    grid: Grid
    units: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        units, zero = self.units.view(-1, 1, 1), self.grid.zero
        return _rounded((values / units).clamp(-128 - zero, 127 - zero)) * units

    @property
    def stretch(self) -> Tensor:
        return self.units / self.grid.scale


@dataclass
class _Filter:
    """Its weights and bias are in levels, not yet rounded, so that one learning rate suits them all."""

    weights: Tensor
    bias: Tensor  # in levels of the output
    multipliers: Tensor  # for each output, from a sum of products of levels to its own levels
    worth: Tensor  # of one level of each weight, in the float network

    def whole(self) -> Tensor:
        return _rounded(self.weights.clamp(-WEIGHT_LEVELS, WEIGHT_LEVELS))


def _rounded(values: Tensor) -> Tensor:
    """The gradient passes as if nothing were rounded."""
    return values + (values.round() - values).detach() if values.requires_grad else values.round()


def _filled(lowest: Tensor, highest: Tensor, zero: int | None = None) -> tuple[int, Tensor]:
    """The zero point that all channels share, which makes their units finest, and those units."""
    choices = [zero + 128] if zero is not None else range(1, LEVELS) if lowest.any() else [0]
    below = torch.tensor(choices)[:, None]
    units = torch.maximum(highest / (LEVELS - below), -lowest / below.clamp(min=1))
    units = units.clamp(min=float((highest - lowest).max()) / LEVELS / MOST_STRETCH + 1e-9)
    best = units.log().sum(1).argmin()
    return int(below[best]) - 128, units[best]


class Quantiser:
    """A network as its integer steps, run in float with every rounding simulated."""

    @torch.no_grad()
    def __init__(self, model: Network, images: np.ndarray) -> None:
        """`images` are training images as `Classifier.probabilities` takes them: uint8 NHWC."""
        self.steps = integer_steps(model.architecture)
        self.colour = (model.standardise.mean * 255).round().clamp(0, 255) / 255
        self._exact = self._float_weights(model)
        self._roundings = self._calibrate(images)
        self._filters = {at: self._filter(at) for at in self._exact}
        self._correct_biases(images[:CORRECTING_IMAGES])

    def _float_weights(self, model: Network) -> dict[int, tuple[Tensor, Tensor]]:
        layers, exact = model.folded_layers(), dict[int, tuple[Tensor, Tensor]]()
        for at, step in enumerate(self.steps, 1):
            if step.kind not in WEIGHTED:
                continue
            count = step.shape[2]
            weights, bias = (torch.ones(count), torch.zeros(count)) if step.kind == "gate" else next(layers)
            weights = weights.reshape(count, step.reads, step.kernel, step.kernel)
            if not exact:
                weights = weights / model.standardise.deviation
                bias = bias - (weights * model.standardise.mean).sum((1, 2, 3))
            exact[at] = (weights / 6, bias / 6 + 0.5) if step.activation == "hardsigmoid" else (weights, bias)
        return exact

    def _compute(self, step: Step, sources: list[Tensor], weights: tuple[Tensor, Tensor] | None) -> Tensor:
        source = sources[0]
        if weights:
            groups = source.shape[1] // step.reads
            return functional.conv2d(source, *weights, step.stride, step.margins[0], groups=groups)
        match step.kind:
            case "frame":
                margins = (0, 0, *step.margins) if step.axis == 2 else step.margins
                return functional.pad(source - self.colour, margins) + self.colour
            case "pad":
                return functional.pad(source, step.margins * 2)
            case "logistic":
                return source.sigmoid()
            case "multiply":
                return source * sources[1]
            case "add":
                return source + sources[1]
            case "mean":
                return functional.avg_pool2d(source, source.shape[2])
            case "join":
                return torch.cat(sources, 1)
        return source

    def _run(
        self,
        images: np.ndarray,
        rounds: bool,
        watch: Callable[[int, Tensor], Tensor] = lambda at, values: values,
    ) -> Tensor:
        """The logits. `watch` sees each step's output before its activation and its rounding."""
        last = {source: at for at, step in enumerate(self.steps, 1) for source in step.sources}
        held = {0: torch.from_numpy(to_input(images)).contiguous(memory_format=torch.channels_last)}
        for at, step in enumerate(self.steps, 1):
            weights = self._exact.get(at)
            if weights and rounds:
                own = self._filters[at]
                weights = own.whole() * own.worth, own.bias * self._roundings[at].units
            values = watch(at, self._compute(step, [held[source] for source in step.sources], weights))
            if rounds:
                values = self._roundings[at](values)  # saturating does the work of both activations below
            elif step.activation in ("relu", "hardsigmoid"):
                values = values.clamp(0, None if step.activation == "relu" else 1)
            held = {place: each for place, each in held.items() if last[place] > at} | {at: values}
        return values.flatten(1)

    def _ranges(self, images: np.ndarray) -> list[Tensor]:
        """For the input and each step, the lowest and the highest value to provide for in each channel."""
        extremes: list[list[Tensor]] = [[] for _ in self.steps]

        def watch(at: int, values: Tensor) -> Tensor:
            extremes[at - 1].append(torch.stack([-values.amin((0, 2, 3)), values.amax((0, 2, 3))]))
            return values

        for batch in _batches(images):
            self._run(batch, rounds=False, watch=watch)
        ranges = [torch.empty(0)]
        for step, seen in zip(self.steps, extremes, strict=True):
            headroom = POOLED_HEADROOM if step.shape[0] == 1 else HEADROOM
            below, above = headroom * torch.stack(seen).amax(0).clamp(min=0)
            lowest = (-below).clamp(min=FLOORS.get(step.activation or "", -math.inf))
            ranges.append(torch.stack([lowest, above]))
        return ranges

    def _calibrate(self, images: np.ndarray) -> list[_Rounding]:
        ranges, steps = self._ranges(images), list(enumerate(self.steps, 1))
        # Sums have no weights to undo a stretch, so all the terms of a chain of them share one rounding.
        chains = {at: {at} for at, _ in steps}
        for at, step in steps:
            if step.kind == "add":
                chain = {at}.union(*(chains[source] for source in step.sources))
                chains |= dict.fromkeys(chain, chain)
        joined = {source for step in self.steps if step.kind == "join" for source in step.sources}
        roundings = [_Rounding(PIXELS, torch.full([self.colour.numel()], PIXELS.scale))]
        for at, step in steps:
            sources, ones = [roundings[source] for source in step.sources], torch.ones(step.shape[2])
            spans = torch.cat([ranges[each] for each in chains[at]])
            lowest, highest = spans.amin(0), spans.amax(0)
            if step.kind in ("view", "frame", "pad", "reshape"):
                rounding = sources[0]
            elif step.kind == "join":
                rounding = _Rounding(sources[0].grid, torch.cat([each.units for each in sources]))
            elif step.kind == "logistic" or step.activation == "sigmoid":
                grid = LOGISTIC if step.kind == "logistic" else SIGMOID_INPUT
                rounding = _Rounding(grid, grid.scale * ones)
            elif step.activation == "hardsigmoid":
                rounding = _Rounding(PIXELS, highest.clamp(1 / 16, 1) / LEVELS)
            elif step.kind in ("mean", "multiply") or at == len(steps) - 1:
                stretch = (
                    ones
                    if step.kind in WEIGHTED
                    else math.prod((each.stretch for each in sources), start=ones)
                )
                zero, scale = _filled((lowest / stretch).min()[None], (highest / stretch).max()[None])
                scale = scale if step.kind in WEIGHTED else scale.clamp(min=sources[0].grid.scale / 100)
                rounding = _Rounding(Grid(float(scale), zero), scale * stretch)
            else:
                zero, units = _filled(lowest, highest, 0 if at in joined else None)
                if step.shape[0] == 1:  # one value an image is too few to trust a narrow range
                    units = units.clamp(min=float(units.median()) / 2)
                rounding = _Rounding(Grid(1.0, zero), units)
            roundings.append(rounding)
        return roundings

    def _filter(self, at: int) -> _Filter:
        (weights, bias), step, units = self._exact[at], self.steps[at - 1], self._roundings[at].units
        read = self._roundings[step.sources[0]].units.view(-1, step.reads)
        ratios = (read.repeat_interleave(len(units) // len(read), 0) / units[:, None])[..., None, None]
        weights, bias = weights * ratios, bias / units
        # A nearly dead filter must not get so fine a scale that its bias overflows.
        multipliers = torch.maximum(weights.abs().amax((1, 2, 3)) / WEIGHT_LEVELS, (bias.abs() + 1) / 2**22)
        each = multipliers.clamp_(max=MOST_MULTIPLIER).view(-1, 1, 1, 1)
        return _Filter(weights / each, bias, multipliers, each / ratios)

    def _correct_biases(self, images: np.ndarray) -> None:
        """Give each channel the mean that it has in the float network, from the first step to the last."""
        means = {}

        def note(at: int, values: Tensor) -> Tensor:
            means[at] = values.mean((0, 2, 3))
            return values

        def correct(at: int, values: Tensor) -> Tensor:
            if self.steps[at - 1].kind not in ("convolution", "depthwise"):
                return values
            error = means[at] - values.mean((0, 2, 3))
            self._filters[at].bias += error / self._roundings[at].units
            return values.add_(error.view(-1, 1, 1))

        self._run(images, rounds=False, watch=note)
        self._run(images, rounds=True, watch=correct)

    @torch.no_grad()
    def logits(self, images: np.ndarray, *, rounds: bool = True) -> np.ndarray:
        return torch.cat([self._run(batch, rounds) for batch in _batches(images)]).numpy()

    @torch.enable_grad()
    def repaired(self, batches: Iterable[np.ndarray], count: int) -> Quantiser:
        """Quantisation-aware training: a copy that has learnt the float logits of `count` batches."""
        mended = copy.deepcopy(self)
        trained = [own for at, own in mended._filters.items() if self.steps[at - 1].kind != "gate"]
        groups = [
            {"params": [own.weights.requires_grad_() for own in trained], "lr": WEIGHT_RATE},
            {"params": [own.bias.requires_grad_() for own in trained], "lr": BIAS_RATE},
        ]
        optimiser = torch.optim.Adam(groups, eps=1e-12)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, count)
        for batch in batches:
            wanted = torch.from_numpy(self.logits(batch, rounds=False))
            optimiser.zero_grad()
            functional.mse_loss(mended._run(batch, rounds=True), wanted).backward()
            optimiser.step()
            schedule.step()
        return mended

    @torch.no_grad()
    def layers(self) -> list[Layer]:
        layers, nothing = [], np.empty(0)
        colour = (self.colour.flatten() * 255 + PIXELS.zero).round().numpy().astype(np.int8)
        for at, step in enumerate(self.steps, 1):
            grid = self._roundings[at].grid
            if own := self._filters.get(at):
                scales = own.multipliers * grid.scale / self._roundings[step.sources[0]].grid.scale
                bias = (own.bias / own.multipliers).round().clamp(-(2**30), 2**30).int()
                layers.append(Layer(step, grid, own.whole().char().numpy(), scales.numpy(), bias.numpy()))
            else:
                layers.append(
                    Layer(step, grid, colour if step.kind == "frame" else nothing, nothing, nothing)
                )
        return layers


def _batches(images: np.ndarray) -> Iterator[np.ndarray]:
    return (images[start : start + BATCH] for start in range(0, len(images), BATCH))
