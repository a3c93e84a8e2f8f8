"""`netwright cost`: what an architecture, or a .tflite file, costs."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from netwright.cli.search import AsJson
from netwright.errors import NetwrightError
from netwright.units import format_count

MOST_TIMED_PARAMS = 200_000_000


def cost(
    architecture: Annotated[
        Path,
        typer.Argument(
            metavar="ARCH.json", help="An architecture file, a run's folder, or a .tflite file from one."
        ),
    ],
    latency_profile: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Predict the latency on that device, and time nothing."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a network's multiply-adds, parameters, latency, and RAM and flash as a .tflite file."""
    is_file = architecture.suffix == ".tflite"
    costs = (_of_file if is_file else _of_architecture)(architecture, latency_profile)
    if as_json:
        print(json.dumps(costs, indent=2))
        return
    madds, params = costs["madds"], costs["params"]
    print(f"Multiply-adds  {format_count(madds)} ({madds:,}) at {costs['resolution']} px")
    print(f"Parameters     {format_count(params)} ({params:,}) with {costs['classes']:,} classes")
    print(f"Latency        {costs['latency_ms']:.2f} ms, {costs['latency']}")
    print(f"Tensor arena   {costs['arena_bytes']:,} bytes in TFLite Micro")
    print(f".tflite file   {costs['tflite_bytes']:,} bytes" + " at most, without the labels" * (not is_file))


def _measured(content: bytes) -> dict[str, Any]:
    from netwright.export.latency import THREADS, cpu_name, measure_latency
    from netwright.export.session import is_tflite

    where = f"measured on {THREADS} thread of {cpu_name()}" + " in LiteRT" * is_tflite(content)
    return {"latency_ms": measure_latency(content, seconds=0.3), "latency": where}


def _of_file(path: Path, latency_profile: Path | None) -> dict[str, Any]:
    from netwright.export.runtime import Classifier
    from netwright.export.tflite import read_arena_bytes

    if latency_profile:
        raise NetwrightError(
            "A profile predicts from an architecture: give the run's folder in place of the file."
        )
    model = Classifier(path)
    content = model.path.read_bytes()
    return {
        "madds": model.facts["madds"],
        "params": model.facts["params"],
        "resolution": model.size,
        "classes": len(model.labels),
        **_measured(content),
        "arena_bytes": read_arena_bytes(content),
        "tflite_bytes": len(content),
    }


def _of_architecture(path: Path, latency_profile: Path | None) -> dict[str, Any]:
    from netwright.architectures.documents import read_architecture
    from netwright.architectures.footprint import estimated_arena, tflite_bytes
    from netwright.architectures.mobile import MobileArchitecture
    from netwright.export.graph import timing_graph
    from netwright.export.latency import LatencyProfile

    shape = read_architecture(path)
    if latency_profile:
        if not isinstance(shape, MobileArchitecture):
            raise NetwrightError(
                "A profile cannot predict a wired network: run `netwright cost` on the device."
            )
        profile = LatencyProfile.load(latency_profile)
        timing = {"latency_ms": profile.predict(shape), "latency": f"predicted for {profile.describe()}"}
    elif (params := shape.cost().params) > MOST_TIMED_PARAMS:
        raise NetwrightError(
            f"This network has {format_count(params)} parameters, and {format_count(MOST_TIMED_PARAMS)} "
            "is the most that can be timed: make it smaller."
        )
    else:
        timing = _measured(timing_graph(shape))
    return {
        **shape.cost()._asdict(),
        "resolution": shape.resolution,
        "classes": shape.classes,
        **timing,
        "arena_bytes": estimated_arena(shape),
        "tflite_bytes": tflite_bytes(shape),
    }
