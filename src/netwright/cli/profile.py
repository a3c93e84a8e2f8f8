"""`netwright profile`: measure how fast this device runs networks, for a search elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

from netwright.errors import NetwrightError


def profile(
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the profile, as JSON.")],
    threads: Annotated[int, typer.Option(help="How many threads the runtime may use for one image.")] = 1,
    tflite: Annotated[
        bool,
        typer.Option("--tflite", help="Time int8 networks in LiteRT, and not float ones in onnxruntime."),
    ] = False,
) -> None:
    """Time networks on this device for some 20 seconds. Give the file to `search --latency-profile`."""
    from netwright.export.latency import LITERT, ONNXRUNTIME, measure_profile

    if out.exists():
        raise NetwrightError(f"{out} already exists: delete it, or give another name with --out.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        measured = measure_profile(threads, runtime=LITERT if tflite else ONNXRUNTIME)
        measured.save(out)
    except OSError as error:
        raise NetwrightError(f"Cannot write {out} ({error.strerror}): give another --out.") from error
    print(
        f"Wrote {out}: {measured.networks} networks timed on {measured.describe()}, "
        f"and fitted with a median error of {measured.median_error:.1%}."
    )
