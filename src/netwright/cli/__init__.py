"""The `netwright` command. Each subcommand imports what it needs only when it runs."""

import errno
import sys

import typer

from netwright.cli import check, cost, evaluate, predict, profile, report, search
from netwright.errors import NetwrightError
from netwright.progress import say

app = typer.Typer(
    help="Turn labelled images and a budget into a small, trained, exported classifier.",
    no_args_is_help=True,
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
):
    app.command()(command)


def main() -> None:
    try:
        app()
    except NetwrightError as error:
        say(f"Error: {error}")
        sys.exit(1)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space" if full else "check the path and its permissions"
        cause = f"{error.strerror or error} ({error.filename or 'while writing'})"
        say(f"Error: {cause}: {remedy}, then repeat the command.")
        sys.exit(1)
