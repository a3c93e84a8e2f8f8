"""What the user asked for, checked, and the part of it that a resumed run must share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

from netwright.architectures.documents import Architecture, digest
from netwright.architectures.limits import LIMITS
from netwright.data.listing import Reading
from netwright.errors import NetwrightError, import_extra
from netwright.networks.checkpoints import weights_identity

GIVEN = "given"  # the method of a run that trains the user's own architecture
CHOICES = {"crop": ("whole", "centre"), "objective": ("recall", "accuracy")}
RANGES = {
    "evaluations": (1, 1_000_000),
    "batch": (1, 4096),
    "epochs": (1, 100_000),
    "seed": (0, 2**63 - 1),
    "workers": (1, 4096),
}
# These change where or how much is computed, but nothing that has been computed already.
FREE_ON_RESUME = ("evaluations", "device", "workers", "ray", "control", "int8", "tflite")
READING = ("label_column", "group_column", "images")  # a resumed run compares what they lead to


@dataclass(frozen=True)
class Settings:
    method: str = "henas"
    limits: Mapping[str, float] = field(default_factory=dict)  # by their names in `LIMITS`
    latency_profile: Path | None = None
    weights: str | None = None
    evaluations: int | None = None
    batch: int | None = None
    epochs: int | None = None
    time: float | None = None  # seconds for the whole job
    seed: int = 0
    device: str = "auto"
    workers: int | None = None
    ray: str | None = None
    reuse: Path | None = None
    mirror: bool | None = None
    turn: bool | None = None
    crop: str | None = None
    objective: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    images: Path | None = None
    control: bool = False
    int8: bool = False
    tflite: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)
    architecture: Architecture | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise NetwrightError(f"{flag(name)} is {value!r}: give {' or '.join(choices)}.")
        for name, (least, most) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
                raise NetwrightError(
                    f"{flag(name)} is {value!r}: give a whole number from {least} to {most:,}."
                )
            object.__setattr__(self, name, None if value is None else int(value))  # NumPy's are not JSON
        if self.time and self.epochs:
            raise NetwrightError("--time decides the number of epochs: leave out one of --time and --epochs.")
        if self.ray:
            import_extra("ray", "ray")
        if self.tflite or "ram" in self.limits:
            import_extra("ai_edge_litert", "tflite")
            object.__setattr__(self, "tflite", True)
        if self.latency_profile and "latency" not in self.limits:
            raise NetwrightError("--latency-profile needs a limit to apply: add --max-latency.")

    @property
    def reading(self) -> Reading:
        return Reading(self.label_column, self.group_column, self.images)

    def views(self, harmless: Collection[str]) -> dict[str, bool]:
        """Whether images are mirrored, flipped and turned: as the user asked, or else if `harmless`."""
        asked = {"mirror": self.mirror, "flip": self.mirror is not False and self.turn, "turn": self.turn}
        return {name: name in harmless if wish is None else wish for name, wish in asked.items()}

    def by_option(self) -> dict[str, Any]:
        """Each value under the name of its argument, the limits among them."""
        limits = {f"max_{name}": self.limits.get(name) for name in LIMITS}
        return limits | {name: value for name, value in vars(self).items() if name != "limits"}

    def identity(self) -> dict[str, Any]:
        """Files count by their content and `reuse` by its presence, so that they may be moved."""
        identity = {
            name: value for name, value in self.by_option().items() if name not in FREE_ON_RESUME + READING
        }
        return identity | {
            "weights": self.weights and weights_identity(self.weights),
            "latency_profile": self.latency_profile and weights_identity(str(self.latency_profile)),
            "tflite": self.tflite if "size" in self.limits else None,  # it decides which file is limited
            "reuse": self.reuse and "given",
            "options": ", ".join(f"{name}={value}" for name, value in sorted(self.options.items())) or None,
            "architecture": self.architecture and digest(self.architecture),
        }

    def arguments(self) -> list[str]:
        """The options of a command that asks for the same."""
        words = []
        for name, value in self.by_option().items():
            if name == "options":
                words += [word for key, each in value.items() for word in ("--set", f"{key}={each}")]
            elif name == "architecture" or value == GIVEN or value == getattr(Settings, name, None):
                continue
            elif name == "time":
                words += ["--time", f"{value:g}s"]
            elif isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words += [flag(name), str(value)]
        return words


def flag(name: str) -> str:
    return {"options": "--set", "architecture": "architecture"}.get(name, "--" + name.replace("_", "-"))


def require_same(stored: Mapping[str, Any], given: Mapping[str, Any], folder: Path) -> None:
    def shown(value: Any) -> str:
        return "not set" if value is None else str(value)

    changes = [
        f"{flag(name)} was {shown(stored.get(name))} and is now {shown(value)}"
        for name, value in given.items()
        if stored.get(name) != value
    ]
    if changes:
        raise NetwrightError(
            f"{folder} holds a run with other settings ({'; '.join(changes)}): "
            "repeat its command to resume it, or give another --out."
        )
