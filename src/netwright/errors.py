"""The error that users are meant to see, and the ones that are turned into it."""

import re
from importlib import import_module
from types import ModuleType

# In the words of CUDA, of torch's CPU allocator on Unix and on Windows, of cuBLAS and cuDNN, and of C++.
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|alloc_failed|bad_alloc", re.I)


class NetwrightError(ValueError):
    """A mistake that the user can mend. The message is one line with the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch's errors all derive from RuntimeError, and most tell their cause only in their message."""
    return (
        isinstance(error, MemoryError)
        or type(error).__name__ == "OutOfMemoryError"
        or (isinstance(error, RuntimeError) and bool(_NO_MEMORY.search(str(error))))
    )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise NetwrightError(
            f'This needs the {extra} extra: run pip install ".[{extra}]" in your Netwright checkout.'
        ) from error
