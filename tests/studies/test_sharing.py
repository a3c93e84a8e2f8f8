"""Threads and processes on one study, and what is left when one of them is stopped."""

import itertools
import linecache
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE, Popen

import pytest
from studies.study_samples import accuracy, network, stack

from netwright import Space, Study
from netwright.studies import read_trials


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study [1].db"


@pytest.mark.parametrize("stored", [False, True])
def test_threads_ask_tell_and_optimize_together(path, stored):
    study, scored, everyone = Study(stack(), storage=path if stored else None), [], threading.Barrier(4)

    def evaluate(candidate):
        scored.append(network(candidate))
        return accuracy(candidate)

    def work(_):
        for _ in range(3):
            (candidate,) = study.ask()
            everyone.wait(60)
            study.tell(candidate, evaluate(candidate))
        study.optimize(evaluate, 30)

    with study, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(set(scored)) == len(scored) == len(study.trials) == 30
    assert all(trial.score == accuracy(trial) for trial in study.trials)


def test_a_second_worker_leaves_the_first_its_trial(path):
    with Study(stack(), storage=path) as first, Study(stack(), storage=path) as second:
        (held,) = first.ask()
        second.optimize(accuracy, 5)
        assert [trial.state for trial in first.trials] == ["pending"] + ["complete"] * 4
        first.tell(held, 99)
        assert dict(second.best) == held
    assert list(path.parent.iterdir()) == [path]


def test_a_study_that_is_dropped_gives_its_trials_up(path):
    asked = Study(stack(), storage=path).ask(2)
    assert Study(stack(), storage=path).ask(2) == asked


WORKER = """
import sys, netwright as nw

def evaluate(candidate):
    print(candidate["a"], flush=True)
    sys.stdin.readline()
    return candidate["a"]

nw.Study(nw.Space({"a": range(100)}), "random", storage=sys.argv[1]).optimize(evaluate, 40)
"""


def test_processes_share_the_budget_and_a_killed_ones_trial(path):
    words, streams = [sys.executable, "-c", WORKER, path], {"stdin": PIPE, "stdout": PIPE, "text": True}
    killed, *others = workers = [Popen(words, **streams) for _ in range(3)]
    lost, *scored = (int(worker.stdout.readline()) for worker in workers)
    assert lost not in scored
    killed.kill()
    killed.communicate()
    for worker in others:
        worker.stdin.close()
    for worker in others:
        with worker:
            scored += map(int, worker.stdout)
        assert worker.returncode == 0
    assert sorted(scored) == sorted(trial.score for trial in read_trials(path))
    assert len(set(scored)) == 40 and lost in scored
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("stored", [False, True])
def test_ctrl_c_at_any_line_changes_nothing(path, stored):
    space = Space({"a": range(500)})
    (whole := Study(space, "random")).optimize(len, 30)
    study, presses = Study(space, "random", storage=path if stored else None), 0

    def press_after(lines):
        def trace(frame, event, argument):
            if Path(frame.f_code.co_filename).name not in ("study.py", "ledger.py", "store.py"):
                return None
            # Python handles no signal between the end of a `with` block and the call of its exit.
            source = linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip()
            if event == "line" and not source.startswith("with ") and next(seen) == lines:
                raise KeyboardInterrupt
            return trace

        seen = itertools.count()
        return trace

    for lines in itertools.count(0, 3):
        sys.settrace(press_after(lines))
        try:
            study.optimize(len, 30)
            break
        except KeyboardInterrupt:
            presses += 1
        finally:
            sys.settrace(None)
    assert presses > 50 and study.trials == whole.trials


def test_a_format_1_study_is_read_untouched_and_then_shared(path):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "format1" / "study.db", path)
    content, before = path.read_bytes(), read_trials(path)
    assert path.read_bytes() == content
    space = Space({"width": [16, 32, 64, 128], "op": ["conv", "pool"], "depth": [1, 2, 3]})
    with Study(space, storage=path) as first, Study(space, storage=path) as second:
        assert first.trials == before == read_trials(path)
        assert first.ask() == [before[-1].candidate] != second.ask()
