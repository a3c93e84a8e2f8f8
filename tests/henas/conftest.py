import pytest
import torch
from henas.supernet_samples import checkpoint

from netwright.networks.ofa import load_ofa


@pytest.fixture(scope="session")
def ofa_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("ofa") / "ofa_mbv3_d234_e346_k357_w1.0"
    torch.save({"state_dict": checkpoint(), "epoch": 3}, path)
    return path


@pytest.fixture(scope="session")
def shared_supernet(ofa_file):
    """Tests must leave it as it is."""
    return load_ofa(str(ofa_file))
