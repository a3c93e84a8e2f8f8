"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from photos import QUICK

from netwright.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# Examples that search "flowers/" find a finished run there, so they are given that run's settings.
PRELUDE = f"""
import netwright as nw
_search = nw.search
nw.search = lambda data, **given: _search(data, **given | {QUICK})
"""


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_python_examples_run(page, photos, finished, tmp_path):
    (tmp_path / "flowers").symlink_to(photos)
    (tmp_path / "photo.jpg").symlink_to(photos / "bar" / "0.png")
    (tmp_path / "runs").mkdir()
    (tmp_path / "runs" / "flowers").symlink_to(finished.folder)
    code = "\n".join([PRELUDE, *examples(page)])
    ended = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stderr


@each_page
def test_commands_use_only_options_that_exist(page):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^(?:\.venv/bin/)?netwright (.*)", page.read_text(), re.M):
        name, *words = shlex.split(line.split("  ")[0].replace("[", "").replace("]", "").rstrip("\\"))
        known = {option for each in commands[name].params for option in each.opts + each.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, line


@each_page
def test_links_lead_to_a_page_and_its_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
