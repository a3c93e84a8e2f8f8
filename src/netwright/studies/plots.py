"""A study's progress and its front, drawn with Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from netwright.errors import NetwrightError
from netwright.studies.study import Study
from netwright.studies.trial import Trial


def plot_progress(study: Study, axes: Axes | None = None) -> Axes:
    """Plot each trial's score, and the best so far.

    Args:
        study: It may still be running.
        axes: Where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> nw.plot_progress(study).figure.savefig("progress.png")
    """
    axes, feasible = _scatter(study, axes, "number", "Trial"), study.feasible
    if feasible:
        best = (np.maximum if study.direction == "maximize" else np.minimum).accumulate(
            _each(feasible, "score")
        )
        numbers = [*_each(feasible, "number"), len(study.trials) - 1]
        axes.step(numbers, [*best, best[-1]], where="post", color="C1", label="Best so far")
    if failed := [trial.number for trial in study.trials if trial.state == "failed"]:
        axes.plot(
            failed,
            [0.02] * len(failed),
            "|",
            color="C3",
            transform=axes.get_xaxis_transform(),
            label="Failed",
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return axes


def plot_front(study: Study, axes: Axes | None = None) -> Axes:
    """Plot score against cost, and the trials that no cheaper one matches.

    Args:
        study: Its space must have a cost.
        axes: Where to draw; by default a new figure.

    Returns:
        The axes.

    Raises:
        NetwrightError: If the space has no cost.

    Example:
        >>> nw.plot_front(study).set_xscale("log")
    """
    if not study.space.cost:
        raise NetwrightError("A front needs a cost: give the space one, as in Space(genes, cost=...).")
    axes, front = _scatter(study, axes, "cost", "Cost"), study.front
    axes.step(_each(front, "cost"), _each(front, "score"), "o-", where="post", color="C1", label="Front")
    axes.legend()
    return axes


def _scatter(study: Study, axes: Axes | None, across: str, label: str) -> Axes:
    axes = axes or pyplot.subplots(layout="constrained")[1]
    feasible = {trial.number: trial for trial in study.feasible}
    over = [trial for trial in study.trials if trial.state == "complete" and trial.number not in feasible]
    within = list(feasible.values())
    axes.scatter(_each(within, across), _each(within, "score"), 16, "C0", label="Trial")
    if over:
        axes.scatter(_each(over, across), _each(over, "score"), 16, "grey", marker="x", label="Over a limit")
    axes.set(xlabel=label, ylabel="Score")
    return axes


def _each(trials: Sequence[Trial], field: str) -> list[Any]:
    return [getattr(trial, field) for trial in trials]
