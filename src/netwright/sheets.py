"""Rows of a CSV file, as spreadsheets save it."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from netwright.errors import NetwrightError

# A tie goes to the earlier one: commas also occur inside cells, as decimal marks and in names.
DELIMITERS = "\t;,"
SAMPLE_ROWS = 200


def read_rows(path: str | Path) -> list[tuple[int, list[str]]]:
    """The line number and the stripped cells of each row that is not empty."""
    try:
        text = Path(path).read_text(encoding="utf-8-sig")
        delimiter = max(DELIMITERS, key=lambda candidate: _rows_in_line(text, candidate))
        # An added empty line stays a row of its own unless an open quote has swallowed it.
        *rows, (line, last) = _rows(text + "\n\n", delimiter)
    except UnicodeDecodeError as error:
        raise NetwrightError(f'{path} is not UTF-8 text: save it as "CSV UTF-8".') from error
    except csv.Error as error:
        raise NetwrightError(f"{path} is not a CSV file ({error}): look for an unclosed quote.") from error
    except OSError as error:
        raise NetwrightError(f"Cannot read {path} ({error.strerror}): check the path.") from error
    if last:
        raise NetwrightError(f"Line {line} of {path} has an unclosed quote: close or remove it.")
    return [(line, cells) for line, cells in rows if any(cells)]


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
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
