"""Evaluate candidates on Ray: actors that each receive the evaluator once, and need no shared disk."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from netwright.errors import NetwrightError, import_extra
from netwright.progress import say
from netwright.runs.threads import Evaluate, EvaluateBatch, attempt
from netwright.studies.study import Genes, Outcome

RETRIES = 2  # a candidate that kills three workers is a failure
START_SECONDS, ANSWER_SECONDS = 120, 10


class _Worker:
    def __init__(self, make: Callable[[], Evaluate], name: str) -> None:
        self._evaluate, self._name = make(), name

    def ready(self) -> None:
        pass

    def attempt(self, candidate: Genes) -> tuple[Any, ...]:
        return attempt(self._evaluate, candidate, self._name)[1:]


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    """A Ray started inside this block uses loopback alone.

    Its API server is left out: even with the dashboard and usage statistics off, that process asks
    the cloud providers' metadata addresses where it is running. Ray has no public switch for it.
    """
    environment = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield


def _is_host_and_port(address: str) -> bool:
    """Ray also takes "auto" and ray:// addresses."""
    return address not in ("local", "auto") and "://" not in address


def _require_listener(address: str) -> None:
    """Ray itself would retry for minutes, and then fail as it does on a machine that is not a node."""
    try:
        place = urlsplit(f"//{address}")
        if not (place.hostname and place.port):
            raise ValueError(address)
        socket.create_connection((place.hostname, place.port), ANSWER_SECONDS).close()
    except ValueError as error:
        raise NetwrightError(
            f"{address!r} is no Ray address: give local, or the HOST:PORT that `ray start --head` printed."
        ) from error
    except OSError as error:
        raise NetwrightError(
            f"Nothing answers at {address} ({error.strerror or error}): "
            "check the address, and that `ray start --head` is running there."
        ) from error


def _why_not(address: str, error: Exception) -> str:
    cause = " ".join(str(error).split()).rstrip(".")
    # Its subclasses, such as a refused token, and the other errors state their own remedy.
    if type(error) is not ConnectionError or not _is_host_and_port(address):
        return f"Ray did not connect to {address}: {cause}."
    return (
        f"This machine must be a node of the Ray cluster at {address} ({cause}): join it with "
        f"`ray start --address={address} --num-cpus=0 --num-gpus=0`, or run Netwright on one of its nodes."
    )


@contextmanager
def _connected(ray: Any, address: str, cores: int | None) -> Iterator[None]:
    if ray.is_initialized():  # the caller's own connection is theirs to end
        yield
        return
    if _is_host_and_port(address):
        _require_listener(address)
    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    try:
        if address == "local":
            with kept_to_this_machine():
                ray.init("local", num_cpus=cores, include_dashboard=False, **quiet)
        else:
            ray.init(address, **quiet)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise NetwrightError(_why_not(address, error)) from error
    try:
        yield
    finally:
        ray.shutdown()


def _require_started(ray: Any, answer: Any) -> None:
    try:
        ray.get(answer)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1]
        raise NetwrightError(
            f"A Ray worker could not start ({cause}): install the same Netwright on every node."
        ) from error


@contextmanager
def on_ray(
    make: Callable[[], Evaluate], workers: int | None = None, address: str = "local", cores: int = 1
) -> Iterator[EvaluateBatch]:
    """Score a study's candidates side by side on Ray. It needs the `ray` extra.

    Args:
        make: Each worker calls it once, to get the function that takes a candidate and returns its score or
            `(score, info)`. Load data and models in it. Ray must be able to pickle it.
        workers: How many. By default there is one for each GPU, or else as many as the cores allow.
        address: "local" starts a Ray on this machine for the length of the block. Otherwise it is the
            HOST:PORT of a cluster that this machine has joined. If Ray is already connected, that is used.
        cores: For each worker. Where the cluster has GPUs, the workers also share those.

    Yields:
        The `evaluate_batch` that `Study.run` takes. An error of the scorer is that candidate's failure.

    Raises:
        NetwrightError: If Ray is not installed, the cluster does not answer, or a worker cannot start.

    Example:
        >>> with nw.on_ray(make_scorer, workers=2) as evaluate_batch:
        ...     study.run(evaluate_batch, evaluations=64)
    """
    ray = import_extra("ray", "ray")
    with _connected(ray, address, workers and workers * cores):
        resources = ray.cluster_resources()
        # Threads share a smaller node's cores, which is slower but gives the same scores.
        cores = min(cores, max(1, *(int(node["Resources"].get("CPU", 0)) for node in ray.nodes())))
        gpus = int(resources.get("GPU", 0))
        count = workers or gpus or max(1, int(resources.get("CPU", 0)) // cores)
        share = 0 if not gpus else 1 / -(-count // gpus)
        options = {"num_cpus": cores, "num_gpus": share, "max_restarts": -1, "max_task_retries": RETRIES}
        kind, shared = ray.remote(**options)(_Worker), ray.put(make)
        actors = [kind.remote(shared, f"ray-{number}") for number in range(count)]
        # Work goes only to actors that have answered, so one that finds no room holds nothing up.
        starting = {actor.ready.remote(): actor for actor in actors}
        idle: deque[Any] = deque()
        if len(started := ray.wait(list(starting), num_returns=count, timeout=START_SECONDS)[0]) < count:
            say(f"Ray has started {len(started)} of {count} workers; the others join when it has room.")

        def evaluate_batch(candidates: Sequence[Genes]) -> Iterator[Outcome]:
            waiting = deque(candidates)
            running: dict[Any, tuple[Any, Genes]] = {}
            while waiting or running:
                while waiting and idle:
                    actor, candidate = idle.popleft(), waiting.popleft()
                    running[actor.attempt.remote(candidate)] = actor, candidate
                (done,), _ = ray.wait([*starting, *running])
                if done in starting:
                    _require_started(ray, done)
                    idle.append(starting.pop(done))
                    continue
                actor, candidate = running.pop(done)
                try:
                    outcome, info = ray.get(done)
                except ray.exceptions.RayError as error:
                    outcome, info = error, None
                idle.append(actor)
                yield candidate, outcome, info

        try:
            yield evaluate_batch
        finally:
            for actor in actors:
                ray.kill(actor)
