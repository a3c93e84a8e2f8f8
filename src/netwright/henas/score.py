"""The paper's real evaluations: inherit a supernet's weights, perhaps fine-tune them, and validate."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from netwright.architectures.mobile import MobileArchitecture
from netwright.networks.calibrate import calibrate
from netwright.networks.inference import run_network
from netwright.networks.mobile import MobileNet, fold_in_place
from netwright.networks.supernet import Subnets, Supernet
from netwright.training.batches import Augmentation, Images, to_unit
from netwright.training.fit import accuracy, fit, log_losses
from netwright.training.hardware import usable_type
from netwright.training.recipe import Recipe

BATCH = 100  # as in Once-for-All's tutorial; a batch's own statistics normalise it during re-estimation


class FineTuning(NamedTuple):
    train: Images
    epochs: int
    augmentation: Augmentation
    seed: int  # the same for all candidates, so that the order of the images favours none

    def apply(self, model: MobileNet) -> None:
        """NSGANetV2's recipe, which HENAS follows."""
        recipe = Recipe(
            self.epochs, 0.01, "sgd", weight_decay=4e-5, warmup=0, clip=5.0, augmentation=self.augmentation
        )
        resolution = model.architecture.resolution
        fit(model, self.train, recipe, resolution=resolution, seed=self.seed, label="Fine-tuning a candidate")


def _batches(model: MobileNet, images: Images, dtype: torch.dtype) -> Iterator[Tensor]:
    return (to_unit(each, dtype) for each in images.centred(model.architecture.resolution, BATCH))


def calibrated(model: MobileNet, images: Images, dtype: torch.dtype = torch.float32) -> MobileNet:
    """`model` itself, once its batch norms describe `images` at its resolution."""
    calibrate(model, _batches(model, images, dtype))
    return model


class InheritedScore:
    """Thread-safe, and no evaluation changes the supernet."""

    def __init__(
        self,
        subnets: Subnets,
        supernet: Supernet,
        calibration: Images,
        validation: Images,
        tuning: FineTuning | None,
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.subnets, self.supernet = subnets, copy.deepcopy(supernet).to(device)
        self.dtype = usable_type(dtype, device)
        self.calibration, self.validation = calibration.to(device), validation.to(device)
        self.tuning = tuning and tuning._replace(train=tuning.train.to(device))

    def answers(self, architecture: MobileArchitecture) -> Tensor:
        """The subnet's logits on the validation images."""
        model = self.supernet.extract(architecture)
        if self.tuning:
            self.tuning.apply(model)
        fold_in_place(calibrated(model, self.calibration, self.dtype))
        return run_network(model.to(self.dtype), _batches(model, self.validation, self.dtype))[1]

    def __call__(
        self, candidate: Mapping[str, Any], score_to_beat: float = 0
    ) -> tuple[float, dict[str, Any]]:
        """As in the paper, every candidate is scored in full."""
        answers, images = self.answers(self.subnets.decode(candidate)), self.validation
        if not answers.isfinite().all():  # they would still have a largest entry, and so an accuracy
            raise FloatingPointError("The subnet's outputs are not finite.")
        score = accuracy(answers, images)
        return score, {"accuracy": score, "log_loss": float(images.weights @ log_losses(answers, images))}
