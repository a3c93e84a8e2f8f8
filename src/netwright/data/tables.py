"""A label file as named columns of text, from CSV, "path label" lines or JSON."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from netwright.data.listing import narrow, some
from netwright.data.trees import IMAGE_SUFFIXES, has_image_suffix
from netwright.errors import NetwrightError
from netwright.sheets import Row, decode, parse_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json")
# Titles are compared by `key`.
PATH_TITLES = re.compile(
    r"(image|img|file|picture|photo)s?(path|name|file|filename|id)?s?|paths?|fname|name|id"
)
LABEL_TITLES = re.compile(r"(label|class|category|target)(s|es|name|id)?")
HEAD_ROWS = 50  # the header is among these
_LEADING_PATH = re.compile(rf'"?(.+?(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))}))"?\s+(.+)', re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    columns: dict[str, Sequence[str]]  # by title; one without a title is "column 2"
    place: Callable[[int], str]  # where a row stands, such as "line 7"

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def titled(self, title: str, option: str) -> str:
        """The column that the user means."""
        for same in (lambda name: name == title, lambda name: key(name) in (key(title), f"column{title}")):
            if found := [name for name in self.columns if same(name)]:
                return found[0]
        raise NetwrightError(f"{self.name} has no column {title!r}: give {option} one of {self.titles()}.")

    def titles(self) -> str:
        return some(self.columns, 30)


def key(title: str) -> str:
    """A title without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", title.lower())


def is_untitled(title: str) -> bool:
    return bool(re.fullmatch(r"(column|unnamed)\d+", key(title)))


def read_table(name: str, content: bytes, names_image: Callable[[str], bool]) -> Table:
    """`names_image` tells a first row of data from a header that has no usual title."""
    text = decode(content, name)
    is_json = name.lower().endswith((".json", ".jsonl", ".ndjson"))
    table = _from_json(name, text) if is_json else _from_rows(name, text, names_image)
    if not len(table):
        raise NetwrightError(f"{name} lists no images: it needs a row with a path and a label for each.")
    return table


def _from_rows(name: str, text: str, names_image: Callable[[str], bool]) -> Table:
    rows = parse_rows(text, name)
    if 2 * sum(len(cells) > 1 for _, cells in rows) < len(rows):
        rows = _spaced_rows(text, names_image)
    header, rows = _header(rows, names_image)
    width = len(header) or max((len(cells) for _, cells in rows), default=0)
    for line, cells in rows:
        if any(cells[width:]):
            raise NetwrightError(
                f"Line {line} of {name} has more cells than the header: quote values that hold a comma."
            )
    columns: dict[str, Sequence[str]] = {}
    for number in range(width):
        title = (header and " ".join(header[number].split())) or f"column {number + 1}"
        values = [cells[number] if number < len(cells) else "" for _, cells in rows]
        if any(values) or not is_untitled(title):
            columns[title + "*" * sum(other.rstrip("*") == title for other in columns)] = values
    lines = [line for line, _ in rows]
    return Table(name, columns, lambda row: f"line {lines[row]}")


def _header(rows: list[Row], names_image: Callable[[str], bool]) -> tuple[list[str], list[Row]]:
    """The header, if there is one, and the rows of data. A title may stand above both."""
    head = [cells for _, cells in rows[:HEAD_ROWS]]

    def first(test: Callable[[str], object], among: int) -> int:
        return next((place for place in range(among) if any(map(test, head[place]))), among)

    def has(titles: re.Pattern[str]) -> Callable[[int], bool]:
        return lambda place: any(titles.fullmatch(key(cell)) for cell in head[place])

    end = first(has_image_suffix, len(head))
    if end == len(head) and not any(map(has(PATH_TITLES), range(end))):
        end = first(names_image, end)
    if not end:
        return [], rows
    widest = max(len(cells) for cells in head[end - 1 : end + 1])
    fitting = narrow(
        range(end), has(PATH_TITLES), has(LABEL_TITLES), lambda place: len(head[place]) == widest
    )
    start = fitting[0] if end == len(head) else fitting[-1]
    if sum(map(bool, head[start])) < 2 and widest > 1 and not has(PATH_TITLES)(start):
        return [], rows[end:]
    return head[start], [row for row in rows[start + 1 :] if row[1] != head[start]]


def _spaced_rows(text: str, names_image: Callable[[str], bool]) -> list[Row]:
    """Cells between spaces. A leading path and the last cell may hold spaces themselves."""
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line and not line.startswith("#")]
    starts = [_LEADING_PATH.fullmatch(line) for _, line in lines[:HEAD_ROWS]]
    path_first = any(match and names_image(match[1]) for match in starts)

    def cut(line: str, cuts: int) -> list[str]:
        if path_first and (match := _LEADING_PATH.fullmatch(line)):
            return [match[1], *match[2].split(maxsplit=cuts - 1)]
        return [line] if has_image_suffix(line) and names_image(line) else line.split(maxsplit=cuts)

    width = min((count for _, line in lines if (count := len(cut(line, -1))) > 1), default=1)
    return [(number, cut(line, width - 1)) for number, line in lines]


def _from_json(name: str, text: str) -> Table:
    """One record on each line, an array of records, or an object from paths to labels."""
    by_line = not name.lower().endswith(".json")
    records: dict[str, dict[str, str]] = {}
    for number, piece in enumerate(text.split("\n") if by_line else [text], 1):
        try:
            value = json.loads(piece) if piece.strip() else []
            if isinstance(value, dict) and not by_line:
                value = [{"path": path, "label": label} for path, label in value.items()]
            for record in value if isinstance(value, list) else [value]:
                records[f"line {number}" if by_line else f"record {len(records) + 1}"] = dict(
                    _cells("", record)
                )
        except (ValueError, RecursionError) as error:
            line = number - 1 + getattr(error, "lineno", 1)
            raise NetwrightError(f"Line {line} of {name} is not JSON: mend or remove it.") from error
    titles = dict.fromkeys(title for record in records.values() for title in record)
    columns: dict[str, Sequence[str]] = {
        title: [record.get(title, "") for record in records.values()] for title in titles
    }
    return Table(name, columns, list(records).__getitem__)


def _cells(title: str, value: Any) -> Iterator[tuple[str, str]]:
    """Nested fields become columns such as "data.image"."""
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _cells(f"{title}.{field}" if title else field, inner)
    elif isinstance(value, list) and len(value) == 1:
        yield from _cells(title, value[0])
    elif value not in (None, []):
        yield title, str(value).strip()
