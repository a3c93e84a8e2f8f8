"""The default real evaluation: carve a candidate, and score it on validation images."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netwright.architectures.mobile import MobileArchitecture
from netwright.carving.carver import Carver
from netwright.carving.prefixes import Memo, Runner
from netwright.networks.mobile import MobileNet, channels_last
from netwright.networks.regression import refit
from netwright.training.batches import Images, to_unit
from netwright.training.distil import FEATURE_WEIGHT
from netwright.training.fit import accuracy, mean_and_error
from netwright.training.fixed import FixedLayers
from netwright.training.hardware import usable_type
from netwright.training.teachers import feature_variance

SCORE_NAME = "Negative loss, carved"
LABEL_SHARE = 0.5  # the rest of the target is the parent's answer, which is less noisy than a label
ROUND = 128  # images between looks at whether a candidate can still win
DOUBT = 3.0  # standard errors by which it must be behind


@torch.no_grad()
def _outputs(runner: Runner, parts: Iterable[Images]) -> tuple[Tensor, Tensor]:
    """The last stage's pooled features, and the logits."""
    features, pooled = map(torch.cat, zip(*map(runner.pooled, parts), strict=True))
    return features, runner.model.classifier(runner.model.embed(pooled)).float()


def logits(model: MobileNet, images: Images) -> Tensor:
    return FixedLayers(model).answer(map(to_unit, images.centred(model.architecture.resolution)))[1]


class CarvedScore:
    """The log loss, plus the share of the parent's features that the candidate's cannot explain.

    Training soon repairs a candidate's answers, but hardly brings back features that were cut away. They are
    taken before the head, whose width flatters a linear fit and says little about the trained network.
    """

    def __init__(
        self,
        decode: Callable[[Mapping[str, Any]], MobileArchitecture],
        parent: MobileNet,
        calibration: Images,
        validation: Images,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        parent = copy.deepcopy(parent).to(usable_type(dtype, device))
        channels_last(parent, device)
        self.decode, validation, calibration = decode, validation.to(device), calibration.to(device)
        whole = Runner(parent, parent.architecture.resolution, {}, Memo())
        self.taught, answers = _outputs(whole, calibration.split(ROUND))
        self.carver = Carver(parent, calibration, answers)
        self.rounds, self.validation = validation.split(ROUND), validation
        self.wanted, answers = _outputs(whole, self.rounds)
        labels = functional.one_hot(validation.labels, parent.architecture.classes).float()
        self.targets = torch.lerp(answers.softmax(1), labels, LABEL_SHARE)
        self.parent_losses = functional.cross_entropy(answers, self.targets, reduction="none")

    @torch.no_grad()
    def __call__(
        self, candidate: Mapping[str, Any], score_to_beat: float = -math.inf
    ) -> tuple[float, dict[str, Any]]:
        """Scoring stops, with a mark, once the candidate clearly cannot reach `score_to_beat`."""
        model, own = self.carver.carve(self.decode(candidate))
        adapter, variance = refit(own, self.taught, None), feature_variance(self.taught)
        rounds, total, weights = [], len(self.validation), self.validation.weights
        for images, wanted in zip(self.rounds, self.wanted.split(ROUND), strict=True):
            features, answers = _outputs(self.carver.runner(model), [images])
            missed = (functional.linear(features, *adapter) - wanted).square().mean(1) / variance
            rounds.append((answers, missed))
            answers, missed = map(torch.cat, zip(*rounds, strict=True))
            seen = len(answers)
            # Hard images are hard for the parent too, so the excess over its loss is what varies least.
            losses = functional.cross_entropy(answers, self.targets[:seen], reduction="none")
            excess = losses - self.parent_losses[:seen] + FEATURE_WEIGHT * missed
            mean, error = mean_and_error(excess, weights[:seen])
            score = -float(weights @ self.parent_losses) - mean
            if score + DOUBT * error * math.sqrt(1 - seen / total) < score_to_beat:
                break
        info = {"accuracy": accuracy(answers, self.validation)}
        return score, info | ({"partial": seen / total} if seen < total else {})
