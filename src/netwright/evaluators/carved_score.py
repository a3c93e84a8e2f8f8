"""The default real evaluation: carve a candidate, and score it on validation images."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from netwright.evaluators.carve import Carver
from netwright.networks.chunks import run_network
from netwright.networks.mobile import MobileNet, channels_last
from netwright.spaces.mobile import MobileArchitecture
from netwright.training.batches import Images, to_unit
from netwright.training.fit import accuracy

SCORE_NAME = "Negative log loss, carved"
LABEL_SHARE = 0.5  # the rest of the target is the parent's answer, which is less noisy than a label


def logits(model: MobileNet, images: Images) -> Tensor:
    return run_network(model, map(to_unit, images.centred(model.architecture.resolution)))[1]


class CarvedScore:
    def __init__(
        self,
        decode: Callable[[Mapping[str, Any]], MobileArchitecture],
        parent: MobileNet,
        calibration: Images,
        validation: Images,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        parent = copy.deepcopy(parent).to(dtype)
        channels_last(parent, device)
        self.decode, self.validation, calibration = decode, validation.to(device), calibration.to(device)
        self.carver = Carver(parent, calibration, logits(parent, calibration))
        labels = functional.one_hot(self.validation.labels, parent.architecture.classes).float()
        self.targets = torch.lerp(logits(parent, self.validation).softmax(1), labels, LABEL_SHARE)

    def __call__(self, candidate: Mapping[str, Any]) -> tuple[float, dict[str, Any]]:
        answers = logits(self.carver.carve(self.decode(candidate)), self.validation)
        loss = functional.cross_entropy(answers, self.targets)
        return -float(loss), {"accuracy": accuracy(answers, self.validation.labels)}
