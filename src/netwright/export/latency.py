"""Time an exported model, and predict the time of an architecture from a profile of the device."""

import math
import operator
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from netwright.architectures.mobile import Block, MobileArchitecture, round_channels
from netwright.architectures.operations import Lowered
from netwright.architectures.parents import PARENTS
from netwright.errors import NetwrightError
from netwright.export.graph import timing_graph
from netwright.export.integer import placeholder_layers
from netwright.export.session import LiteSession, is_tflite, open_session
from netwright.export.tflite import tflite_file
from netwright.export.workload import Workload, workload
from netwright.files import read_json, write_json
from netwright.progress import progress

FORMAT = 1
THREADS = 1
ONNXRUNTIME, LITERT = "onnxruntime", "LiteRT"  # the first runs the float file, the second the int8 one
PROFILE_SECONDS = 20
LEAST_NETWORKS = 120  # about six for each unknown, however slow the device
RUNS_IN_A_ROUND = 5
LEAST_ROUNDS = 3
QUANTILE = 0.3  # other programs only ever add time, so the fit follows the faster measurements


def timing_file(architecture: Lowered, runtime: str) -> bytes:
    return (
        tflite_file(placeholder_layers(architecture), {}) if runtime == LITERT else timing_graph(architecture)
    )


def _one_run(content: bytes, threads: int) -> Callable[[], object]:
    generator = np.random.default_rng(0)
    if is_tflite(content):
        lite = LiteSession(content, threads)
        lite.interpreter.set_tensor(
            lite.input["index"], generator.integers(128, size=lite.input["shape"]).astype(lite.input["dtype"])
        )
        return lite.interpreter.invoke
    session = open_session(content, threads)
    (images,) = session.get_inputs()
    return partial(session.run, None, {images.name: generator.random((1, *images.shape[1:]), np.float32)})


def measure_latency(model: Path | bytes, threads: int = THREADS, seconds: float = 1.0) -> float:
    """Milliseconds for one image: the median run of the quietest of many short rounds."""
    _check_threads(threads)
    one_run = _one_run(model.read_bytes() if isinstance(model, Path) else model, threads)
    clock = _clock(threads)

    def run() -> float:
        started = clock()
        one_run()
        return clock() - started

    medians: list[float] = []
    ends = time.monotonic() + seconds
    while len(medians) < LEAST_ROUNDS or time.monotonic() < ends:
        medians.append(statistics.median(run() for _ in range(RUNS_IN_A_ROUND)))
    return min(medians) * 1000


@dataclass(frozen=True)
class LatencyProfile:
    """Milliseconds for each unit of `Workload` on one device."""

    cpu: str
    threads: int
    milliseconds: tuple[float, ...]
    networks: int  # how many were timed
    median_error: float  # of the fit on those, as a fraction
    runtime: str = ONNXRUNTIME

    def predict(self, architecture: MobileArchitecture) -> float:
        return sum(map(operator.mul, self.milliseconds, workload(architecture), strict=True))

    def describe(self) -> str:
        return f"{self.threads} thread{'s' * (self.threads > 1)} of {self.cpu}" + " in LiteRT" * (
            self.runtime == LITERT
        )

    def save(self, path: Path) -> None:
        named = dict(zip(Workload._fields, self.milliseconds, strict=True))
        write_json(path, {"format": FORMAT, **asdict(self), "milliseconds": named})

    @classmethod
    def load(cls, path: Path) -> LatencyProfile:
        remedy = "measure one with `netwright profile --out FILE`"
        saved = read_json(path, remedy)
        try:
            version = saved["format"]
            if version == FORMAT:
                costs = tuple(float(saved["milliseconds"][name]) for name in Workload._fields)
                threads, networks = int(saved["threads"]), int(saved["networks"])
                runtime = {ONNXRUNTIME: ONNXRUNTIME, LITERT: LITERT}[saved.get("runtime", ONNXRUNTIME)]
                profile = cls(
                    str(saved["cpu"]), threads, costs, networks, float(saved["median_error"]), runtime
                )
        except (ValueError, KeyError, TypeError, OverflowError) as error:
            raise NetwrightError(f"{path} is not a whole latency profile: {remedy}.") from error
        if version != FORMAT:
            raise NetwrightError(f"{path} has format {version!r}, and this version reads {FORMAT}: {remedy}.")
        if not (threads >= 1 and min(costs) >= 0 and 0 < sum(costs) < math.inf):
            raise NetwrightError(f"{path} holds impossible times or threads: {remedy}.")
        return profile


