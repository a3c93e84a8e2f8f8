import csv
import itertools

import pytest

from netwright import NetwrightError
from netwright.studies.tables import Table

GRID = list(itertools.product([16, 32, 64], [1, 2, 3], [1, 2, 4]))
QUALITY = [round(0.5 + width / 640 + depth / 17 + third / 300, 4) for width, depth, third in GRID]
WIDTHS, DEPTHS, THIRD = zip(*GRID, strict=True)
NOISE = [index * 7 % 29 for index in range(len(GRID))]


@pytest.fixture
def read(tmp_path):
    """A table of widths, depths and these columns."""

    def read(columns, delimiter=",", **options):
        columns = {"width": WIDTHS, "depth": DEPTHS} | columns
        with (path := tmp_path / "table.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([columns, *zip(*columns.values(), strict=True)])
        return Table(path, **options)

    return read


@pytest.mark.parametrize(
    ("names", "minimize"),
    [
        ("val_mse,Test RMSE,valLoss,top1_error,Top-1 err (%),NLL,brier_score,cross_entropy,error_rate", True),
        ("accuracy,Top-1 (%),acc@1,val_f1,mIoU,mean_test_score,acc_cifar10,AUC", False),
    ],
)
def test_a_known_metric_has_its_direction(read, names, minimize):
    for name in names.split(","):
        table = read({"k": THIRD, name: QUALITY})
        assert (table.score_name, table.minimize) == (name, minimize)


@pytest.mark.parametrize("name", ["val_regret", "test", "neg_log_loss", "acc_drop", "anomaly_score"])
def test_any_other_direction_is_asked_for(read, name):
    with pytest.raises(NetwrightError, match="add --maximize or --minimize"):
        read({"k": THIRD, name: QUALITY})
    assert max(read({"k": THIRD, name: QUALITY}, minimize=True).scores.values()) == -min(QUALITY)


def test_a_split_alone_is_an_accuracy_only_if_it_rises_with_cost(read):
    columns = {"k": THIRD, "svhn_test": QUALITY, "mnist_val": NOISE, "svhn_flops": WIDTHS}
    assert (read(columns).score_name, read(columns).minimize) == ("svhn_test", False)
    with pytest.raises(NetwrightError, match="--minimize"):
        read(columns | {"svhn_test": [1 - each for each in QUALITY]})


@pytest.mark.parametrize(
    ("other", "score"),
    [("loss", "acc"), ("top5", "top1"), ("train_acc", "acc"), ("acc", "val_acc"), ("acc_std", "acc")],
)
def test_the_usual_score_is_preferred(read, other, score):
    assert read({"k": THIRD, other: NOISE, score: QUALITY}).score_name == score


@pytest.mark.parametrize("pair", [("val_acc", "test_acc"), ("mse", "mae"), ("accuracy", "mean_iou")])
def test_rival_scores_are_asked_about(read, pair):
    with pytest.raises(NetwrightError, match=f"name one of {', '.join(pair)} with --score"):
        read({"k": THIRD, pair[0]: NOISE, pair[1]: QUALITY})


SETTINGS = "top_k lora_rank rank time_steps loss_weight val_split memory_size init_std op_name precision"


@pytest.mark.parametrize("name", SETTINGS.split())
def test_a_setting_is_a_gene_whatever_words_its_name_holds(read, name):
    table = read({name: THIRD, "accuracy": QUALITY})
    assert (table.score_name, table.cost_name) == ("accuracy", None)
    assert (table.gene_names, len(table.scores)) == (["width", "depth", name], 27)


def test_a_choice_of_loss_is_a_gene(read):
    losses = [{1: "ce", 2: "focal", 4: "hinge"}[each] for each in THIRD]
    assert read({"loss": losses, "acc": QUALITY}).space.genes["loss"] == ("ce", "focal", "hinge")


@pytest.mark.parametrize("name", ["seed", "shuffle_seed", "Run ID", "fold"])
def test_replicates_are_averaged(read, name):
    table = read({name: THIRD, "wall_time": [each % 3 for each in NOISE], "joules": NOISE, "acc": QUALITY})
    assert (table.gene_names, table.repeats) == (["width", "depth"], 18)


@pytest.mark.parametrize(
    ("name", "cells"), [("lr", NOISE), ("epoch", THIRD), ("time_steps", [each % 5 for each in NOISE])]
)
def test_a_column_that_may_be_a_gene_is_asked_about(read, name, cells):
    with pytest.raises(NetwrightError, match=f"give --gene width --gene depth, and also --gene {name} if"):
        read({name: cells, "acc": QUALITY})
    assert read({name: cells, "acc": QUALITY}, genes=["width", "depth"]).repeats == 18


@pytest.mark.parametrize(
    ("cell", "cost"),
    [
        ("0.16M", 16e4),
        ("8.2 M", 82e5),
        ("160k", 16e4),
        ("1.2 GFLOPs", 12e8),
        ("15 MMac", 15e6),
        ("250us", 0.25),
    ],
)
def test_costs_may_have_units(read, cell, cost):
    assert set(read({"k": THIRD, "acc": QUALITY, "cost": [cell] * 27}).costs.values()) == {cost}


def test_infinite_scores_are_left_out_and_an_infinite_choice_is_kept(read):
    clips = ["inf" if each == 4 else each for each in THIRD]
    table = read({"clip": clips, "loss": ["inf", "-Infinity", "∞", *QUALITY[3:]]})
    assert (table.skipped, table.space.genes["clip"]) == (3, ("1", "2", "inf"))


def test_the_whole_table_shows_its_decimal_mark(read):
    columns = {"k": THIRD, "params": [f"{width}.000" for width in WIDTHS]}
    commas = [str(each).replace(".", ",") for each in QUALITY]
    assert set(read(columns | {"acc": commas}, ";").costs.values()) == {16_000, 32_000, 64_000}
    assert set(read(columns | {"acc": QUALITY}).costs.values()) == {16, 32, 64}
    for undecided in {"acc": NOISE}, {"acc": commas, "loss": QUALITY}:
        with pytest.raises(NetwrightError, match=r"Line 2 has '16\.000' under params"):
            read(columns | undecided, ";")


def test_optunas_table_gives_its_parameters_and_finished_trials(read):
    columns = {
        "number": range(27),
        "value": QUALITY,
        "duration": ["0 days 00:00:01.5"] * 27,
        "params_loss_weight": THIRD,
        "params_rate": NOISE,
        "user_attrs_flops": WIDTHS,
        "user_attrs_train_acc": NOISE,
        "state": ["PRUNED", "FAIL", *["COMPLETE"] * 25],
    }
    with pytest.raises(NetwrightError, match="whether a higher value is better"):
        read(columns)
    table = read(columns, minimize=False)
    assert (table.score_name, table.cost_name, table.skipped) == ("value", "user_attrs_flops", 2)
    assert table.gene_names == ["params_loss_weight", "params_rate"]
    with pytest.raises(NetwrightError, match="name one of values_0, values_1 with --score"):
        read({"number": range(27), "values_0": QUALITY, "values_1": NOISE, "params_k": THIRD})
