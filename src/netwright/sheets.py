"""Rows of a CSV file, as spreadsheets save it."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from netwright.errors import NetwrightError

# A tie goes to the earlier one: commas also occur inside cells, as decimal marks and in names.
DELIMITERS = "\t;,|"
SAMPLE_ROWS = 200

Row = tuple[int, list[str]]  # a line number and the cells


def read_rows(path: str | Path) -> list[Row]:
    """The line number and the stripped cells of each row that is not empty."""
    try:
        return parse_rows(decode(Path(path).read_bytes(), path), path)
    except OSError as error:
        raise NetwrightError(f"Cannot read {path} ({error.strerror}): check the path.") from error


def decode(content: bytes, path: str | Path) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise NetwrightError(f'{path} is not UTF-8 text: save it as "CSV UTF-8".') from error


def parse_rows(text: str, path: str | Path) -> list[Row]:
    try:
        delimiter = max(DELIMITERS, key=lambda candidate: _rows_in_line(text, candidate))
        # An added empty line stays a row of its own unless an open quote has swallowed it.
        *rows, (line, last) = _rows(text + "\n\n", delimiter)
    except csv.Error as error:
        raise NetwrightError(f"{path} is not a CSV file ({error}): look for an unclosed quote.") from error
    if last:
        raise NetwrightError(f"Line {line} of {path} has an unclosed quote: close or remove it.")
    return [(line, cells) for line, cells in rows if any(cells)]


def marked(text: str) -> str:
    """A cell that stays text in a spreadsheet. A second apostrophe keeps trailing spaces."""
    return f"'{text}'" if text.endswith("'") or text != text.rstrip() else f"'{text}"


def unmarked(cell: str) -> str:
    return cell[1:].removesuffix("'") if cell.startswith("'") else cell


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        yield line, [cell.strip() for cell in row]
        line = reader.line_num + 1


def _rows_in_line(text: str, delimiter: str) -> int:
    """How many of the first rows this delimiter cuts into the same number of columns.

    csv.Sniffer gives up on a title above the header, which this count outvotes.
    """
    widths = Counter(len(cells) for _, cells in islice(_rows(text, delimiter), SAMPLE_ROWS) if any(cells))
    return max((count for width, count in widths.items() if width > 1), default=0)
