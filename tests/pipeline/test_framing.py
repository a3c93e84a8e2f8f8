import json

import numpy as np
import pytest
from photos import QUICK, SHAPES, draw, netwright
from PIL import Image

import netwright as nw
from netwright.data.dataset import survey
from netwright.pipeline.intake import open_afresh
from netwright.runs.plan import Plan
from netwright.runs.settings import Settings


def write_wide(folder, is_central, convert=lambda image: image):
    """Three times as wide as high. A central shape has others on both sides, and an outer one has none."""
    generator = np.random.default_rng(0)
    for number in range(150):
        noise = Image.fromarray(generator.integers(0, 90, (40, 40, 3), np.uint8))
        own = draw(SHAPES[number % 3], generator)
        left, right = (draw(generator.choice(SHAPES), generator) for _ in range(2))
        thirds = [left, own, right] if is_central else [own, noise, noise][:: generator.choice([-1, 1])]
        (folder / SHAPES[number % 3]).mkdir(parents=True, exist_ok=True)
        convert(Image.fromarray(np.hstack(thirds))).save(folder / SHAPES[number % 3] / f"{number}.png")
    return folder


def test_evidence_near_an_edge_in_a_narrow_range_of_16_bits_is_learnt_and_predicted(tmp_path):
    data = write_wide(
        tmp_path / "data",
        False,
        lambda each: Image.fromarray(np.asarray(each.convert("L"), np.uint16) + 7700),
    )
    result = nw.search(data, out=tmp_path / "run", **QUICK | {"evaluations": 2, "epochs": 4})
    assert result.crop_fraction is None and result.test_accuracy > 0.85
    rows = json.loads(netwright("predict", result.folder, data, "--json").stdout)
    assert np.mean([f"/{row['label']}/" in row["path"] for row in rows]) > 0.85


@pytest.mark.parametrize(("crop", "fraction"), [(None, 1), ("whole", None)])
def test_the_centre_is_taken_where_it_is_clearly_better_unless_the_user_objects(tmp_path, crop, fraction):
    plan, _ = open_afresh(survey(write_wide(tmp_path, True)), Plan(32, 1), Settings(crop=crop))
    assert plan.crop_fraction == fraction


def test_the_centre_and_plain_accuracy_on_request(photos):
    plan, _ = open_afresh(survey(photos), Plan(32, 1), Settings(crop="centre", objective="accuracy"))
    assert (plan.crop_fraction, plan.balanced) == (1, False)
    with pytest.raises(nw.NetwrightError, match="give whole or centre"):
        Settings(crop="middle")


def test_the_users_own_validation_images_are_never_trained_on(finished):
    plan, data = open_afresh(survey(finished.folder / "splits.csv"), Plan(32, 1), Settings(seed=5))
    assert finished.trained_on_validation and not plan.last_pass
    assert len(data.test) == finished.test_images
