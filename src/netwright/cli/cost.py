"""`netwright cost`: what an architecture costs."""

import json
from pathlib import Path
from typing import Annotated

import typer

from netwright.cli.search import AsJson
from netwright.errors import NetwrightError
from netwright.units import format_count

MOST_TIMED_PARAMS = 200_000_000


def cost(
    architecture: Annotated[
        Path, typer.Argument(metavar="ARCH.json", help="An architecture file, or a run's folder.")
    ],
    latency_profile: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Predict the latency on that device, and time nothing."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print an architecture's multiply-adds, parameters and latency."""
    from netwright.architectures.documents import read_architecture
    from netwright.architectures.mobile import MobileArchitecture
    from netwright.export.graph import timing_graph
    from netwright.export.latency import THREADS, LatencyProfile, cpu_name, measure_latency

    shape = read_architecture(architecture)
    madds, params = shape.cost()
    if latency_profile:
        if not isinstance(shape, MobileArchitecture):
            raise NetwrightError(
                "A profile cannot predict a wired network: run `netwright cost` on the device."
            )
        profile = LatencyProfile.load(latency_profile)
        latency, where = profile.predict(shape), f"predicted for {profile.describe()}"
    elif params > MOST_TIMED_PARAMS:
        raise NetwrightError(
            f"This network has {format_count(params)} parameters, and {format_count(MOST_TIMED_PARAMS)} "
            "is the most that can be timed: make it smaller."
        )
    else:
        latency, where = (
            measure_latency(timing_graph(shape), seconds=0.3),
            f"measured on {THREADS} thread of {cpu_name()}",
        )
    if as_json:
        counts = {"madds": madds, "params": params, "resolution": shape.resolution, "classes": shape.classes}
        print(json.dumps({**counts, "latency_ms": latency, "latency": where}, indent=2))
        return
    print(f"Multiply-adds  {format_count(madds)} ({madds:,}) at {shape.resolution} px")
    print(f"Parameters     {format_count(params)} ({params:,}) with {shape.classes:,} classes")
    print(f"Latency        {latency:.2f} ms, {where}")
