import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from data.pictures import assert_same, encoded, fill, picture, write

from netwright.data import decoding, threads
from netwright.data.cache import Pieces, cached
from netwright.data.dataset import open_dataset
from netwright.errors import NetwrightError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NETWRIGHT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def pets(tmp_path, cache):
    return fill(tmp_path / "pets", {"cat": 20, "dog": 20})


@pytest.fixture
def decodes(monkeypatch):
    calls, real = [], decoding._thumbnail
    monkeypatch.setattr(decoding, "_thumbnail", lambda *arguments: calls.append(1) or real(*arguments))
    return calls


def test_openers_at_once_decode_once_between_them(pets, decodes):
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(open_dataset, [pets] * 3)
    assert_same(first, others[0])
    assert first.test.tolist() != open_dataset(pets, seed=1).test.tolist()
    assert len(decodes) == 2 * 40  # for the groups, and for the pixels


def test_threads_keep_the_order_and_run_only_a_little_ahead(monkeypatch):
    monkeypatch.setattr(threads, "THREADING_SECONDS", 0)
    started = []
    results = threads.in_threads(lambda row: started.append(row) or row, range(5000))
    assert [next(results) for _ in range(10)] == list(range(10))
    assert len(started) < 600
    assert list(results) == list(range(10, 5000))


def test_an_edit_that_keeps_size_and_time_is_seen(pets, cache):
    path = write(pets / "cat/0.bmp", encoded(picture("old"), "BMP"))
    before, status = open_dataset(pets, centred=True), path.stat()
    path.write_bytes(encoded(picture("new"), "BMP"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    after = open_dataset(pets, centred=True)
    assert before.fingerprint != after.fingerprint
    np.testing.assert_array_equal(after.pixels[0], np.asarray(picture("new"))[:, 2:18])
    np.testing.assert_array_equal(before.pixels[0], np.asarray(picture("old"))[:, 2:18])
    assert len(list(cache.rglob("*centre*.bin"))) == 1


def test_the_fingerprint_follows_labels_but_not_place_or_time(pets, tmp_path):
    before = open_dataset(pets)
    moved = shutil.copytree(pets, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    assert_same(open_dataset(moved), before)
    (moved / "dog/000.png").rename(moved / "cat/zzz.png")
    assert open_dataset(moved).fingerprint != before.fingerprint


def test_a_killed_decode_leaves_nothing_that_is_used(pets, cache):
    script = f"""
import os, signal
from netwright.data import dataset, decoding
decoding.pack_texts = lambda texts, real=decoding.pack_texts: (
    real(texts) if hasattr(texts, "send") else os.kill(os.getpid(), signal.SIGKILL)
)
dataset.open_dataset({str(pets)!r})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert list(cache.rglob("*.partial"))
    dataset = open_dataset(pets)
    np.testing.assert_array_equal(dataset.pixels, dataset.prepared(range(40), 20, None))
    assert not list(cache.rglob("*.partial"))


@pytest.mark.parametrize("pattern", ["*.bin", "*.npz"])
def test_a_cut_cache_file_is_made_again(pets, cache, pattern):
    expected = np.array(open_dataset(pets).pixels)
    (path,) = cache.rglob(f"*whole{pattern}")
    path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_array_equal(open_dataset(pets).pixels, expected)


def test_a_full_disk_is_refused_before_decoding(pets, decodes, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(NetwrightError, match="NETWRIGHT_CACHE"):
        open_dataset(pets)
    assert not decodes


def test_an_unusable_cache_folder_is_named(pets, cache):
    cache.write_text("a file")
    with pytest.raises(NetwrightError, match="NETWRIGHT_CACHE"):
        open_dataset(pets)


def entry(home):
    return cached(home, "stamp", "entry", lambda file: {"size": file.write(bytes(100_000))})[0]


def test_the_least_recently_used_entries_make_room(cache, monkeypatch):
    monkeypatch.setenv("NETWRIGHT_CACHE_GB", "0.00025")
    first, second, _, third = map(entry, "abac")
    assert [path.exists() for path in (first, second, third)] == [True, False, True]


def test_entries_in_use_stay_whatever_the_limit(cache, monkeypatch):
    monkeypatch.setenv("NETWRIGHT_CACHE_GB", "0")
    pieces = Pieces(first := entry("a"))
    assert entry("b").exists() and first.exists()
    del pieces
    assert [entry("c")] == list(cache.rglob("*.bin"))
    monkeypatch.setenv("NETWRIGHT_CACHE_GB", "plenty")
    with pytest.raises(NetwrightError, match="set it to a number"):
        entry("c")
