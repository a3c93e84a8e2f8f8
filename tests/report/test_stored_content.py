"""What a stored run's facts become in the report."""

import shutil
from pathlib import Path

from netwright.pipeline.reporting import report_content
from netwright.report.content import Estimate, Quantised
from netwright.report.verdict import verdict
from netwright.runs import state
from netwright.runs.folder import Run

STORED = Path(__file__).parents[1] / "fixtures" / "format1" / "carved"


def test_newer_facts_are_shown_where_a_run_has_them(tmp_path):
    run = Run(shutil.copytree(STORED, tmp_path / "run"))
    older, outcome = report_content(run), run[state.OUTCOME]
    assert not older.search.estimates and verdict(older).log_loss is None
    assert not {"Time allowed", "Continued from"} & older.settings.keys()

    losses = [0.25] * len(outcome["labels"])
    tflite = {"test_accuracy": 0.5, "file_bytes": 9, "latency_ms": None, "arena_bytes": 7, "unknown": 1}
    result = outcome["result"] | {"tflite": tflite}
    run.put(
        {
            state.OUTCOME: outcome | {"log_losses": {"searched": losses}, "result": result},
            state.OTHER_BUDGETS: [state.Estimate(multiple=2, madds=100, accuracy=0.75)],
            state.SETTINGS: run[state.SETTINGS] | {"time": 480.0, "max_latency": 3.0},
            state.PLAN: run[state.PLAN] | {"continues": True},
        }
    )
    content = report_content(run)
    assert content.searched.test_log_losses.tolist() == losses
    assert content.quantised[-1] == Quantised("TFLite", "model.tflite", 0.5, 9, None, arena_bytes=7)
    assert content.search.estimates == [Estimate(2, 100, 0.75)]
    assert content.limits == {**older.limits, "latency": 3.0}
    assert content.settings["Time allowed"] == "8 min" and "Continued from" in content.settings
