"""Regret curves as a plot and as a CSV file."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from netwright.files import whole_file, write_bytes
from netwright.report.charts import STYLE
from netwright.studies.compare import Curve


def write_regret_table(path: Path, curves: Mapping[str, Curve]) -> None:
    lines = ["method,evaluations,regret,low,high"]
    for method, curve in curves.items():
        for count, row in enumerate(zip(curve.mean, curve.low, curve.high, strict=True), 1):
            lines.append(",".join([method, str(count), *(f"{value:.6g}" for value in row)]))
    write_bytes(path, "\n".join([*lines, ""]).encode())


def write_regret_plot(path: Path, curves: Mapping[str, Curve], title: str, score: str) -> None:
    with matplotlib.style.context(["default", STYLE]):
        figure = Figure((7, 4.2), layout="constrained")
        axes = figure.add_subplot(title=title, xlabel="Evaluations", ylabel=f"Regret in {score}")
        for method, curve in curves.items():
            counts = np.arange(1, len(curve.mean) + 1)
            (line,) = axes.plot(counts, curve.mean, label=method)
            axes.fill_between(counts, curve.low, curve.high, color=line.get_color(), alpha=0.15, linewidth=0)
        # Logarithmic, so that late differences show, but linear near zero, which a method can reach.
        small = max(curve.mean[0] for curve in curves.values()) / 100 or 1.0
        axes.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(small)), linscale=0.5)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.set_ylim(bottom=0)
        axes.legend(frameon=False)
        with whole_file(path) as partial:
            figure.savefig(partial, format="png", dpi=160)
