"""The error that users are meant to see."""

from importlib import import_module
from types import ModuleType


class NetwrightError(ValueError):
    """A mistake that the user can mend. The message is one line with the cause and the remedy."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise NetwrightError(
            f'This needs the {extra} extra: run pip install ".[{extra}]" in your Netwright checkout.'
        ) from error
