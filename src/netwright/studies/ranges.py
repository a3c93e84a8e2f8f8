"""Genes that are ranges of numbers.

Like a choice, a value has a whole number for its code. With a step that is its index. Without one it is the
64 bits of the float, so that every value is kept exactly; the bits of UNUSED are a NaN, which no range holds.
A value's position runs from 0 to 1 on the range's scale, and is what the search methods vary.
"""

import math
import struct
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from netwright.errors import NetwrightError

_FLOAT, _BITS = struct.Struct("d"), struct.Struct("q")
MOST_STEPS = 2**52  # past this, floats cannot tell neighbours apart


@dataclass(frozen=True)
class Range:
    """What `Float` and `Int` share."""

    kind: ClassVar[type]
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        for name in ("low", "high") if self.step is None and self.kind is float else ("low", "high", "step"):
            number = getattr(self, name)
            if not isinstance(number, Real) or not math.isfinite(number):
                raise NetwrightError(f"{self} needs a finite number for `{name}`.")
            if self.kind is int and number % 1:
                raise NetwrightError(f"{self} needs a whole number for `{name}`: or use Float.")
            object.__setattr__(self, name, self.kind(number))
        if self.low > self.high:
            raise NetwrightError(f"{self} runs backwards: give the lower end first.")
        if self.step is not None and not (self.high - self.low) / MOST_STEPS < self.step:
            raise NetwrightError(f"{self} has no step or too many: give it a larger one.")
        if self.log and self._ends[0] <= 0:
            raise NetwrightError(f"{self} reaches zero, which has no logarithm: raise `low`, or drop `log`.")

    @cached_property
    def count(self) -> float:
        """How many values there are."""
        if self.step:
            return math.floor(round((self.high - self.low) / self.step, 9)) + 1
        return math.inf if self.low < self.high else 1

    def value(self, code: int) -> float:
        if not self.step:
            return _FLOAT.unpack(_BITS.pack(code))[0]
        value = self.low + code * self.step
        # Rounded, so that three steps of 0.1 make 0.3.
        return value if self.kind is int else min(round(value, self._decimals), self.high)

    def index(self, value: Any) -> int:
        """The code of a value. As for a tuple, one that the range does not hold is a ValueError."""
        if isinstance(value, Real) and self.low <= (number := float(value)) <= self.high:
            if not self.step:
                return _BITS.unpack(_FLOAT.pack(number + 0.0))[0]  # the sum turns -0.0 into 0.0
            code = round((number - self.low) / self.step)
            if code < self.count and abs(self.value(code) - number) <= 1e-6 * self.step:
                return code
        raise ValueError(value)

    def positions(self, codes: np.ndarray) -> np.ndarray:
        values = self.low + codes * float(self.step) if self.step else codes.astype(np.int64).view(np.float64)
        start, end = map(self._scaled, self._ends)
        return (self._scaled(values) - start) / (end - start or 1)

    def codes(self, positions: np.ndarray) -> np.ndarray:
        """The nearest values. A position past an end is that end."""
        start, end = map(self._scaled, self._ends)
        values = start + (end - start) * positions
        values = np.clip(np.exp(values) if self.log else values, self.low, self.high)
        if self.step:
            return np.minimum(np.rint((values - self.low) / self.step), self.count - 1).astype(np.int64)
        return (np.where(positions <= 0, self.low, np.where(positions >= 1, self.high, values)) + 0.0).view(
            np.int64
        )

    @cached_property
    def _ends(self) -> tuple[float, float]:
        """Half a step out, so that the first and the last value are drawn as often as their neighbours."""
        if not self.step:
            return self.low, self.high
        return self.low - self.step / 2, self.low + (self.count - 0.5) * self.step

    @cached_property
    def _decimals(self) -> int:
        return 12 - math.floor(math.log10(self.step or 1))

    def _scaled(self, values: Any) -> Any:
        return np.log(values) if self.log else values


@dataclass(frozen=True)
class Float(Range):
    """A gene that takes any number from `low` to `high`, both included.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Search on a logarithmic scale, as suits a learning rate. `low` must then be above zero.
        step: Take only `low`, `low + step` and so on.

    Raises:
        NetwrightError: If the ends are not finite numbers in order, or do not suit `log` or `step`.

    Example:
        >>> import netwright as nw
        >>> space = nw.Space({"rate": nw.Float(1e-4, 1e-1, log=True), "dropout": nw.Float(0, 0.5)})
    """

    kind = float


@dataclass(frozen=True)
class Int(Range):
    """A gene that takes any whole number from `low` to `high`, both included.

    Args:
        low: The smallest value.
        high: The largest value.
        log: Search on a logarithmic scale, as suits a width. `low` must then be above zero.
        step: Take only `low`, `low + step` and so on.

    Raises:
        NetwrightError: If the ends are not whole numbers in order, or do not suit `log` or `step`.

    Example:
        >>> import netwright as nw
        >>> space = nw.Space({"units": nw.Int(8, 4096, log=True), "width": nw.Int(16, 256, step=8)})
    """

    kind = int
    _: KW_ONLY
    step: int = 1
