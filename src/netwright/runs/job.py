"""The inputs that every stage of a run is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from netwright.architectures.limits import Limits
from netwright.data.dataset import Dataset, Labelled, Survey, open_dataset
from netwright.data.division import Division
from netwright.runs.folder import Run
from netwright.runs.plan import Plan
from netwright.runs.settings import Settings
from netwright.seeds import derive_seed
from netwright.training.batches import Images
from netwright.training.team import ALONE, Team


@dataclass(frozen=True)
class Job:
    run: Run
    settings: Settings
    plan: Plan
    limits: Limits
    dataset: Dataset
    device: torch.device
    team: Team = ALONE
    deadline: float | None = None  # on the monotonic clock, for a run with a time limit that has just begun

    @cached_property
    def train(self) -> Images:
        return split_images(self.dataset, self.dataset.train, self.plan, self.device)

    @cached_property
    def validation(self) -> Images:
        return split_images(self.dataset, self.dataset.validation, self.plan, self.device)

    @property
    def for_gpu(self) -> bool:
        return self.device.type == "cuda" if self.plan.for_gpu is None else self.plan.for_gpu

    def seed(self, *step: int | str) -> int:
        return derive_seed(self.settings.seed, *step)


def planned_dataset(data: Survey, plan: Plan, division: Callable[[Labelled], Division]) -> Dataset:
    levelled = data.with_levels((plan.levels[0], plan.levels[1]) if plan.levels else None)
    return open_dataset(levelled, max_side=plan.side, centred=bool(plan.crop_fraction), division=division)


def trained_rows(data: Dataset, plan: Plan) -> np.ndarray:
    return np.union1d(data.train, data.validation) if plan.last_pass else data.train


def split_images(data: Dataset, rows: np.ndarray, plan: Plan, device: torch.device) -> Images:
    return Images(data.pixels, data.labels, rows, device, plan.crop_fraction or 1, plan.balanced)
