"""What a finished run gives back: result.json as an object, and its summary in plain words."""

import json
import shlex
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from netwright.pipeline.reporting import ROLES, report_content
from netwright.pipeline.run import REPORT_FILE, RESULT_FILE, Run
from netwright.pipeline.settings import GIVEN
from netwright.report.verdict import verdict
from netwright.units import format_count

WIDTH = 96


class Result(Mapping[str, Any]):
    """The keys of result.json, as items and as attributes: `result.test_accuracy`."""

    def __init__(self, folder: Path, document: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self._document = document or json.loads((folder / RESULT_FILE).read_bytes())

    def __getitem__(self, key: str) -> Any:
        return self._document[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._document)

    def __len__(self) -> int:
        return len(self._document)

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_document", ()):
            raise AttributeError(name)
        return self[name]

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Result {self.folder}: {self.test_accuracy:.1%} at {format_count(self.madds)} MAdds>"

    def summary(self) -> str:
        said = verdict(report_content(Run(self.folder)))
        table = [
            f"{'':26}{'Test accuracy':>14}{'Multiply-adds':>15}{'Parameters':>12}{'Image':>8}{'Time':>10}"
        ]
        titles = {"searched": "Your network" if self.method == GIVEN else "Searched network"}
        rows = [(role, self[role]) for role in ROLES if self[role]]
        for role, row in rows + ([("int8", {**self, **self.int8})] if self.int8 else []):
            title = {
                **titles,
                "stock": f"Stock {row.get('name')}",
                "control": "Random control",
                "int8": "In int8",
            }[role]
            table.append(
                f"{title + ' *' * (role == self.shipped and len(rows) > 1):26}{row['test_accuracy']:>14.1%}"
                f"{format_count(row['madds']):>15}{format_count(row['params']):>12}"
                f"{row['resolution']:>5} px{row['latency_ms']:>7.2f} ms"
            )
        return "\n".join(
            [
                said.headline,
                textwrap.fill(" ".join(said.sentences), WIDTH),
                "",
                *table,
                *(["* delivered"] if len(rows) > 1 else []),
                *([f"Top-5 test accuracy: {top5:.1%}"] if (top5 := self.get("top5_accuracy")) else []),
                "",
                f"Model:   {self.folder / 'model.onnx'}",
                f"Report:  {self.folder / REPORT_FILE}",
                f"Try it:  netwright predict {shlex.quote(str(self.folder))} IMAGE",
            ]
        )
