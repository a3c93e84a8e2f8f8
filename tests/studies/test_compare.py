import csv
import itertools

import pytest
from PIL import Image

from netwright import NetwrightError
from netwright.cli.compare import compare
from netwright.studies.tables import Table

HEADER = ["id", "width", "op", "train_acc", "val_acc", "flops"]
ROWS = [
    [
        str(number),
        str(width),
        op,
        "99.5",
        f"{70 + width / 16 + 2.25 * (op == 'conv'):g}",
        str(width * 125_000),
    ]
    for number, (width, op) in enumerate(itertools.product([8, 16, 32, 64], ["conv", "pool", "skip"]))
]


@pytest.fixture
def save(tmp_path):
    def save(rows, delimiter=",", encoding="utf-8"):
        with (path := tmp_path / "table.csv").open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return path

    return save


def test_columns_are_told_apart_by_name(save):
    table = Table(save([HEADER, *ROWS]))
    assert (table.score_name, table.cost_name, table.minimize) == ("val_acc", "flops", False)
    assert table.space.genes == {"width": (8, 16, 32, 64), "op": ("conv", "pool", "skip")}
    candidate = {"width": 8, "op": "conv"}
    assert (table.score(candidate), table.space.cost(candidate)) == (72.75, 1e6)


def test_a_german_spreadsheet_reads_like_the_clean_file(save):
    clean = Table(save([HEADER, *ROWS]))
    rows = [
        [*row[:4], row[4].replace(".", ",") + " %", f"{int(row[5]):,}".replace(",", "."), ""] for row in ROWS
    ]
    total = ["Total", "", "", "", "880,5", ""]
    german = Table(save([["Ergebnisse", ""], [], HEADER, *reversed(rows), [""] * 6, total], ";", "utf-8-sig"))
    assert (german.scores, german.costs) == (clean.scores, clean.costs)


def test_a_loss_is_minimised_repeats_are_averaged_and_gaps_skipped(save):
    rows = [["a", "1"], ["a", "3"], ["b", "5"], ["b", "5"], ["b", "N/A"]]
    table = Table(save([["op", "Test Error"], *rows]))
    assert (list(table.scores.values()), table.repeats, table.skipped) == ([-2, -5], 2, 1)


def test_lists_become_genes_and_slots_past_the_depth_do_not_count(save):
    rows = [["1-2", "3-0-5-3", 1], ["1-2", "3-7-5-3", 2], ["2-1", "3-5-3-0", 5], ["2-1", "5-3-3-7", 7]]
    table = Table(save([["depths", "kernels", "top1"], *rows * 2]))
    assert sorted(table.scores.values()) == [1.5, 5, 7]
    assert table.space.genes["kernels[1]"] == (3, 5)


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([HEADER], {}, "holds no table"),
        ([["a", "b"], [1, 2], [1, 3]], {}, "--score"),
        ([["a", "acc"], [1, 2], [2, 3]], {}, "--gene"),
        ([["a", "acc"], [1, 2], [1, "good"]], {}, "Line 3 has 'good'"),
        ([["a", "acc"], [1, "1,234"], [1, "2,500"]], {}, "Line 2 has '1,234'"),
        ([["a", "acc"], [1, 2], [1, 3, 4]], {}, "Line 3 has more cells"),
        ([["acc", "acc"], [1, 2], [1, 3]], {}, "2 columns called acc"),
        ([HEADER, *ROWS], {"score": "top1"}, "no column 'top1'"),
        ([HEADER, *ROWS], {"max_cost": "500k"}, "runs from 1000000 to 8000000"),
        ([HEADER, *ROWS], {"method": ["tpe"]}, "no method 'tpe'"),
    ],
)
def test_mistakes_are_named(save, tmp_path, rows, options, message):
    with pytest.raises(NetwrightError, match=message):
        compare(save(rows), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_compare_writes_curves_that_reach_the_best_within_the_limit(save, tmp_path, capsys):
    header = [name.replace("val_acc", r"val_acc $\bad$") for name in HEADER]
    compare(save([header, *ROWS]), seeds=4, max_cost="4M", out=tmp_path)
    rows = list(csv.DictReader((tmp_path / "regret.csv").read_text().splitlines()))
    for method in "henas", "evolution", "random":
        regrets = [float(row["regret"]) for row in rows if row["method"] == method]
        assert (
            len(regrets) == 9 and regrets == sorted(regrets, reverse=True) and regrets[0] > regrets[-1] == 0
        )
    assert all(float(row["low"]) <= float(row["regret"]) <= float(row["high"]) for row in rows)
    with Image.open(tmp_path / "regret.png") as plot:
        assert plot.width > 500
    assert "Networks  9 " in capsys.readouterr().out


def test_seeds_spread_on_ray_give_the_same_curves(save, tmp_path):
    path = save([HEADER, *ROWS])
    compare(path, evaluations=5, seeds=3, out=tmp_path / "here")
    compare(path, evaluations=5, seeds=3, out=tmp_path / "spread", ray="local", workers=2)
    assert (tmp_path / "spread" / "regret.csv").read_text() == (tmp_path / "here" / "regret.csv").read_text()
