"""`netwright report`: rebuild a run's report."""

from pathlib import Path
from typing import Annotated

import typer


def report(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Rebuild DIR/report.html, also while the run is under way."""
    from netwright.pipeline.reporting import rebuild_report

    print(rebuild_report(folder))
