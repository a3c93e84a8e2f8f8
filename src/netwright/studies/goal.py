"""What a study looks for, and how a result is read."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from netwright.errors import NetwrightError
from netwright.studies.trial import Trial

Direction = Literal["maximize", "minimize"]
Info = Mapping[str, Any] | None


@dataclass(frozen=True)
class Goal:
    direction: Direction = "maximize"
    limits: Mapping[str, float] = field(default_factory=dict)  # the most that each entry of `info` may be

    def __post_init__(self) -> None:
        if self.direction not in ("maximize", "minimize"):
            raise NetwrightError(f"direction is {self.direction!r}: give 'maximize' or 'minimize'.")
        if not isinstance(self.limits, Mapping) or not all(
            isinstance(name, str) and isinstance(limit, Real) and math.isfinite(limit)
            for name, limit in self.limits.items()
        ):
            raise NetwrightError(
                f'limits is {self.limits!r}: give names and numbers, as in {{"latency": 3.0}}.'
            )
        object.__setattr__(self, "limits", {name: float(limit) for name, limit in self.limits.items()})

    @property
    def sign(self) -> int:
        """A score times this is better the higher it is."""
        return 1 if self.direction == "maximize" else -1

    def is_met(self, trial: Trial) -> bool:
        return trial.state == "complete" and all(
            trial.info[name] <= most for name, most in self.limits.items()
        )

    def result(self, score: float, info: Info) -> dict[str, Any]:
        """The fields of a trial that has this score."""
        info = _plain(info)
        if not _is_finite(score, "The score"):
            return failure(f"The score was {float(score)}.", info)
        for name in self.limits:
            if name not in info:
                raise NetwrightError(
                    f"The study limits {name!r}: give its measured value in the result's info."
                )
            if not _is_finite(info[name], f"The measured {name}"):
                return failure(f"The measured {name} was {info[name]}.", info)
        return {"state": "complete", "score": float(score), "info": info}


def failure(reason: str | BaseException, info: Info = None) -> dict[str, Any]:
    """The fields of a trial that has failed."""
    text = f"{type(reason).__name__}: {reason}" if isinstance(reason, BaseException) else str(reason)
    return {"state": "failed", "reason": " ".join(text.split()), "info": _plain(info)}


def _is_finite(number: float, name: str) -> bool:
    try:
        return math.isfinite(number)
    except (TypeError, ValueError, RuntimeError) as error:  # the last two come from torch
        raise NetwrightError(f"{name} is {number!r:.60}: give one number.") from error


def _plain(info: Info) -> dict[str, Any]:
    """A copy as it would come back from the store. NumPy and torch values become plain ones."""
    try:
        return json.loads(json.dumps(dict(info or {}), default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError) as error:
        raise NetwrightError(f"Cannot keep this info ({error}): give a dict that JSON can hold.") from error
