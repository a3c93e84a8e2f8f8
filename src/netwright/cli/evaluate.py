"""`netwright evaluate`: how a finished model does on other data."""

import json
from typing import Annotated

import typer

from netwright.cli.predict import Model
from netwright.cli.search import AsJson, GroupColumn, ImageFolder, LabelColumn


def evaluate(
    model: Model,
    data: Annotated[str, typer.Argument(help="Labelled images, in any form that `search` takes.")],
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    images: ImageFolder = None,
    as_json: AsJson = False,
) -> None:
    """Print a model's accuracy and mean recall on DATA, without the images that it was trained on."""
    from netwright.data.listing import Reading
    from netwright.pipeline.evaluation import evaluate_model

    document, text = evaluate_model(model, data, Reading(label_column, group_column, images))
    print(json.dumps(document, indent=2) if as_json else text)
