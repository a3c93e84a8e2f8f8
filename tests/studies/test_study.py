import json
import os
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from studies.study_samples import accuracy, stack

from netwright import NetwrightError, Space, Study
from netwright.studies import read_trials


@pytest.fixture
def space():
    return Space({"width": [64, 16, 32], "op": ["conv", "pool"]}, cost=lambda each: each["width"])


def test_best_reads_as_a_candidate(space):
    study = Study(space, max_cost=32)
    for candidate in study.ask(10):
        study.tell(dict(candidate), np.float32(candidate["width"] + (candidate["op"] == "pool")))
    assert dict(study.best) == study.best.candidate == {"width": 32, "op": "pool"}
    assert (study.best.score, study.best.cost) == (33, 32)
    assert [(trial.cost, trial.score) for trial in study.front] == [(16, 17), (32, 33)]


def test_candidates_are_read_only_and_travel(space):
    (candidate,) = Study(space).ask()
    with pytest.raises(TypeError, match="read-only"):
        candidate["width"] = 1
    assert pickle.loads(pickle.dumps(candidate)) == json.loads(json.dumps(candidate)) == candidate
    assert candidate in {candidate}


def test_enqueued_come_first_and_once(space, tmp_path):
    wishes = [{"width": 64, "op": "conv"}, {"width": 32, "op": "pool"}, {"width": 16, "op": "conv"}]
    for expected in wishes[1:]:
        with Study(space, max_cost=32, storage=tmp_path / "study.db") as study:
            study.enqueue(wishes + wishes)
            assert study.ask(1) == [expected]
            study.tell(expected, 1)
    assert study.waiting == 0


def test_added_results_teach_but_are_neither_counted_nor_best_over_the_limit(space):
    study = Study(space, max_cost=32)
    study.enqueue([{"width": 16, "op": "conv"}])
    for width, score in (64, 99), (16, 5), (16, 7):
        study.add({"width": width, "op": "conv"}, score)
    study.optimize(lambda _: 1, 3)
    assert [trial.score for trial in study.trials] == [99, 5, 1, 1, 1]
    assert study.best.score == 5


def test_a_reopened_study_repeats_what_was_pending(space, tmp_path):
    path = tmp_path / "new folder" / "a?b#c.db"
    with Study(space, storage=path) as study:
        first, second, third = study.ask(3)
        study.tell(second, 0.5, {"losses": np.array([2.0, 1.0])})
        assert read_trials(path) == study.trials
    with Study(space, storage=path) as study:
        assert study.trials[1].info == {"losses": [2.0, 1.0]}
        *again, new = study.ask(3)
    assert again == [first, third] and new not in (first, second, third)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_choices_that_json_cannot_hold_are_stored(tmp_path):
    for budget in 2, 4:
        space = Space({"layer": [int, lambda: 0], "shape": [(1, 2), [3]]})
        with Study(space, storage=tmp_path / "study.db") as study:
            study.optimize(lambda each: len(each["shape"]) + (each["layer"] is int), budget)
    assert dict(study.best) == {"layer": int, "shape": (1, 2)}


def test_the_file_may_hold_other_tables(space, tmp_path):
    path = tmp_path / "run.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute("CREATE TABLE facts (name)")
        assert read_trials(path) == []
        with Study(space, storage=path) as study:
            study.optimize(lambda _: other.execute("INSERT INTO facts VALUES (1)").rowcount, 3)
    assert [trial.score for trial in read_trials(path)] == [1, 1, 1]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"seed": 1}, "seed=0, not 1"),
        ({"direction": "minimize"}, "direction=maximize"),
        ({"limits": {"latency": 1}}, "limits"),
        ({"method": "random"}, "method=henas"),
        ({"max_cost": 32}, "max_cost"),
        ({"options": {"exploration": 9}}, "exploration"),
        ({"space": Space({"width": [16]})}, "other genes"),
    ],
)
def test_a_stored_study_refuses_other_settings(space, tmp_path, change, named):
    Study(space, storage=tmp_path / "study.db").close()
    with pytest.raises(NetwrightError, match=named):
        Study(**{"space": space, "storage": tmp_path / "study.db"} | change)


