"""What the later processes of a `torchrun` do: train whatever the first one trains, and write nothing."""

from dataclasses import dataclass, replace
from typing import Any

from netwright.data.dataset import Labelled, survey
from netwright.data.division import Division
from netwright.data.sources import Source
from netwright.errors import NetwrightError
from netwright.runs.job import planned_dataset, split_images
from netwright.runs.plan import Plan
from netwright.runs.settings import Settings
from netwright.training.fit import Trainer
from netwright.training.hardware import choose_device, freed_memory_kept
from netwright.training.team import join_team, own_device


@dataclass(frozen=True)
class Briefing:
    """How the leader has read the data. It comes before any `Trainer`, and the result's document last."""

    plan: Plan
    division: Division
    fingerprint: str


@freed_memory_kept()
def follow(source: Source, settings: Settings) -> dict[str, Any]:
    device = own_device(choose_device(settings.device))
    team = join_team(device)
    if not isinstance(briefing := team.receive(device), Briefing):
        return briefing  # the run was finished before

    def division(usable: Labelled) -> Division:
        if usable.fingerprint != briefing.fingerprint:
            raise NetwrightError(
                f"Process {team.rank} reads other images than the first: give every machine the same data."
            )
        return briefing.division

    data = planned_dataset(survey(source, settings.reading), briefing.plan, division)
    validation = split_images(data, data.validation, briefing.plan, device)
    while isinstance(message := team.receive(device), Trainer):
        train = split_images(data, message.train, briefing.plan, device)  # type: ignore[arg-type]
        for _ in replace(message, train=train, validation=validation, team=team).losses():
            pass
    return message
