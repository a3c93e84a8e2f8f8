import base64
import html
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.report_samples import HOSTILE, finished_renas, finished_search
from sklearn.metrics import confusion_matrix, recall_score

from netwright.architectures.limits import LIMITS
from netwright.report.charts import cost_charts, front
from netwright.report.classes import class_rows, confusion
from netwright.report.content import Candidate, ReportContent, Search, most_confident_mistakes
from netwright.report.page import render
from netwright.units import Unit

RUN = finished_search(["daisy", "roses", "tulips"], images=60)
LABELS = st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=80)
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
PROBE = """<script>onload = () => {
  const sticksOut = () => document.documentElement.scrollWidth > innerWidth;
  const height = document.body.scrollHeight, closedSticksOut = sticksOut();
  document.querySelectorAll("details").forEach(each => each.open = true);
  document.body.textContent = JSON.stringify({
    height, sticksOut: closedSticksOut || sticksOut(), scripts: document.scripts.length,
    broken: [...document.images].filter(each => !each.naturalWidth).length,
    names: [...document.querySelectorAll(".by-class td:first-child")].map(each => each.textContent),
  });
}</script>"""


def page(content, folder):
    (folder / "report.html").write_bytes(render(content))
    return (folder / "report.html").read_text(encoding="utf-8")


def sections(text):
    return " ".join(re.findall(r'<section id="(\w+)"', text))


def test_a_finished_search_has_every_section_in_order_and_needs_no_other_file(tmp_path):
    text = page(RUN, tmp_path)
    assert (
        sections(text)
        == "verdict cost progress surrogate network training classes thresholds data use repeat"
    )
    addresses = re.findall(r'(?:src|href)="([^"]*)', text)
    assert addresses and all(address.startswith("data:image/") for address in addresses)
    assert "<script" not in text and "url(" not in text
    assert page(RUN, tmp_path) == text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (ReportContent("data"), "verdict"),
        (ReportContent("data", search=Search("henas", "Score", [Candidate(1, 1, None)])), "verdict"),
        (
            ReportContent("data", search=Search("henas", "Score", [Candidate(9, 9, 0.5, 1.0)])),
            "verdict cost progress",
        ),
        (
            ReportContent("data", searched=replace(RUN.searched, test_predictions=None, latency_ms=None)),
            "verdict network training",
        ),
        (
            replace(RUN, search=None, stock=None),
            "verdict network training classes thresholds data use repeat",
        ),
        (finished_renas(["a", "b"]), "verdict network training classes thresholds data use repeat"),
    ],
    ids=["nothing yet", "only failures", "one candidate", "in training", "train", "renas"],
)
def test_parts_without_data_are_left_out(content, expected, tmp_path):
    text = page(content, tmp_path)
    assert sections(text) == expected
    assert not re.search(r"\b(None|nan)\b", re.sub(r'src="[^"]*"', "", text))


def rows(text, table):
    cells = re.search(rf'<table class="{table}">(.*?)</table>', text, re.S)[1].split("</tr>")[1:-1]
    return [" ".join(re.sub(r"<[^>]*>", " ", row).split()) for row in cells]


@pytest.mark.parametrize(
    ("kept", "expected"),
    [
        (
            slice(1, 4),
            ["0.5× yours 15.5M 70.0% −8.0 points", "Yours 31M 78.0%", "2× yours 62M 83.0% +5.0 points"],
        ),
        (slice(1, 2), ["0.5× yours 15.5M 70.0%"]),
    ],
)
def test_other_budgets_are_shown_as_untrained_estimates(kept, expected, tmp_path):
    content = replace(RUN, search=replace(RUN.search, estimates=RUN.search.estimates[kept]))
    assert rows(page(content, tmp_path), "estimates") == expected
    chart = base64.b64decode(cost_charts(content)[0].source.split(",")[1]).decode()
    assert "Estimates at multiples of the limits, untrained" in chart and ">0.5×<" in chart