def measure_profile(
    threads: int = THREADS, seconds: float = PROFILE_SECONDS, runtime: str = ONNXRUNTIME
) -> LatencyProfile:
    """Time random networks on this machine, and fit a profile to them."""
    _check_threads(threads)
    generator = np.random.default_rng(0)
    architectures: list[MobileArchitecture] = []
    times = []
    started, shown = time.monotonic(), 0
    with progress("Timing networks", 100) as advance:
        while shown < 100:
            architectures.append(random_architecture(generator))
            times.append(measure_latency(timing_file(architectures[-1], runtime), threads, seconds=0))
            done = min(len(times) / LEAST_NETWORKS, (time.monotonic() - started) / seconds, 1)
            advance(int(100 * done) - shown)
            shown = int(100 * done)
    return fit_profile(architectures, times, threads, runtime)


def fit_profile(
    architectures: Sequence[MobileArchitecture],
    milliseconds: Sequence[float],
    threads: int,
    runtime: str = ONNXRUNTIME,
) -> LatencyProfile:
    """Quantile regression of relative error by reweighted least squares, with no negative cost."""
    work = np.array([workload(each) for each in architectures]) / np.array(milliseconds)[:, None]
    scales = np.maximum(work.mean(axis=0), 1)
    weights = np.ones(len(work))
    for _ in range(30):
        costs = _nonnegative_fit(work / scales * weights[:, None], weights) / scales
        errors = work @ costs - 1
        weights = np.sqrt(np.where(errors > 0, 1 - QUANTILE, QUANTILE) / np.maximum(np.abs(errors), 0.01))
    return LatencyProfile(
        cpu_name(), threads, tuple(costs.tolist()), len(work), float(np.median(abs(errors))), runtime
    )


def random_architecture(generator: np.random.Generator) -> MobileArchitecture:
    """Any parent thinned at random, spread from a tenth of its channels to the parent itself."""
    parent = list(PARENTS.values())[generator.integers(len(PARENTS))].architecture
    classes = int(generator.choice([2, 10, 100, 1000], p=[0.4, 0.4, 0.1, 0.1]))
    parent = replace(parent, classes=classes, resolution=4 * round(8 * 8 ** generator.random()))
    if generator.random() < 0.1:
        return parent
    lean = generator.lognormal()  # independent draws alone would make every network a middling one

    def keeps(least: float) -> bool:
        return generator.random() ** lean > least

    def thinned(channels: int, least: float) -> int:
        return min(channels, round_channels(channels * least ** (1 - generator.random() ** lean)))

    def thinned_block(block: Block, width: int) -> Block:
        hidden = thinned(block.hidden, 0.1)
        squeeze = round_channels(block.squeeze * hidden / block.hidden) if block.squeeze and keeps(0.5) else 0
        return replace(block, width=width, hidden=hidden, squeeze=squeeze) if block.expands else block

    stages = tuple(
        tuple(thinned_block(block, width) for block in stage if not block.origin or keeps(0.125))
        for stage in parent.stages
        for width in [thinned(stage[0].width, 0.35)]
    )
    hidden = thinned(parent.hidden, 0.2) if keeps(0.33) else 0
    return replace(parent, stages=stages, head=thinned(parent.head, 0.1), hidden=hidden)


def cpu_name() -> str:
    details = Path("/proc/cpuinfo")
    match = details.exists() and re.search(r"^(?:model name|Model)\s*: (.+)", details.read_text(), re.M)
    return match[1] if match else platform.processor() or platform.machine()


def _nonnegative_fit(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares, dropping columns until no coefficient is negative. A small device may lack SciPy."""
    kept, solution = list(range(matrix.shape[1])), np.zeros(matrix.shape[1])
    while (fitted := np.linalg.lstsq(matrix[:, kept], target, rcond=None)[0]).min() < 0:
        del kept[fitted.argmin()]
    solution[kept] = fitted
    return solution


def _clock(threads: int) -> Callable[[], float]:
    """With one thread the work is this thread's, and its own CPU time leaves other programs out."""
    started = time.thread_time()
    sum(range(2000))
    is_fine = 0 < time.thread_time() - started < 1e-3  # on Windows it moves in steps of 16 ms
    return time.thread_time if threads == 1 and is_fine else time.perf_counter


def _check_threads(threads: int) -> None:
    cores = os.cpu_count() or 1
    if not 1 <= threads <= cores:
        raise NetwrightError(f"Cannot time {threads} threads on {cores} cores: give 1 to {cores} threads.")
