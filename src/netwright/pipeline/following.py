"""What the later processes of a `torchrun` do: train whatever the first one trains, and write nothing."""

from dataclasses import dataclass, replace
from typing import Any

from netwright.data.dataset import open_dataset
from netwright.data.sources import Source
from netwright.errors import NetwrightError
from netwright.pipeline.settings import Settings
from netwright.training.batches import Images
from netwright.training.fit import Trainer
from netwright.training.hardware import choose_device, keep_freed_memory
from netwright.training.team import join_team, own_device


@dataclass(frozen=True)
class Briefing:
    """How the leader has read the data. It comes before any `Trainer`, and the result's document last."""

    side: int
    crop_fraction: float
    fingerprint: str


def follow(source: Source, settings: Settings) -> dict[str, Any]:
    device = own_device(choose_device(settings.device))
    team = join_team(device)
    keep_freed_memory()
    if not isinstance(briefing := team.receive(device), Briefing):
        return briefing  # the run was finished before
    data = open_dataset(source, seed=settings.seed, max_side=briefing.side)
    if data.fingerprint != briefing.fingerprint:
        raise NetwrightError(
            f"Process {team.rank} reads other images than the first: give every machine the same data."
        )
    train, validation = (
        Images(data.pixels, data.labels, rows, device, briefing.crop_fraction)
        for rows in (data.train, data.validation)
    )
    while isinstance(message := team.receive(device), Trainer):
        for _ in replace(message, train=train, validation=validation, team=team).losses():
            pass
    return message
