"""The hard limits of a run, as one number: the largest share of any limit that a network takes."""

from dataclasses import dataclass

from netwright.architectures.mobile import MobileArchitecture
from netwright.errors import NetwrightError
from netwright.export.latency import LatencyProfile
from netwright.units import format_count

LATENCY_MARGIN = 0.95  # room for the profile's error, so that most winners pass when they are timed


@dataclass(frozen=True)
class Limits:
    madds: int | None = None
    params: int | None = None
    latency: float | None = None  # milliseconds
    profile: LatencyProfile | None = None

    def load(self, architecture: MobileArchitecture) -> float:
        cost = architecture.cost()
        shares = [used / limit for used, limit in zip(cost, (self.madds, self.params), strict=True) if limit]
        if self.latency and self.profile:
            shares.append(self.profile.predict(architecture) / (LATENCY_MARGIN * self.latency))
        return max(shares, default=0.0)

    def require_room(self, smallest: MobileArchitecture) -> None:
        for name, limit, least in zip(
            ("madds", "params"), (self.madds, self.params), smallest.cost(), strict=True
        ):
            if limit and limit < least:
                raise NetwrightError(
                    f"No network fits --max-{name} {format_count(limit)}: the smallest possible value for "
                    f"this data is {least} ({format_count(least)})."
                )
        if self.latency and self.profile and self.load(smallest) > 1:
            fastest = 1.01 * self.profile.predict(smallest) / LATENCY_MARGIN
            raise NetwrightError(
                f"No network fits --max-latency {self.latency:g}ms on {self.profile.describe()}: "
                f"the smallest possible value is {fastest:.3g}ms."
            )
