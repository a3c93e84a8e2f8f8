import os
import signal
from ipaddress import ip_address

import psutil
import pytest
import ray
from ray.cluster_utils import Cluster

import netwright as nw
from netwright.execution.cluster import kept_to_this_machine
from netwright.execution.local import in_threads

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


def test_workers_spread_over_two_nodes(alone):
    score = objective()

    def located(candidate):
        return score(candidate), {"node": ray.get_runtime_context().get_node_id()}

    with kept_to_this_machine():
        cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        try:
            cluster.add_node(num_cpus=1)
            with nw.on_ray(lambda: located, address=cluster.address) as evaluate_batch:
                study, trials = history(evaluate_batch)
        finally:
            cluster.shutdown()
    assert trials == alone
    assert len({trial.info["node"] for trial in study.trials if trial.state == "complete"}) == 2
