from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given
from hypothesis import strategies as st

import netwright as nw
from netwright.studies import read_trials

SPACE = nw.Space(
    {"width": range(6), "op": ["a'); DROP TABLE trials; --", "é", None]}, cost=lambda c: c["width"] + 1
)
INFO = st.dictionaries(st.text(max_size=4), st.integers() | st.text(max_size=4), max_size=2)
STEPS = st.one_of(
    st.tuples(st.just("ask"), st.integers(1, 3)),
    st.tuples(st.just("tell"), st.floats(), INFO),
    st.tuples(st.just("fail"), st.text(max_size=8)),
)


@given(st.lists(STEPS, max_size=14))
def test_a_store_holds_exactly_what_its_study_was_told(steps):
    with TemporaryDirectory() as folder:
        path = Path(folder) / "study.db"
        with nw.Study(SPACE, "random", storage=path) as study:
            pending = []
            for verb, *arguments in steps:
                if verb == "ask":
                    pending += study.ask(*arguments)
                elif pending:
                    getattr(study, verb)(pending.pop(), *arguments)
                assert read_trials(path) == study.trials
        with nw.Study(SPACE, "random", storage=path) as reopened:
            assert reopened.trials == study.trials and reopened.ask(len(pending)) == pending
