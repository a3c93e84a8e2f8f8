import os

import pytest
from hypothesis import settings
from photos import QUICK, write_photos

import netwright as nw

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for tests that import onnxruntime before Netwright does
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NETWRIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"))


@pytest.fixture(scope="session")
def finished(photos, tmp_path_factory):
    """One quick run of the main job. Tests that change it work on a copy."""
    return nw.search(photos, out=tmp_path_factory.mktemp("finished"), **QUICK)
