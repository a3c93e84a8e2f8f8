"""The hard limits that a user can set. Each is one entry of `LIMITS`, from which its option follows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from netwright.architectures.footprint import estimated_arena, onnx_bytes, tflite_bytes
from netwright.architectures.mobile import MobileArchitecture
from netwright.errors import NetwrightError
from netwright.units import BYTES, COUNT, MILLISECONDS, Unit

DEFAULT_MADDS = 30_000_000  # the budget of a user who gives none


class Profile(Protocol):
    """What is known of a device's speed."""

    @property
    def threads(self) -> int: ...

    @property
    def runtime(self) -> str: ...

    def predict(self, architecture: MobileArchitecture) -> float: ...

    def describe(self) -> str: ...


@dataclass(frozen=True)
class Target:
    """Where the network is to run, as far as a measure depends on that."""

    profile: Profile | None = None
    tflite: bool = False  # whether the file that ships is model.tflite, and not model.onnx
    label_bytes: int = 0  # that the names of the classes take in that file


ANYWHERE = Target()


@dataclass(frozen=True)
class Limit:
    """The entry NAME gives `--max-NAME` to the command, and `max_NAME` to `netwright.search`."""

    help: str
    unit: Unit
    measure: Callable[[Any, Target], float]  # of an architecture; the search calls it thousands of times
    margin: float = 1.0  # share of the limit that the measure may reach, if it is only a prediction
    follows_resolution: bool = True  # whether smaller images lower the measure


def _predicted_latency(architecture: MobileArchitecture, target: Target) -> float:
    assert target.profile is not None
    return target.profile.predict(architecture)


def _file_bytes(architecture: MobileArchitecture, target: Target) -> float:
    return (tflite_bytes if target.tflite else onnx_bytes)(architecture) + target.label_bytes


LIMITS = {
    "madds": Limit(
        "Multiply-adds for one image; 30M if no limit is given.",
        COUNT,
        lambda architecture, target: architecture.cost().madds,
    ),
    "params": Limit(
        "Parameters, such as 1M.",
        COUNT,
        lambda architecture, target: architecture.cost().params,
        follows_resolution=False,
    ),
    "latency": Limit(
        "Time for one image on one thread, such as 3ms.", MILLISECONDS, _predicted_latency, margin=0.95
    ),
    "ram": Limit(
        "TFLite Micro's tensor arena, such as 256KiB (1 KiB is 1,024 bytes, 1 KB 1,000). Implies --tflite.",
        BYTES,
        lambda architecture, target: estimated_arena(architecture),
    ),
    "size": Limit(
        "Bytes of model.tflite if that is written, and otherwise of model.onnx, such as 400KiB.",
        BYTES,
        _file_bytes,
        follows_resolution=False,
    ),
}


def read_limits(arguments: Mapping[str, Any]) -> dict[str, float]:
    """From arguments such as `max_madds="30M"`. One that is None sets no limit."""
    if unknown := arguments.keys() - {f"max_{name}" for name in LIMITS}:
        raise TypeError(f"There is no argument {min(unknown)!r}.")
    given = {name: arguments.get(f"max_{name}") for name in LIMITS}
    return {name: LIMITS[name].unit.parse(value) for name, value in given.items() if value is not None}


@dataclass(frozen=True)
class Limits:
    """The limits of one run, by their names in `LIMITS`."""

    amounts: Mapping[str, float] = field(default_factory=dict)
    target: Target = ANYWHERE

    @property
    def on_memory(self) -> bool:
        """Whether RAM or flash is limited."""
        return "ram" in self.amounts or "size" in self.amounts

    def _shares(self, architecture: Any) -> Iterator[float]:
        for name, amount in self.amounts.items():
            yield LIMITS[name].measure(architecture, self.target) / (LIMITS[name].margin * amount)

    def share_used(self, architecture: Any) -> float:
        """The largest share of any limit that a network takes. It fits if this is at most 1."""
        return max(self._shares(architecture), default=0.0)

    def admit(self, architecture: Any) -> bool:
        return all(share <= 1 for share in self._shares(architecture))

    def only(self, wanted: Callable[[str], bool]) -> Limits:
        return replace(self, amounts={name: each for name, each in self.amounts.items() if wanted(name)})

    def on_resolution(self) -> Limits:
        """Those that bear on the choice of a resolution."""
        return self.only(lambda name: LIMITS[name].follows_resolution)

    def require_room(self, smallest: Any) -> None:
        for name, amount in self.amounts.items():
            limit = LIMITS[name]
            if (least := limit.measure(smallest, self.target) / limit.margin) > amount:
                # A prediction is rounded up, so that the value that is named does fit.
                least = least if limit.margin == 1 else float(f"{1.01 * least:.3g}")
                raise NetwrightError(
                    f"No network fits --max-{name} {limit.unit.write(amount)}: the smallest possible value "
                    f"for this data and these settings is {limit.unit.write(least)}."
                )
