"""Neural architecture search: labelled images and a budget in, a small exported classifier out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from netwright.errors import NetwrightError as NetwrightError
    from netwright.pipeline.api import load as load
    from netwright.pipeline.api import search as search
    from netwright.pipeline.api import search_budgets as search_budgets
    from netwright.pipeline.api import train as train
    from netwright.runs.cluster import on_ray as on_ray
    from netwright.studies.plots import plot_front as plot_front
    from netwright.studies.plots import plot_progress as plot_progress
    from netwright.studies.ranges import Float as Float
    from netwright.studies.ranges import Int as Int
    from netwright.studies.space import Space as Space
    from netwright.studies.study import Study as Study

# Loaded on first use, so that `--help` and the search library never wait for torch.
_HOMES = {
    "Float": "studies.ranges",
    "Int": "studies.ranges",
    "NetwrightError": "errors",
    "Space": "studies.space",
    "Study": "studies.study",
    "load": "pipeline.api",
    "on_ray": "runs.cluster",
    "plot_front": "studies.plots",
    "plot_progress": "studies.plots",
    "search": "pipeline.api",
    "search_budgets": "pipeline.api",
    "train": "pipeline.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'netwright' has no attribute {name!r}")
    return getattr(import_module(f"netwright.{_HOMES[name]}"), name)
