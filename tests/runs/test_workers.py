import os
import signal
import socket
from ipaddress import ip_address

import psutil
import pytest
import ray
from photos import netwright
from ray.cluster_utils import Cluster

import netwright as nw
from netwright.runs.cluster import kept_to_this_machine
from netwright.runs.threads import in_threads

SPACE = nw.Space({"a": range(8), "b": range(8)})


def objective():
    def score(candidate):
        if candidate["a"] == 7:
            raise MemoryError("too large")
        return -((candidate["a"] - 3) ** 2) - (candidate["b"] - 5) ** 2

    return score


def history(evaluate_batch):
    study = nw.Study(SPACE, seed=1)
    study.run(evaluate_batch, 16)
    return study, [(dict(trial), trial.score, trial.reason) for trial in study.trials]


@pytest.fixture(scope="module")
def alone():
    with in_threads(objective(), 1) as evaluate_batch:
        return history(evaluate_batch)[1]


def test_threads_do_not_change_the_history(alone):
    with in_threads(objective(), 3) as evaluate_batch:
        assert history(evaluate_batch)[1] == alone


def test_a_local_ray_stays_on_loopback_and_survives_a_killed_worker(alone, tmp_path):
    score, marker = objective(), tmp_path / "killed"

    def dying(candidate):
        if candidate == alone[5][0] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return score(candidate)

    with nw.on_ray(lambda: dying, workers=2) as evaluate_batch:
        study, trials = history(evaluate_batch)
        children = [each for each in psutil.Process().children(recursive=True) if each.status() != "zombie"]
        sockets = [each for child in children for each in child.net_connections("tcp")]
        commands = " ".join(word for child in children for word in child.cmdline())
    assert marker.exists() and trials == alone
    assert {trial.info["worker"] for trial in study.trials} == {"ray-0", "ray-1"}
    addresses = {ip_address(each.laddr.ip) for each in sockets}
    assert addresses and all((getattr(each, "ipv4_mapped", None) or each).is_loopback for each in addresses)
    assert "raylet" in commands and "dashboard.py" not in commands
    assert not ray.is_initialized()


@pytest.fixture
def cluster():
    with kept_to_this_machine():
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        yield cluster
        cluster.shutdown()


def test_workers_spread_over_two_nodes(alone, cluster):
    score = objective()

    def located(candidate):
        return score(candidate), {"node": ray.get_runtime_context().get_node_id()}

    cluster.add_node(num_cpus=1)
    with nw.on_ray(lambda: located, address=cluster.address) as evaluate_batch:
        study, trials = history(evaluate_batch)
    assert trials == alone
    assert len({trial.info["node"] for trial in study.trials if trial.state == "complete"}) == 2


def test_a_machine_that_is_no_node_is_told_how_to_join(cluster, tmp_path):
    cluster.head_node.kill_raylet()  # the head still answers, as another machine's would
    (table := tmp_path / "table.csv").write_text("width,accuracy\n1,1\n1,1\n2,2\n2,2\n")
    impatient = os.environ | {"RAY_gcs_server_request_timeout_seconds": "1"}
    ended = netwright("compare", table, env=impatient, ray=cluster.address, out=tmp_path)
    assert ended.returncode == 1 and "Traceback" not in ended.stderr
    assert f"`ray start --address={cluster.address} --num-cpus=0" in ended.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("127.0.0.1:{}", "Nothing answers at"),
        ("127.0.0.1", "no Ray address"),
        ("127.0.0.1:x", "no Ray address"),
    ],
)
def test_a_wrong_address_is_refused_at_once(address, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with (
            pytest.raises(nw.NetwrightError, match=cause),
            nw.on_ray(objective, address=address.format(silent.getsockname()[1])),
        ):
            pass
