"""One HTML file that needs no network and runs no script."""

import base64
import io
import shlex
from typing import Any

import jinja2
import numpy as np
from PIL import Image
from scipy.stats import kendalltau

from netwright.architectures.limits import LIMITS
from netwright.report import charts, drawings
from netwright.report.classes import class_rows, confusion
from netwright.report.content import ReportContent, Search
from netwright.report.figures import baseline_figures, recall_line
from netwright.report.verdict import compare_with_control, verdict
from netwright.units import format_count

THUMBNAIL_SIDE = 192
LEAST_RANKED = 8  # a rank correlation of fewer candidates says nothing


def render(content: ReportContent) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("netwright.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "number": "{:,}".format,
        "count": format_count,
        "signed": lambda value, digits: f"{value:+.{digits}f}".replace("-", "−"),
        "megabytes": lambda count: f"{count / 1e6:.3g} MB",
        "milliseconds": "{:.3g} ms".format,
        "shell": shlex.join,
        "python": repr,
        "thumbnail": _thumbnail,
    }
    page = environment.get_template("report.html").render(
        content=content,
        verdict=verdict(content),
        colours=charts.COLOURS,
        drawings=drawings,
        networks=_networks(content),
        limits={name: LIMITS[name].unit.write(amount) for name, amount in content.limits.items()},
        cost_charts=charts.cost_charts(content),
        training_charts=charts.training_charts(content),
        search=_search(content.search) if content.search else None,
        classes=_classes(content),
    )
    # A file name that is not valid Unicode must not cost the whole report.
    return page.encode(errors="backslashreplace")


def _networks(content: ReportContent) -> list[dict[str, Any]]:
    rows = []
    for role, network in (("searched", content.searched), ("stock", content.stock)):
        if network:
            was_given = role == "searched" and not (content.search or content.wiring or content.stock)
            title = (
                f"Stock {network.name}"
                if role == "stock"
                else f"{'Your' if was_given else 'Searched'} network"
            )
            answers = content.answers(network)
            scores = [answers and answers.score(balanced) for balanced in (False, True)]
            rows.append({"role": role, "title": title, "network": network, "scores": scores})
    return rows


def _search(search: Search) -> dict[str, Any]:
    foreseen = charts.foreseen(search)
    is_ranked = foreseen.shape[1] >= LEAST_RANKED and np.ptp(foreseen, axis=1).all()
    return {
        "progress_charts": charts.progress_charts(search),
        "surrogate_charts": charts.surrogate_charts(search),
        "control": compare_with_control(search),
        "partial": sum(each.is_partial for each in search.candidates),
        "failures": sum(each.score is None for each in search.candidates),
        "foreseen": foreseen.shape[1],
        "tau": kendalltau(*foreseen).statistic if is_ranked else None,
    }


def _classes(content: ReportContent) -> dict[str, Any] | None:
    if not (answers := content.answers(content.shipped_network)):
        return None
    outcome = content.classes, answers.labels, answers.predictions
    other = content.answers(content.stock if content.shipped == "searched" else content.searched)
    return {
        "rows": class_rows(*outcome, other.correct if other else None),
        "confusion": confusion(*outcome),
        "baseline": baseline_figures(answers, content.classes),
        "recalls": recall_line(answers, content.classes),
    }


def _thumbnail(pixels: np.ndarray) -> str:
    image = Image.fromarray(pixels if pixels.shape[2] == 3 else pixels.mean(axis=2).astype(np.uint8))
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
