"""The `netwright` command. Each subcommand imports what it needs only when it runs."""

import errno
import io
import os
import sys
from typing import Any

import typer

from netwright.cli import check, compare, cost, evaluate, predict, profile, report, search
from netwright.errors import NetwrightError
from netwright.progress import say

_UsageError: Any = typer.BadParameter.__base__  # Typer has no public name for it

app = typer.Typer(
    help="Turn labelled images and a budget into a small, trained, exported classifier.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    search.search,
    check.check,
    predict.predict,
    evaluate.evaluate,
    search.train,
    cost.cost,
    report.report,
    profile.profile,
    compare.compare,
):
    app.command()(command)


def main() -> None:
    if "OMP_WAIT_POLICY" not in os.environ:
        # By default OpenMP's threads spin for milliseconds, and on a busy machine starve the one they await.
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    for stream in sys.stdout, sys.stderr:
        # Redirected on Windows, they would be in a code page that lacks most scripts.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="netwright", standalone_mode=False))
    except _UsageError as error:
        say(f"Error: {error.format_message().rstrip('.')}. See --help.")
        sys.exit(2)
    except NetwrightError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space" if full else "check the path and its permissions"
        cause = f"{error.strerror or error} ({error.filename or 'while writing'})"
        say(f"Error: {cause}: {remedy}, then repeat the command.")
        sys.exit(1)
