"""The search methods by name."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

from netwright.errors import NetwrightError
from netwright.studies.baselines import Evolution, Random
from netwright.studies.henas import Henas
from netwright.studies.published_henas import PaperHenas
from netwright.studies.strategy import Strategy

METHODS: Mapping[str, type] = {
    "henas": Henas,
    "henas-paper": PaperHenas,
    "evolution": Evolution,
    "random": Random,
}
_KINDS = {bool: (bool, "true or false"), int: (Integral, "a whole number"), float: (Real, "a number")}


def make_strategy(method: str, options: Mapping[str, Any]) -> Strategy:
    if method not in METHODS:
        raise NetwrightError(f"There is no method {method!r}: use one of {', '.join(METHODS)}.")
    types: dict[str, type] = {option.name: type(option.default) for option in fields(METHODS[method])}
    for name, value in options.items():
        if name not in types:
            raise NetwrightError(f"{method} has no option {name!r}: it takes {', '.join(types) or 'none'}.")
        kind, wanted = _KINDS[types[name]]
        if not isinstance(value, kind):
            raise NetwrightError(f"The option {name} is {value!r}: give it {wanted}.")
    return METHODS[method](**{name: types[name](value) for name, value in options.items()})
