"""The columns of a CSV file, and what the text in one means."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from netwright.errors import NetwrightError
from netwright.sheets import read_rows

MOST_VALUES = 64  # a column with more is a measurement or a label, unless it is named as a gene
_MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "#div/0!", "#num!"}
# A number under each decimal mark, with the other mark between its thousands.
_NOTATIONS = {
    mark: re.compile(
        rf"[+-]?(inf|[1-9]\d{{0,2}}([{group}]\d{{3}})+([{mark}]\d*)?|(\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d{{1,3}})?)"
    )
    for mark, group in (".,", ",.")
}
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_UNITS = {
    prefix + noun: Decimal(scale)
    for prefix, scale in _PREFIXES.items()
    for noun in ("", "flop", "flops", "mac", "macs", "madds", "params", "b")
}
_UNITS |= {"%": Decimal(1), "b": Decimal(10**9), "kib": Decimal(2**10), "mib": Decimal(2**20)}
_UNITS |= {"ms": Decimal(1), "us": Decimal("0.001"), "μs": Decimal("0.001"), "s": Decimal(1000)}
_SEPARATORS = re.compile(r"(?:[|+~,;/\s\[\]()]|(?<!\de)-)+")


class _Number(NamedTuple):
    digits: str
    unit: Decimal
    marks: frozenset[str]  # the decimal marks under which it is a number

    def value(self, mark: str) -> float:
        plain = self.digits.replace("," if mark == "." else ".", "").replace(",", ".")
        return float(Decimal(plain) * self.unit)


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: list[str]
    lines: list[int]
    marks: frozenset[str] = frozenset()  # the decimal marks that its table's columns leave no doubt of

    def only(self, rows: list[int]) -> Column:
        return replace(self, cells=[self.cells[row] for row in rows], lines=[self.lines[row] for row in rows])

    @cached_property
    def _parsed(self) -> dict[str, _Number | None]:
        return {cell: _number(cell) for cell in dict.fromkeys(self.cells) if cell.lower() not in _MISSING}

    @property
    def has_numbers(self) -> bool:
        return any(self._parsed.values())

    @property
    def is_numeric(self) -> bool:
        return self.has_numbers and all(self._parsed.values())

    @cached_property
    def repeats(self) -> bool:
        """Whether values come up again and again, as a gene's do and most measurements' do not."""
        return all(len(set(part.cells)) <= min(MOST_VALUES, len(part.cells) / 2) for part in self.parts())

    @property
    def possible_marks(self) -> frozenset[str]:
        return frozenset(_NOTATIONS).intersection(*(each.marks for each in self._parsed.values() if each))

    def numbers(self) -> list[float]:
        """NaN where a value is missing."""
        if wrong := next((cell for cell, number in self._parsed.items() if number is None), None):
            raise NetwrightError(f"{self._place(wrong)}: make it a number or empty.")
        numbers = {cell: number for cell, number in self._parsed.items() if number}
        mark = self._decimal_mark({cell: number.digits for cell, number in numbers.items()})
        values = {cell: number.value(mark) for cell, number in numbers.items()}
        return [values.get(cell, math.nan) for cell in self.cells]

    def _decimal_mark(self, digits: dict[str, str]) -> str:
        """The column shows what 16.000 means, or else the rest of its table does."""
        possible, marked = (
            self.possible_marks,
            {cell: each for cell, each in digits.items() if {*each} & {*".,"}},
        )
        for marks in possible, possible & self.marks:
            if len(marks) == 1 or (marks and not marked):
                return min(marks)
        # With no sign of a comma, 85.863 is taken as it stands. Round thousands are too likely to be grouped.
        rounded = all(
            each.endswith("000" if len(marked) == len(digits) else "00") for each in marked.values()
        )
        if possible and not (self.marks or rounded or "," in "".join(marked.values())):
            return "."
        raise NetwrightError(
            f"{self._place(next(iter(marked)))}, and the table does not show which mark is the decimal one: "
            "save it with decimal points and no grouping."
        )

    def _place(self, cell: str) -> str:
        return f"Line {self.lines[self.cells.index(cell)]} has {cell!r} under {self.name}"

    def parts(self) -> list[Column]:
        """A column of lists, such as 3-5-7 or |conv~0|pool~1|, as one column for each position."""
        if self.is_numeric:
            return [self]
        lists = [[part for part in _SEPARATORS.split(cell) if part] for cell in self.cells]
        if len({len(parts) for parts in lists}) > 1 or len(lists[0]) < 2:
            return [self]
        return [
            replace(self, name=f"{self.name}[{position}]", cells=list(cells))
            for position, cells in enumerate(zip(*lists, strict=True))
        ]

    def values(self) -> list[float] | list[str]:
        """As a gene's choices, which are ordered only if all are finite numbers."""
        numbers = self.numbers() if self.is_numeric else [math.nan]
        return numbers if all(map(math.isfinite, numbers)) else self.cells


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
    columns = [
        Column(name, [cells[index] if index < len(cells) else "" for _, cells in body], lines)
        for index, name in enumerate(names)
        if name
    ]
    shown = (column.possible_marks for column in columns if column.is_numeric)
    marks = frozenset().union(*(marks for marks in shown if len(marks) == 1))
    return [replace(column, marks=marks) for column in columns]


def _is_summary(cells: list[str]) -> bool:
    """A row of totals. "mean" and "sum" can be a gene's values too, but not in a row with gaps."""
    label = next(filter(None, cells)).lower().rstrip(":")
    return label == "total" or (label in ("average", "mean", "sum") and "" in cells)


def _number(cell: str) -> _Number | None:
    text = unicodedata.normalize("NFKC", cell).lower().replace("−", "-")
    text = re.sub("∞|infinity", "inf", re.sub(r"(?<=\d)[\s'’](?=\d{3}(?!\d))", "", text))
    if (match := re.fullmatch(r"(.*(?:[\d.,]|inf))\s*(\D*)", text)) and match[2] in _UNITS:
        marks = frozenset(mark for mark, notation in _NOTATIONS.items() if notation.fullmatch(match[1]))
        return _Number(match[1], _UNITS[match[2]], marks) if marks else None
    return None
