"""What a finished run gives back: result.json as an object, and its summary in plain words."""

import shlex
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from netwright.data.listing import printable
from netwright.files import read_json
from netwright.metrics import FEWEST_FOR_TOP5
from netwright.pipeline.reporting import report_content
from netwright.report.figures import recall_line
from netwright.report.verdict import verdict
from netwright.runs.folder import REPORT_FILE, RESULT_FILE, Run
from netwright.runs.settings import GIVEN
from netwright.runs.state import ROLES
from netwright.units import format_count

WIDTH = 96
ROW = "{:26}{:>13}{:>13}{:>15}{:>12}{:>8}{:>9}"


class Result(Mapping[str, Any]):
    """The keys of result.json, as items and as attributes: `result.test_accuracy`."""

    def __init__(self, folder: Path, document: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self._document = document or read_json(folder / RESULT_FILE, "repeat the run's command to restore it")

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
        content = report_content(Run(self.folder))
        said, answers = verdict(content), content.answers(content.shipped_network)
        remarks = [recall_line(answers, self.classes)] if answers else []
        if len(self.classes) >= FEWEST_FOR_TOP5:
            remarks.append(f"Top-5 test accuracy: {self.top5_accuracy:.1%}")
        return "\n".join(
            [
                printable(said.headline),
                textwrap.fill(printable(" ".join(said.sentences)), WIDTH),
                "",
                *self._table(),
                "",
                *(textwrap.fill(printable(remark), WIDTH, break_on_hyphens=False) for remark in remarks),
                "",
                f"Model:   {self.folder / 'model.onnx'}",
                *self._device_line(),
                f"Report:  {self.folder / REPORT_FILE}",
                f"Try it:  netwright predict {shlex.quote(str(self.folder))} IMAGE",
            ]
        )

    def _device_line(self) -> list[str]:
        if not (file := self.get("tflite")):
            return []
        sizes = f"{file['file_bytes']:,} bytes, with an arena of {file['arena_bytes']:,}"
        return [f"TFLite:  {self.folder / 'model.tflite'} ({sizes})"]

    def _table(self) -> list[str]:
        rows = {role: self[role] for role in ROLES if self[role]}
        titles = {
            "searched": "Your network" if self.method == GIVEN else "Searched network",
            "stock": f"Stock {(self.stock or {}).get('name')}",
            "control": "Random control",
            "int8": "In int8",
            "tflite": "In int8, as .tflite",
        }
        titles[self.shipped] += " *" * (len(rows) > 1)
        lines = [
            ROW.format("", "Test accuracy", "Mean recall", "Multiply-adds", "Parameters", "Image", "Time")
        ]
        rounded = {kind: {**self, **self[kind]} for kind in ("int8", "tflite") if self.get(kind)}
        for role, row in (rows | rounded).items():
            recall, latency = row.get("test_mean_recall"), row["latency_ms"]
            lines.append(
                ROW.format(
                    titles[role],
                    f"{row['test_accuracy']:.1%}",
                    "-" if recall is None else f"{recall:.1%}",
                    format_count(row["madds"]),
                    format_count(row["params"]),
                    f"{row['resolution']} px",
                    "-" if latency is None else f"{latency:.2f} ms",
                )
            )
        return lines + ["* delivered"] * (len(rows) > 1)
