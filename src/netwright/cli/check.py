"""`netwright check`: what would be read, skipped and split."""

import json
from typing import Annotated

import typer

FILES_SHOWN = 20


def check(
    data: Annotated[
        str, typer.Argument(help="A folder, archive, CSV, .npz or parquet file, or a dataset's name.")
    ],
    seed: Annotated[int, typer.Option(help="The seed that the splits are drawn with.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Show the classes, splits, duplicates and skipped files of DATA, without training anything."""
    from netwright.data.dataset import open_dataset
    from netwright.data.decoding import CHECK_SIDE

    dataset = open_dataset(data, seed=seed, max_side=CHECK_SIDE)
    print(json.dumps(dataset.summary(), indent=2) if as_json else dataset.describe(FILES_SHOWN))
