import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_tests_run_on_the_lowest_versions_that_netwright_admits():
    lowest = set(re.findall(r'"([\w-]+)>=([\d.]+)[",]', (ROOT / "pyproject.toml").read_text()))
    pinned = set(re.findall(r"^([\w-]+)==(.+)", (ROOT / "constraints.txt").read_text().lower(), re.M))
    assert [name for name, _ in lowest - pinned] == ["setuptools"]  # which only builds
