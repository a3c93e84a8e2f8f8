import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from photos import QUICK, draw, write_photos

import netwright as nw
from netwright.runs import state
from netwright.runs.folder import Run


def splits(result):
    with (result.folder / "splits.csv").open(encoding="utf-8-sig") as file:
        return {Path(row["path"]).parts[-2:]: row["split"] for row in csv.DictReader(file)}


def test_a_run_on_more_images_and_classes_keeps_the_splits_and_trains_on(finished, photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "data")
    for path in write_photos(tmp_path / "new", 15, seed=9).glob("*/*"):
        path.rename(data / path.parent.name / f"new-{path.name}")
    (data / "dark").mkdir()
    for number in range(30):
        draw("disc", np.random.default_rng(number)).point(lambda level: 255 - level).save(
            data / "dark" / f"{number}.png"
        )
    options = QUICK | {"evaluations": None, "epochs": None}
    result = nw.search(data, out=tmp_path / "run", reuse=finished.folder, **options)
    before, after = splits(finished), splits(result)
    order = ["train", "validation", "test"].index
    assert all(order(after[image]) <= order(split) for image, split in before.items())
    assert {after[image] for image in after.keys() - before.keys()} == {"train", "validation", "test"}
    assert result.evaluations == 1 and result.architecture == finished.architecture | {"classes": 4}
    run = Run(result.folder)
    for role in state.SEARCHED, state.STOCK:
        assert len(run[role]["curve"]) < run[state.PLAN]["epochs"] / 3
    assert result.test_accuracy > 0.8


def test_a_given_test_split_that_the_earlier_run_trained_on_is_refused(finished, photos, tmp_path):
    write_photos(tmp_path / "data" / "train", 12, seed=9)
    shutil.copytree(photos, tmp_path / "data" / "test")
    with pytest.raises(nw.NetwrightError, match="has learnt from images that are now held out"):
        nw.search(tmp_path / "data", out=tmp_path / "run", reuse=finished.folder, **QUICK)
    assert not (tmp_path / "run").exists()
