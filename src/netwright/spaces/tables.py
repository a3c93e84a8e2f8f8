"""A table of measured architectures as a space whose evaluation is a look-up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from netwright.errors import NetwrightError
from netwright.spaces.columns import Column, read_columns
from netwright.spaces.space import Code, Space

# Words in a column's name that say what it holds. Among costs, the earlier kind is preferred.
GAINS = {"acc", "accuracy", "top", "score", "test", "val", "valid", "validation", "auc", "reward"}
LOSSES = {"loss", "error", "err", "perplexity"}
COSTS = (
    {"madds", "flops", "macs", "mflops", "gflops", "cost"},
    {"latency", "energy", "memory"},
    {"params", "parameters"},
)
NOTES = {"id", "index", "name", "run", "trial", "seed", "iteration", "time", "seconds", "date", "std"}
NOTES |= {"note", "notes", "comment", "comments", "rank", "status"}
MOST_VALUES = 64  # a column with more is a measurement or a label, unless it is named as a gene


class Table:
    """Reads which columns are genes, score and cost from their names, unless they are given.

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
        score_column = _named(columns, score) if score else _find_score(columns)
        others = [column for column in columns if column is not score_column]
        cost_column = _named(columns, cost) if cost else _find_cost(others, genes)
        self.score_name, self.cost_name = score_column.name, cost_column and cost_column.name
        self.minimize = bool(score_column.words & LOSSES) if minimize is None else minimize
        scores = score_column.numbers()
        costs = cost_column.numbers() if cost_column else [0.0] * len(scores)
        kept = [row for row in range(len(scores)) if math.isfinite(scores[row] + costs[row])]
        self.skipped = len(scores) - len(kept)
        if len(kept) < 2:
            raise NetwrightError(f"Fewer than two rows have a number under {self.score_name}: fill it in.")

        chosen = [_named(others, name) for name in genes] or [c for c in others if c is not cost_column]
        lists = {
            column.name: Column(
                column.name, [column.cells[row] for row in kept], [column.lines[row] for row in kept]
            ).parts()
            for column in chosen
            if genes or not column.words & set().union(GAINS, LOSSES, NOTES, *COSTS)
        }
        lists = {name: parts for name, parts in lists.items() if genes or _repeats(parts)}
        if not lists:
            raise NetwrightError(f"No column of {path} looks like a gene: name them with --gene.")
        self.gene_names = list(lists)
        self.ignored = [c.name for c in others if c is not cost_column and c.name not in lists]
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
    raise NetwrightError(f"There is no column {name!r} to use: give one of {_names(columns)}.")


def _find_score(columns: Sequence[Column]) -> Column:
    """A mean before a single run, a gain before a loss, held-out before training, then the first."""
    found = [c for c in columns if c.words & (GAINS | LOSSES) and not c.words & set().union(NOTES, *COSTS)]
    if not found:
        raise NetwrightError(f"No column looks like a score: name one of {_names(columns)} with --score.")
    return min(found, key=lambda c: ("train" in c.words, bool(c.words & LOSSES), "mean" not in c.words))


def _find_cost(columns: Sequence[Column], genes: Sequence[str]) -> Column | None:
    found = (column for words in COSTS for column in columns if column.words & words)
    return next((column for column in found if column.name not in genes), None)


def _repeats(parts: Sequence[Column]) -> bool:
    """Whether values come up again and again, as a gene's do and a measurement's do not."""
    return all(len(set(part.cells)) <= min(MOST_VALUES, len(part.cells) / 2) for part in parts)


def _slots(lists: Mapping[str, list[Column]]) -> Iterator[tuple[str, str, int]]:
    """Each slot's gene, the depth gene of its stage, and its place in the stage."""
    depths = next((parts for name, parts in lists.items() if name.lower() == "depths"), [])
    if depths and all(depth.is_numeric for depth in depths):
        for parts in lists.values():
            length, left = divmod(len(parts), len(depths))
            if length > 1 and not left and length >= max(max(depth.numbers()) for depth in depths):
                for index, part in enumerate(parts):
                    yield part.name, depths[index // length].name, index % length


def _names(columns: Sequence[Column]) -> str:
    return ", ".join(column.name for column in columns)