def test_a_changed_cost_function_holds_for_what_is_stored(tmp_path):
    path, genes = tmp_path / "study.db", {"a": range(1, 11)}
    with Study(Space(genes, cost=lambda each: each["a"]), max_cost=10, storage=path) as study:
        study.enqueue({"a": a} for a in (10, 7, 2, 3, 9, 8))
        study.optimize(lambda each: each["a"], 4)
        assert study.ask() == [{"a": 9}]
    dearer = Space(genes, cost=lambda each: np.inf if each["a"] == 7 else 2 * each["a"])
    with Study(dearer, max_cost=10, storage=path) as study:
        assert (study.best["a"], study.best.cost) == (3, 6) and read_trials(path) == study.trials
        assert sorted(each["a"] for each in study.ask(10)) == [1, 4, 5]


def test_other_files_are_refused_and_left_alone(space, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("Not a database, but long enough to have a header.")
    with pytest.raises(NetwrightError, match="Cannot use the study"):
        Study(space, storage=notes)
    with pytest.raises(NetwrightError, match="Cannot use the study"):
        read_trials(tmp_path / "missing.db")
    assert list(tmp_path.iterdir()) == [notes] and notes.read_text().startswith("Not")

    Study(space, storage=tmp_path / "later.db").close()
    with closing(sqlite3.connect(tmp_path / "later.db", isolation_level=None)) as connection:
        connection.execute("UPDATE study SET value = 99 WHERE name = 'format'")
    with pytest.raises(NetwrightError, match="format 99"):
        read_trials(tmp_path / "later.db")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda space: Study(space, max_cost=10), "raise it to 16"),
        (lambda space: Study(space, max_cost="30M"), "give a number"),
        (lambda space: Study(space, min_cost=64, max_cost=32), "above max_cost"),
        (lambda space: Study(Space(space.genes), max_cost=10), "needs a cost"),
        (lambda space: Study(Space(space.genes), options={"pareto": True}).ask(), "needs a cost"),
        (lambda space: Study(space.genes), "needs a Space"),
        (lambda space: Study(space, "bayes"), "use one of henas"),
        (lambda space: Study(space, options={"beta": 1}), "it takes initial"),
        (lambda space: Study(space, options={"initial": 2.5}), "whole number"),
        (lambda space: Study(space, "henas-paper", options={"mutation": 2}), "0 to 1"),
        (lambda space: Study(space).ask(-1), "0 or more"),
        (lambda space: Study(space).best, "has a score yet"),
        (lambda space: Study(space).tell({"width": 16, "op": "conv"}, 1), r"add\(\)"),
        (lambda space: Study(space).add({"width": 17, "op": "conv"}, 1), "not a choice"),
        (lambda space: Study(space).add({"width": 16}, 1), "no value for the gene 'op'"),
        (lambda space: Study(space).optimize(lambda _: None, 2), "The score is None"),
        (lambda space: Study(space).optimize(lambda _: np.ones(2), 2), "one number"),
        (lambda space: Study(space).optimize(lambda _: 1 / 0, 2, catch=ArithmeticError), "ZeroDivisionError"),
        (lambda space: Study(space).optimize(len, 2, catch="ValueError"), "classes of errors"),
        (lambda space: Study(space).optimize(len, timeout="1h"), "number of seconds"),
        (lambda space: Study(space, direction="min"), "'maximize' or 'minimize'"),
        (lambda space: Study(space, limits={"latency": "3ms"}), "names and numbers"),
        (lambda space: Study(space, limits={"latency": 3}).optimize(len, 1), "measured value"),
        (lambda space: Study(space, limits={"a": 3}).optimize(lambda _: (1, {"a": 4}), 2), "wider limits"),
        (lambda space: Study(space).run(lambda _: [], 2), "left a candidate out"),
        (lambda space: (study := Study(space)).tell(study.optimize(len, 1), 1), "already has a result"),
        (lambda space: (study := Study(space)).tell(study.ask()[0], 1, {"model": study}), "JSON"),
    ],
)
def test_mistakes_are_named(space, mistake, message):
    with pytest.raises(NetwrightError, match=message):
        mistake(space)


def test_another_process_has_the_same_history_and_no_torch():
    script = (
        "import json, sys; from studies.study_samples import *; from netwright import Study;"
        "study = Study(stack()); study.optimize(accuracy, 16);"
        "print(json.dumps([[t.candidate, t.predicted] for t in study.trials] + ['torch' in sys.modules]))"
    )
    folders = [str(Path(__file__).parents[1]), *sys.path]
    other = {"PYTHONHASHSEED": "123", "OPENBLAS_NUM_THREADS": "3", "PYTHONPATH": os.pathsep.join(folders)}
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | other)
    (study := Study(stack())).optimize(accuracy, 16)
    assert json.loads(output) == [[trial.candidate, trial.predicted] for trial in study.trials] + [False]
