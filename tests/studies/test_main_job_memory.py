import pytest
from photos import QUICK

import netwright as nw
from netwright.carving.score import CarvedScore
from netwright.runs import state
from netwright.runs.folder import Run
from netwright.studies import read_trials


def test_the_main_job_stops_when_memory_runs_out_and_retries_that_candidate(
    finished, photos, tmp_path, monkeypatch
):
    score, calls = CarvedScore.__call__, []

    def short_once(self, candidate, score_to_beat):
        calls.append(candidate)
        if len(calls) == 2:
            raise RuntimeError("CUDA out of memory")
        return score(self, candidate, score_to_beat)

    monkeypatch.setattr(CarvedScore, "__call__", short_once)
    monkeypatch.setattr("netwright.runs.searching._winner", lambda *_: 1 / 0)  # spares the training
    with pytest.raises(nw.NetwrightError, match="Memory ran out"):
        nw.search(photos, out=tmp_path, **QUICK)
    with pytest.raises(ZeroDivisionError):
        nw.search(photos, out=tmp_path, **QUICK)
    resumed, whole = (read_trials(folder / "run.db") for folder in (tmp_path, finished.folder))
    assert [(each.candidate, each.score) for each in resumed] == [
        (each.candidate, each.score) for each in whole
    ]
    assert len(calls) == len(whole) + 1 + len(Run(tmp_path)[state.OTHER_BUDGETS])
