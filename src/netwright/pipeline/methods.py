"""The registry of methods. It names their modules and imports none, so that `--help` needs no torch."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from netwright.errors import NetwrightError
from netwright.runs.settings import GIVEN, Settings, flag

if TYPE_CHECKING:
    from netwright.architectures.limits import Limits
    from netwright.data.dataset import Survey
    from netwright.runs.job import Job
    from netwright.runs.plan import Plan


class Stages(Protocol):
    """What a method's module defines."""

    def plan(self, settings: Settings, data: Survey, limits: Limits, gpu: bool) -> Plan:
        """Settle the defaults. Raise for whatever would stop the run later: nothing is written yet."""

    def run(self, job: Job) -> None:
        """Train a network in the role "searched", and perhaps others as "stock" and "control"."""


@dataclass(frozen=True)
class Method:
    module: str  # which defines the `Stages`
    refuses: tuple[str, ...] = ()  # arguments of `netwright.search` that mean nothing to it
    carves: bool = False  # if so it has a default budget, and each of several budgets reuses the one before

    def stages(self) -> Stages:
        return cast(Stages, import_module(self.module))


_CARVING = Method("netwright.carving.method", carves=True)
METHODS = {
    "henas": _CARVING,
    "henas-paper": Method("netwright.henas.method", refuses=("time",)),
    "renas": Method(
        "netwright.renas.method",
        refuses=(
            "max_latency",
            "latency_profile",
            "weights",
            "evaluations",
            "batch",
            "workers",
            "ray",
            "reuse",
            "time",
        ),
    ),
    "evolution": _CARVING,
    "random": _CARVING,
}


def named_method(name: str) -> Method:
    if name not in METHODS:
        raise NetwrightError(f"There is no method {name!r}: use one of {', '.join(METHODS)}.")
    return METHODS[name]


def method_of(settings: Settings) -> Method:
    """The method that the settings name, if it takes them all."""
    method = Method("netwright.pipeline.given") if settings.method == GIVEN else named_method(settings.method)
    for name in method.refuses:
        if settings.by_option()[name] is not None:
            raise NetwrightError(f"{flag(name)} does not apply to --method {settings.method}: leave it out.")
    return method
