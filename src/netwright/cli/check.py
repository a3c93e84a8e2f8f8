"""`netwright check`: what would be read, skipped, grouped and split."""

import json
from typing import Annotated

import typer

from netwright.cli.search import AsJson, Data, GroupColumn, ImageFolder, LabelColumn

FILES_SHOWN = 20


def check(
    data: Data,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    images: ImageFolder = None,
    seed: Annotated[int, typer.Option(help="The seed that the splits are drawn with.")] = 0,
    pretrained: Annotated[
        bool, typer.Option(help="Group images with a pretrained network, as all methods but renas do.")
    ] = True,
    as_json: AsJson = False,
) -> None:
    """Show the classes, groups, splits and skipped files of DATA, without training anything."""
    from netwright.data.dataset import open_divided, survey
    from netwright.data.listing import Reading

    found, embedder = survey(data, Reading(label_column, group_column, images)), None
    if pretrained:
        from netwright.pipeline.preview import pretrained_embedder

        embedder = pretrained_embedder(found)
    divided = open_divided(found, seed=seed, embedder=embedder)
    print(json.dumps(divided.summary(), indent=2) if as_json else divided.describe(FILES_SHOWN))
