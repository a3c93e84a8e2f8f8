"""A table of measured architectures as a space whose evaluation is a look-up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from netwright.errors import NetwrightError
from netwright.studies import roles
from netwright.studies.columns import Column, read_columns
from netwright.studies.space import Code, Space


class Table:
    """Reads which columns are genes, score and cost from their names and values, unless they are given.

    Rows of one network are averaged, and rows without a score or a cost are left out. Beside a list
    called `depths`, the slots of longer lists past each stage's depth are unused.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        score: str | None = None,
        cost: str | None = None,
        genes: Sequence[str] = (),
        minimize: bool | None = None,
    ) -> None:
        columns = read_columns(path)
        chosen = [_named(columns, name) for name in genes]
        parameters = roles.optuna_genes(columns)
        score_column = _named(columns, score) if score else None
        free = [column for column in columns if column not in (score_column, *chosen, *parameters)]
        cost_column = _named(columns, cost) if cost else roles.find_cost(free)
        score_column = score_column or roles.find_score(free, cost_column, bool(parameters))
        cost_column = None if cost_column is score_column else cost_column
        if score_column in chosen:
            raise NetwrightError(f"{score_column.name} is the score: leave it out of --gene.")
        self.score_name, self.cost_name = score_column.name, cost_column and cost_column.name
        scores = score_column.numbers()
        costs = cost_column.numbers() if cost_column else [0.0] * len(scores)
        unfinished = roles.unfinished_rows(columns)
        kept = [
            row
            for row, each in enumerate(scores)
            if math.isfinite(each + costs[row]) and row not in unfinished
        ]
        self.skipped = len(scores) - len(kept)
        if len(kept) < 2:
            raise NetwrightError(f"Fewer than two rows have a number under {self.score_name}: fill it in.")
        if minimize is None:
            minimize = roles.is_minimised(score_column.only(kept), cost_column and cost_column.only(kept))
        self.minimize = minimize

        others = [column for column in columns if column not in (score_column, cost_column)]
        declared = chosen or [column for column in parameters if column in others]
        found = [each.only(kept) for each in declared] or roles.find_genes(
            [each.only(kept) for each in others]
        )
        lists = {column.name: column.parts() for column in found}
        self.gene_names = list(lists)
        self.ignored = [column.name for column in others if column.name not in lists]
        values = {part.name: part.values() for parts in lists.values() for part in parts}
        self._slots = list(_slots(lists))
        rows = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
        self._build(rows, [scores[row] for row in kept], [costs[row] for row in kept])

    def score(self, candidate: Mapping[str, Any]) -> float:
        """Higher is better: a loss comes with its sign turned."""
        return self.scores[self.space.encode(candidate)]

    def within(self, max_cost: float | None) -> list[float]:
        """The scores of the networks that cost no more."""
        return [s for code, s in self.scores.items() if max_cost is None or self.costs[code] <= max_cost]

    def _build(self, rows: list[dict[str, Any]], scores: list[float], costs: list[float]) -> None:
        choices: dict[str, set[Any]] = {name: set() for name in rows[0]}
        for row in rows:
            for name in list(self._unused(row)):
                del row[name]
            for name, value in row.items():
                choices[name].add(value)
        depths = {depth for _, depth, _ in self._slots}
        genes = {name: sorted(seen) for name, seen in choices.items() if len(seen) > 1 or name in depths}
        if not genes:
            raise NetwrightError("Every row has the same genes: name the columns that differ with --gene.")
        self._slots = [slot for slot in self._slots if slot[0] in genes]
        measured: dict[tuple[Any, ...], list[int]] = {}
        for index, row in enumerate(rows):
            measured.setdefault(tuple(row.get(name, genes[name][0]) for name in genes), []).append(index)
        cost_of = {values: fmean(costs[index] for index in same) for values, same in measured.items()}
        self.space = Space(
            genes,
            cost=(lambda candidate: cost_of[tuple(candidate.values())]) if self.cost_name else None,
            unused=self._unused if self._slots else None,
            members=(dict(zip(genes, values, strict=True)) for values in measured),
        )
        sign = -1 if self.minimize else 1
        means = (sign * fmean(scores[index] for index in same) for same in measured.values())
        self.scores: dict[Code, float] = dict(zip(self.space.codes(), means, strict=True))
        self.costs: dict[Code, float] = dict(zip(self.space.codes(), cost_of.values(), strict=True))
        self.repeats = len(rows) - len(measured)

    def _unused(self, candidate: Mapping[str, Any]) -> Iterator[str]:
        return (name for name, depth, slot in self._slots if slot >= candidate[depth])


def _named(columns: Sequence[Column], name: str) -> Column:
    for column in sorted(columns, key=lambda column: column.name != name):
        if column.name.lower() == name.strip().lower():
            return column
    raise NetwrightError(f"There is no column {name!r} to use: give one of {roles.names(columns)}.")


def _slots(lists: Mapping[str, list[Column]]) -> Iterator[tuple[str, str, int]]:
    """Each slot's gene, the depth gene of its stage, and its place in the stage."""
    depths = next((parts for name, parts in lists.items() if name.lower() == "depths"), [])
    if depths and all(depth.is_numeric for depth in depths):
        for parts in lists.values():
            length, left = divmod(len(parts), len(depths))
            if length > 1 and not left and length >= max(max(depth.numbers()) for depth in depths):
                for index, part in enumerate(parts):
                    yield part.name, depths[index // length].name, index % length