def test_a_new_limit_and_each_8_bit_copy_are_shown(tmp_path, monkeypatch):
    monkeypatch.setitem(LIMITS, "energy", replace(LIMITS["madds"], unit=Unit(float, "{:g}mJ".format)))
    text = page(replace(RUN, search=None, limits={"madds": 32e6, "energy": 4}), tmp_path)
    assert "--max-madds 32M</code>" in text and "--max-energy 4mJ</code>" in text
    assert rows(text, "figures")[1:3] == [
        "In 8 bits model.int8.onnx 92.0% – 0.9 ms 0.9 MB",
        "In 8 bits model.tflite 91.5% 91.0% 1.1 ms 0.95 MB",
    ]
    assert text.count("an arena of") == text.count("201,344 bytes") == 1


@pytest.mark.parametrize("channels", [1, 13])
def test_thumbnails_of_any_number_of_channels(channels, tmp_path):
    mistake = replace(RUN.mistakes[0], image=np.zeros((8, 8, channels), np.uint8))
    content = replace(RUN, search=None, stock=None, mistakes=[mistake])
    assert page(replace(content, groups=()), tmp_path).count("data:image/jpeg") == 1


def test_names_stay_text_in_the_page_and_in_its_commands(tmp_path):
    content = finished_search(HOSTILE, images=60)
    text = page(content, tmp_path)
    assert "<script" not in text and "<img src=x" not in text and text.count("</style>") == 1
    assert "{{ 7 * 7 }} &amp;amp;" in text
    command = re.findall(r"<pre>(netwright search.*?)</pre>", text)[0]
    assert shlex.split(html.unescape(command)) == content.command


@given(LABELS)
def test_class_figures_match_scikit_learns(pairs):
    labels, predictions = np.array(pairs).T
    names = list(map(str, range(30)))
    rows = class_rows(names, labels, predictions, None)
    recalls = recall_score(labels, predictions, labels=[int(row.name) for row in rows], average=None)
    assert [row.accuracy for row in rows] == pytest.approx(sorted(recalls)) == list(recalls)
    whole, part = (
        confusion_matrix(labels, predictions, labels=range(30)),
        confusion(names, labels, predictions),
    )
    shown = list(map(int, part.names))
    assert part.counts == whole[np.ix_(shown, shown)].tolist()
    assert (np.sum(part.counts, axis=1) + part.elsewhere).tolist() == whole[shown].sum(axis=1).tolist()
    np.fill_diagonal(whole, 0)
    assert whole[shown[0], shown[1]] == whole.max()
    for row in rows:
        mistakes = whole[int(row.name)]
        assert (mistakes[int(row.mistaken_for)] if row.mistaken_for else 0) == mistakes.max()


@given(LABELS)
def test_the_front_is_what_nothing_dominates(points):
    def is_beaten(point):
        return any(other != point and other[0] <= point[0] and other[1] >= point[1] for other in points)

    expected = sorted({point for point in points if not is_beaten(point)})
    assert list(map(tuple, front(np.array(points, float).T).T)) == expected


def test_the_most_confident_mistakes_come_first():
    labels, predictions = np.array([0, 0, 0, 0]), np.array([1, 0, 1, 1])
    assert most_confident_mistakes(labels, predictions, np.array([0.6, 1, 0.9, 0.7]), 2).tolist() == [2, 3]


def test_the_report_needs_no_torch():
    code = "import sys, netwright.report.page; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on PATH")
@pytest.mark.parametrize(("count", "width"), [(2, 500), (1000, 1200)])
def test_in_chromium_the_page_fits_and_shows_names_as_they_are(count, width, tmp_path):
    classes = [*HOSTILE[:5], *map(str, range(1000))][:count]
    text = page(finished_search(classes, images=20_000), tmp_path)
    # Without its policy, a script that slipped through would run, and so can the probe.
    probed = tmp_path / "probed.html"
    probed.write_text(re.sub(r"<meta http-equiv[^>]*>", PROBE, text), encoding="utf-8")
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    options += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--no-proxy-server",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command = [CHROMIUM, *options, f"--window-size={width},900", probed.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", shown, re.S)[1]))
    assert sorted(seen["names"]) == sorted(classes)
    assert (seen["scripts"], seen["broken"], seen["sticksOut"]) == (1, 0, False)
    assert seen["height"] < 11_000
