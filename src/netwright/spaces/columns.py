"""The columns of a CSV file, and what the text in one means."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from netwright.errors import NetwrightError
from netwright.sheets import read_rows

_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
_COMMA_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINT_GROUPS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SEPARATORS = re.compile(r"(?:[|+~,;/\s\[\]()]|(?<!\de)-)+")


@dataclass(frozen=True)
class Column:
    name: str
    cells: list[str]
    lines: list[int]

    @property
    def words(self) -> set[str]:
        return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", self.name).lower()))

    @property
    def is_numeric(self) -> bool:
        numeric = {_is_number(_bare(cell)) for cell in set(self.cells) if cell.lower() not in _MISSING}
        return numeric == {True}

    def numbers(self) -> list[float]:
        """NaN where a value is missing. The column as a whole shows what its commas mean."""
        cells = [None if cell.lower() in _MISSING else _bare(cell) for cell in self.cells]
        present = {cell for cell in cells if cell is not None}
        for line, cell, bare in zip(self.lines, self.cells, cells, strict=True):
            if bare is not None and not _is_number(bare):
                raise NetwrightError(
                    f"Line {line} has {cell!r} under {self.name}: make it a number or empty."
                )
        readings = [
            str.maketrans({group: None, decimal: "."})
            for group, decimal, grouped in ((",", ".", _COMMA_GROUPS), (".", ",", _POINT_GROUPS))
            if all(
                grouped.fullmatch(cell) or (group not in cell and cell.count(decimal) < 2) for cell in present
            )
        ]
        commas = [index for index, cell in enumerate(cells) if cell and "," in cell]
        if not readings or (len(readings) == 2 and commas):
            index = commas[0] if commas else 0
            raise NetwrightError(
                f"Line {self.lines[index]} has {self.cells[index]!r} under {self.name}, and the column does "
                "not show which mark is the decimal one: save it with decimal points and no grouping."
            )
        return [math.nan if cell is None else float(cell.translate(readings[0])) for cell in cells]

    def parts(self) -> list["Column"]:
        """A column of lists, such as 3-5-7 or |conv~0|pool~1|, as one column for each position."""
        if self.is_numeric:
            return [self]
        lists = [[part for part in _SEPARATORS.split(cell) if part] for cell in self.cells]
        if len({len(parts) for parts in lists}) > 1 or len(lists[0]) < 2:
            return [self]
        return [
            Column(f"{self.name}[{position}]", list(cells), self.lines)
            for position, cells in enumerate(zip(*lists, strict=True))
        ]

    def values(self) -> list[float] | list[str]:
        complete = not any(cell.lower() in _MISSING for cell in set(self.cells))
        return self.numbers() if complete and self.is_numeric else self.cells


def read_columns(path: str | Path) -> list[Column]:
    """The named columns. Titles and notes, which fill one cell of their row, are passed over."""
    rows = [(line, cells) for line, cells in read_rows(path) if sum(map(bool, cells)) > 1]
    rows = [(line, cells) for line, cells in rows if not cells[0].startswith("# ")]
    if len(rows) < 3:
        raise NetwrightError(f"{path} holds no table: give a header, then one row for each architecture.")
    names = rows[0][1]
    body = [(line, cells) for line, cells in rows[1:] if cells != names]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise NetwrightError(f"{path} has {count} columns called {name}: rename them.")
    for line, cells in body:
        if any(cells[len(names) :]):
            raise NetwrightError(f"Line {line} has more cells than the header: quote cells that hold commas.")
    if body and _is_summary(body[-1][1][: len(names)]):
        body.pop()
    lines = [line for line, _ in body]
    return [
        Column(name, [cells[index] if index < len(cells) else "" for _, cells in body], lines)
        for index, name in enumerate(names)
        if name
    ]


def _is_summary(cells: list[str]) -> bool:
    """A row of totals. "mean" and "sum" can be a gene's values too, but not in a row with gaps."""
    label = next(filter(None, cells)).lower().rstrip(":")
    return label == "total" or (label in ("average", "mean", "sum") and "" in cells)


def _bare(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell)
    return re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)|\s*%$", "", cell).replace("−", "-")


def _is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in (_NUMBER, _COMMA_GROUPS, _POINT_GROUPS))
