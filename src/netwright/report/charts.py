"""The report's charts, as SVG. They hold numbers only: users' names are left to the browser to set."""

import base64
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netwright.report.content import Candidate, Estimate, Network, ReportContent, Search
from netwright.units import format_count

# Blue and orange stay apart for colour-blind readers. The page's style sheet takes them from here.
COLOURS = {"searched": "#1d5fd1", "stock": "#d9730d", "faint": "#9db8e6", "grey": "#7b8494", "ink": "#1b2230"}
HALF, FULL = 4.6, 9.5  # inches; a whole row of the page is FULL
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "netwright",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["Inter", "Segoe UI", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "text.color": "#3b4454",
    "axes.labelcolor": "#3b4454",
    "axes.edgecolor": "#c9ced8",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#edeff3",
    "xtick.color": "#5b6474",
    "ytick.color": "#5b6474",
    **{f"{axis}tick.{kind}.size": 0 for axis in "xy" for kind in ("major", "minor")},
}
# The limits that candidates are measured in: the attribute that holds the measure, and its label.
COSTS = {
    "madds": ("madds", "Multiply-adds per image"),
    "latency": ("latency_ms", "Milliseconds per image"),
    "params": ("params", "Parameters"),
}


@dataclass
class Chart:
    description: str
    is_wide: bool
    source: str = ""  # a data URL


@contextmanager
def _drawing(charts: list[Chart], across: str, up: str, *, is_wide: bool = False) -> Iterator[Axes]:
    """Axes to draw on. The finished chart is appended to `charts`."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's own settings could ask for LaTeX
        matplotlib.rcParams.update(STYLE)
        figure = Figure((FULL if is_wide else HALF, 3.5), layout="constrained")
        axes = figure.add_subplot(xlabel=across, ylabel=up)
        yield axes
        if entries := len(axes.get_legend_handles_labels()[0]):
            columns = (entries if entries <= 5 else 3) if is_wide else 2
            figure.legend(loc="outside upper left", ncols=columns, frameon=False, handlelength=1.4)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    source = "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
    charts.append(Chart(f"{up} against {across.lower()}", is_wide, source))


def _points(items: Sequence[Candidate | Estimate | Network], across: str, up: str) -> np.ndarray:
    """Two rows of coordinates, for the items that have both."""
    pairs = np.array([(getattr(each, across), getattr(each, up)) for each in items], float).reshape(-1, 2)
    return pairs[np.isfinite(pairs).all(axis=1)].T


def _dots(axes: Axes, points: np.ndarray, colour: str, label: str | None = None) -> None:
    axes.plot(*points, "o", color=COLOURS[colour], markersize=4, markeredgewidth=0, alpha=0.85, label=label)


def _whole_numbers() -> ticker.Locator:
    return ticker.MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def _as_percent(axes: Axes) -> None:
    axes.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value * 100:.4g}%" if value < 1.0001 else "")


def front(points: np.ndarray) -> np.ndarray:
    """The points that nothing as cheap beats, from the cheapest."""
    ordered = points[:, np.lexsort((-points[1], points[0]))]
    return ordered[:, np.diff(np.maximum.accumulate(ordered[1]), prepend=-np.inf) > 0]


def _estimates(axes: Axes, estimates: Sequence[Estimate]) -> None:
    """On a logarithmic axis, so that half and twice the budget lie equally far from it."""
    points = _points(estimates, "madds", "validation_accuracy")
    label = "Estimates at multiples of the limits, untrained"
    axes.plot(*points, "s:", color=COLOURS["ink"], markerfacecolor="w", linewidth=1, zorder=1.9, label=label)
    for estimate, point in zip(estimates, points.T, strict=True):
        axes.annotate(f"{estimate.multiple:g}×", point, (-7, 5), textcoords="offset points", ha="right")
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    axes.xaxis.set_minor_locator(ticker.NullLocator())


def cost_charts(content: ReportContent) -> list[Chart]:
    """Accuracy against multiply-adds, against time if it is known, and against parameters if limited."""
    charts: list[Chart] = []
    if not (search := content.search):
        return charts
    for name, (cost, across) in COSTS.items():
        points, limit = _points(search.candidates, cost, "validation_accuracy"), content.limits.get(name)
        if not points.size or (name == "params" and not limit):
            continue
        with _drawing(charts, across, f"Validation {content.measure}", is_wide=True) as axes:
            _dots(axes, points, "faint", "Candidates, untrained")
            axes.step(
                *front(points), where="post", color=COLOURS["searched"], linewidth=1.2, label="Their front"
            )
            if name == "madds" and search.estimates:
                _estimates(axes, search.estimates)
            for role, marker in (("searched", "o"), ("stock", "D")):
                network = getattr(content, role)
                if (trained := _points([network] if network else [], cost, "validation_accuracy")).size:
                    colour, label = COLOURS[role], f"{role.title()} network, trained"
                    axes.plot(*trained, marker, color=colour, markersize=9, markeredgecolor="w", label=label)
            if limit:
                axes.axvline(limit, color=COLOURS["ink"], linestyle=(0, (4, 3)), linewidth=1, label="Limit")
            axes.xaxis.set_major_formatter(lambda value, _: format_count(value))
            axes.margins(0.06, 0.08)
            _as_percent(axes)
    return charts


def progress_charts(search: Search) -> list[Chart]:
    charts: list[Chart] = []
    sides = [
        (search.control, "grey", "grey", "Random control"),
        (search.candidates, "faint", "searched", "Search"),
    ]
    if any(each.score is not None for each in search.candidates):
        with _drawing(charts, "Candidates evaluated", search.score_name, is_wide=True) as axes:
            for candidates, dots, line, label in sides:
                if candidates:
                    scores = np.array([each.score for each in candidates], float)
                    numbers, best = np.arange(1, len(scores) + 1), np.fmax.accumulate(scores)
                    _dots(axes, np.array([numbers, scores]), dots)
                    axes.step(numbers, best, where="post", color=COLOURS[line], label=f"{label}: best so far")
            axes.xaxis.set_major_locator(_whole_numbers())
    return charts


def foreseen(search: Search) -> np.ndarray:
    """Predicted and measured scores, of the candidates that have both."""
    return _points(search.candidates, "predicted_score", "score")


def surrogate_charts(search: Search) -> list[Chart]:
    charts: list[Chart] = []
    if (points := foreseen(search)).size:
        with _drawing(charts, "Predicted beforehand", f"Measured: {search.score_name}") as axes:
            ends = [points.min(), points.max()]
            axes.plot(ends, ends, color=COLOURS["grey"], linewidth=1, label="A perfect prediction")
            _dots(axes, points, "searched", "Candidates")
    return charts


def training_charts(content: ReportContent) -> list[Chart]:
    charts: list[Chart] = []
    networks = {"searched": content.searched, "stock": content.stock}
    for name, label in (("loss", "Training loss"), ("validation_accuracy", f"Validation {content.measure}")):
        curves = {
            role: np.array([getattr(epoch, name) for epoch in network.epochs], float)
            for role, network in networks.items()
            if network and any(getattr(epoch, name) is not None for epoch in network.epochs)
        }
        if curves:
            with _drawing(charts, "Passes over the training images", label) as axes:
                for role, values in curves.items():
                    known = np.flatnonzero(np.isfinite(values))
                    legend = f"{role.title()} network" if content.stock else None
                    line = "o-" if len(known) <= 40 else "-"
                    axes.plot(known + 1, values[known], line, color=COLOURS[role], markersize=3, label=legend)
                axes.xaxis.set_major_locator(_whole_numbers())
                if name != "loss":
                    _as_percent(axes)
    return charts
