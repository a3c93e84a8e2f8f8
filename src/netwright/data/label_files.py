"""A table together with the column that names its images, and where to look for them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from netwright.data.listing import narrow, some
from netwright.data.locating import Finder, sample
from netwright.data.tables import PATH_TITLES, Table, is_untitled, key, read_table
from netwright.data.trees import has_image_suffix
from netwright.errors import NetwrightError
from netwright.sheets import unmarked

_NOT_PATHS = re.compile(r"label|class|category|target|split|group")


@dataclass(frozen=True, eq=False)
class LabelFile:
    table: Table
    path_title: str
    finder: Finder

    @property
    def paths(self) -> Sequence[str]:
        return self.table.columns[self.path_title]

    def locate(
        self, labels: Sequence[str] | None = None, splits: np.ndarray | None = None
    ) -> list[str | None]:
        return self.finder.locate(self.table.name, self.paths, labels, splits)


def read_label_file(name: str, content: bytes, finder: Finder) -> LabelFile:
    return with_paths(read_table(name, content, lambda cell: bool(finder.count([cell]))), finder)


def with_paths(table: Table, finder: Finder) -> LabelFile:
    """The path column is the one whose cells name images that exist. Titles only settle a tie."""
    cells = {title: sample(list(filter(None, column))) for title, column in table.columns.items()}
    with_suffix = [title for title in cells if any(has_image_suffix(unmarked(cell)) for cell in cells[title])]
    plain = [title for title in cells if title in with_suffix or key(title) == "path"]
    # Searching walks every folder, which paths that are right as they stand make needless.
    counts = {title: len({finder.direct(cell) for cell in cells[title]} - {None}) for title in plain}
    if not any(counts.values()):
        others = [title for title in cells if title in plain or not _NOT_PATHS.fullmatch(key(title))]
        counts = {title: finder.count(cells[title]) for title in others}
        # Row numbers and measurements may happen to be the names of a few files.
        counts = {
            title: count
            for title, count in counts.items()
            if title in plain or PATH_TITLES.fullmatch(key(title)) or 2 * count > len(cells[title])
        }
    most = max(counts.values(), default=0)
    titles = narrow(
        [title for title, count in counts.items() if 2 * count > most] if most else with_suffix,
        lambda title: title in plain,
        lambda title: key(title) == "path",
        lambda title: PATH_TITLES.fullmatch(key(title)) and key(title) != "id",
        lambda title: PATH_TITLES.fullmatch(key(title)),
        lambda title: not is_untitled(title),
        lambda title: not all(map(str.isdigit, cells[title])),
    )
    if not titles:
        raise NetwrightError(
            f"{table.name} has the columns {table.titles()}, and lists no images that are in "
            f"{finder.roots[-1]}: give the folder, archive or other data that holds them with --images."
        )
    files = [LabelFile(table, title, finder) for title in titles]
    if len(files) > 1 and any(file.locate() != files[0].locate() for file in files[1:]):
        raise NetwrightError(
            f'{table.name} has several columns that name images ({some(titles)}): name exactly one "path".'
        )
    return files[0]
