"""Counts, sizes and durations as people type and read them."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from netwright.errors import NetwrightError

_COUNT_UNITS = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "b": 1e9}
_MILLISECOND_UNITS = {"": 1.0, "ms": 1.0, "us": 1e-3, "µs": 1e-3, "s": 1e3}
_BYTE_UNITS = {"": 1.0, "b": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_SECOND_UNITS = {"s": 1.0, "sec": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}
# A comma or an underscore only ever groups thousands: "1,5M" is refused rather than guessed.
_QUANTITY = re.compile(r"((?:\d{1,3}(?:[,_]\d{3})+|\d*\.?\d+)(?:e[+-]?\d{1,2})?)\s*(\D*)")


def _parse(value: str | float, units: dict[str, float], least: float, example: str) -> float:
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if match and (amount := float(match[1].replace(",", "")) * units.get(match[2], 0)) >= least:
        return amount
    raise NetwrightError(f"Cannot read the limit {value!r}: give a positive amount such as {example}.")


def parse_count(value: str | float) -> int:
    return round(_parse(value, _COUNT_UNITS, 1, "30M, 1.5M or 500k"))


def parse_bytes(value: str | float) -> int:
    """A bare "k" is refused: data sheets mean 1,024 by it, and file managers 1,000."""
    return round(_parse(value, _BYTE_UNITS, 1, "256KiB (of 1,024 bytes), 400KB (of 1,000) or 2MB"))


def parse_milliseconds(value: str | float) -> float:
    return _parse(value, _MILLISECOND_UNITS, 1e-6, "3ms or 500us")


def parse_seconds(value: str | float) -> float:
    """A number from Python is seconds. Text needs its unit, since "10" may as well mean minutes."""
    units = _SECOND_UNITS | ({} if isinstance(value, str) else {"": 1.0})
    return _parse(value, units, 1e-3, "90s, 10m or 1.5h")


def format_count(count: float) -> str:
    """Three significant digits: 29.8M, 512k."""
    rounded = float(f"{count:.3g}")
    for unit, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= scale:
            return f"{rounded / scale:g}{unit}"
    return f"{rounded:g}"


def exact_count(count: int) -> str:
    """As short as it can be without rounding: 30M, 29876543."""
    return short if parse_count(short := format_count(count)) == count else str(count)


def exact_bytes(count: int) -> str:
    """As short as it can be without rounding: 256KiB, 400KB, 98496."""
    whole = [
        f"{count // scale}{unit}"
        for unit in ("MiB", "MB", "KiB", "KB")
        if count % (scale := parse_bytes(f"1{unit}")) == 0
    ]
    return whole[0] if whole else str(count)


class Unit(NamedTuple):
    """How amounts of one kind are read, and written so that they read back the same."""

    parse: Callable[[str | float], float]
    write: Callable[[float], str]


COUNT = Unit(parse_count, lambda amount: exact_count(math.ceil(amount)))
MILLISECONDS = Unit(parse_milliseconds, lambda amount: f"{amount:g}ms")
BYTES = Unit(parse_bytes, lambda amount: exact_bytes(math.ceil(amount)))
