"""The manual's examples and commands run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from photos import QUICK

import netwright as nw
from netwright.cli import app
from netwright.export import latency

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Examples that search "flowers/" find a finished run there, so they are given that run's settings.
PRELUDE = f"""
import netwright as nw
_search = nw.search
nw.search = lambda data, **given: _search(data, **given | {QUICK})
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.fixture
def workplace(photos, finished, tmp_path, monkeypatch):
    """The files that the manual speaks of, in the working folder."""
    for name in "flowers", "more-photos", "other-flowers", "other-photos":
        (tmp_path / name).symlink_to(photos)
    (tmp_path / "photo.jpg").symlink_to(photos / "bar" / "0.png")
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "flowers").symlink_to(finished.folder)
    rows = [
        f"{width},{depth},{width * depth}e6,{width + depth}" for width in (4, 8, 16) for depth in (1, 2, 4)
    ]
    (tmp_path / "results.csv").write_text("\n".join(["width,depth,madds,accuracy", *rows]))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_python_examples_run(page, workplace):
    code = "\n".join([PRELUDE, *examples(page)])
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr


class PlannedError(Exception):
    """A run has passed every check of its settings."""


def commands(page):
    lines = re.findall(r"^(?:torchrun .* -m )?netwright (.*)", page.read_text(), re.M)
    return [shlex.split(re.sub(r"[][]", "", line.split("  ")[0])) for line in lines]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands_run(page, workplace, monkeypatch):
    """Those that train stop once they have a plan, and the profile is of a device made up here."""
    monkeypatch.setattr("netwright.pipeline.execute.open_afresh", mock.Mock(side_effect=PlannedError))
    monkeypatch.setattr("netwright.henas.method.load_ofa", mock.Mock())
    shapes = [latency.random_architecture(np.random.default_rng(seed)) for seed in range(60)]
    times = [each.cost().madds / 1e7 for each in shapes]
    monkeypatch.setattr(latency, "measure_profile", partial(latency.fit_profile, shapes, times))
    for verb, *words in commands(page):
        if verb == "search":
            words[0], words[words.index("--out") + 1] = "flowers", "new"
        if "--reuse" in words:
            words += ["--weights", QUICK["weights"]]  # as the finished run has
        with pytest.raises(PlannedError) if verb in ("search", "train") else nullcontext():
            assert not app([verb, *words], standalone_mode=False)


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/reference.md").read_text()
    assert set(re.findall(r"`nw\.(\w+)", text)) == set(nw.__all__)
    members = [name for name in vars(nw.Study) if not name.startswith("_")]
    assert [name for name in members if not re.search(rf"`{name}[`(]", text)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_its_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
