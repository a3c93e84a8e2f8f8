"""The problems on which search methods are compared, and a cache of finished runs."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.search.functions import FITTED, FUNCTIONS
from netwright import Space, Study
from netwright.architectures.ofa import DEPTHS, EXPANSIONS, KERNELS, SLOTS, STAGES, PaperSpace
from netwright.architectures.parents import LARGE
from netwright.carving.space import CarvedSpace
from netwright.seeds import derive_seed
from netwright.studies.space import UNUSED, Point
from netwright.studies.tables import Table

Genes = Mapping[str, Any]
# Each limit is in multiply-adds, and rules out the unlimited problem's best networks.
LIMITS = {"macro": 50e6, "201": 50e6, "channel": 60e6, "ofa": 250e6}
# No table and no function is in both halves.
HALVES = {
    "tuning": [
        *("201", "201-limited", "ofa-limited", "carved"),
        *("hartmann-6", "ackley-4", "branin-mixed", "svc-digits"),
    ],
    "held-out": [
        *("macro", "macro-limited", "channel", "channel-limited"),
        *("rosenbrock-4", "levy-5", "training-mixed", "boosting-diabetes"),
    ],
}
TABLES = {
    "macro": ("nas_bench_macro.csv", "mean_acc"),
    "201": ("nas_bench_201.csv", "cifar100_test"),
    "channel": ("channel_bench_mobilenet.csv", "mean_acc"),
}
MEASURED = "ofa_imagenet.csv", "ofa_cifar10.csv"
MOST_TESTED = 500
PREDICTOR_NOISE = 0.1  # accuracy points
PREDICTOR_RESOLUTIONS = (160, 176, 192, 208, 224)


@dataclass(frozen=True)
class Problem:
    space: Space
    truth: Callable[[Genes], float]
    optimum: float
    max_cost: float | None
    noise: float = 0.0
    exact: bool = True  # whether a model may take the scores for free of noise
    min_cost: float | None = None
    first_guesses: tuple[Genes, ...] = ()

    def measure(self, candidate: Genes, seed: int) -> float:
        """With noise that depends on the network and the seed, so every method meets the same."""
        _, key = self.space.identify(self.space.encode(candidate))
        return self.truth(candidate) + self.noise * np.random.default_rng(derive_seed(seed, *key)).normal()

    def regrets(self, evaluated: list[tuple[Genes, float]]) -> list[float]:
        """After each evaluation, how far the best-measured network truly is from the optimum."""
        best, curve = -np.inf, []
        for candidate, score in evaluated:
            if score > best:
                best, regret = score, self.optimum - self.truth(candidate)
            curve.append(regret)
        return curve

    def search(self, method: str, seed: int, evaluations: int | None, batch=1, **options) -> list[float]:
        limits = {"max_cost": self.max_cost, "min_cost": self.min_cost}
        study = Study(self.space, method, seed=seed, options=options, **limits)
        study.enqueue(self.first_guesses)
        study.optimize(lambda candidate: self.measure(candidate, seed), evaluations, batch=batch)
        return self.regrets([(trial.candidate, trial.score) for trial in study.trials])


@dataclass(frozen=True)
class Measured:
    """The distinct networks of a table, on which surrogates are fitted and tested."""

    space: Space
    points: list[Point]
    scores: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Measured:
        table, generator = Table(path), np.random.default_rng(0)
        points = []
        # Unused genes hold random values, as in a search. Constant ones would give the depth away.
        for point in map(table.space.locate, table.scores):
            code = np.where(np.equal(point.key, UNUSED), generator.integers(table.space.sizes), point.code)
            points.append(point._replace(code=tuple(code.tolist())))
        return cls(table.space, points, np.array(list(table.scores.values())))

    def at(self, rows: np.ndarray) -> list[Point]:
        return [self.points[row] for row in rows]

    def split(self, seed: int, kept: int) -> list[np.ndarray]:
        """At least `kept` shuffled rows to fit on, and others to test on."""
        rows = np.random.default_rng(seed).permutation(len(self.points))
        return np.split(rows, [max(kept, len(rows) - MOST_TESTED)])


class Results:
    """One line of JSON for each finished run, so that a benchmark resumes and slow peers run once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self.known = dict(map(json.loads, path.read_text().splitlines())) if path.exists() else {}

    def get(self, name: str, compute: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        if name not in self.known:
            self.known[name] = compute(*arguments, **keywords)
            with self.path.open("a") as file:
                file.write(json.dumps([name, self.known[name]]) + "\n")
        return self.known[name]


def mean_and_error(values, digits: int = 2) -> str:
    error = np.std(values, ddof=1) / len(values) ** 0.5 if len(values) > 1 else np.nan
    return f"{np.mean(values):.{digits}f} ± {error:.{digits}f}"


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in header, ["---"] * len(header), *rows:
        print("| " + " | ".join(row) + " |")


def load_problem(name: str, tables: Path, results: Results) -> Problem:
    if name in FUNCTIONS:
        genes, loss = FUNCTIONS[name]
        return Problem(
            Space(genes), cache(lambda each: -float(loss(each))), 0, None, exact=name not in FITTED
        )
    if name == "carved":
        return _carved()
    family, _, limited = name.partition("-")
    limit = LIMITS[family] if limited else None
    if family == "ofa":
        space, truth = _predictor(tables)
        optimum = results.get(f"{name}/optimum", _best_known, space, truth, limit)
        return Problem(space, truth, optimum, limit, PREDICTOR_NOISE, exact=False)
    table, space = _table(tables, family)
    return Problem(space, table.score, max(table.within(limit)), limit)


@cache
def _table(tables: Path, family: str) -> tuple[Table, Space]:
    file, score = TABLES[family]
    table = Table(tables / file, score=score)
    canonical = _identities_last if family == "macro" else None
    return table, Space(table.space.genes, cost=table.space.cost, canonical=canonical)


def _identities_last(candidate: Genes) -> Genes:
    """NAS-Bench-Macro: in the stages of three layers, an identity and the block after it can swap."""
    layers = list(candidate.values())
    for first in 3, 6:
        if layers[first] == 0:
            layers[first : first + 2] = layers[first + 1], 0
    return dict(zip(candidate, layers, strict=True))


@cache
def _predictor(tables: Path) -> tuple[Space, Callable[[Genes], float]]:
    paper = PaperSpace(resolutions=PREDICTOR_RESOLUTIONS)
    weights = dict(np.load(tables / "ofa_predictor.npz"))
    stages = [
        (f"depth{stage}", [(f"kernel{stage}.{slot}", f"expansion{stage}.{slot}") for slot in range(SLOTS)])
        for stage in range(len(STAGES))
    ]

    def truth(candidate: Genes) -> float:
        x = np.zeros(128, np.float32)
        for stage, (depth, slots) in enumerate(stages):
            for slot, (kernel, expansion) in enumerate(slots[: candidate[depth]], SLOTS * stage):
                x[3 * slot + KERNELS.index(candidate[kernel])] = 1
                x[60 + 3 * slot + EXPANSIONS.index(candidate[expansion])] = 1
        x[120 + (candidate["resolution"] - 112) // 16] = 1
        for layer in range(3):
            x = np.maximum(weights[f"w{layer}"] @ x + weights[f"b{layer}"], 0)
        return 100 * (weights["w3"] @ x + weights["b3"]).item()

    # A network's cost is a sum over its blocks, so a few hundred counts stand in for millions.
    smallest = {gene: choices[0] for gene, choices in paper.genes.items()}

    @cache
    def madds(resolution: int, *changes: tuple[str, int]) -> int:
        return paper.decode(smallest | {"resolution": resolution} | dict(changes)).cost().madds

    def cost(candidate: Genes) -> float:
        resolution = candidate["resolution"]
        total = base = madds(resolution)
        for depth, slots in stages:
            total += madds(resolution, (depth, candidate[depth])) - base
            deepest = depth, max(DEPTHS)
            for kernel, expansion in slots[: candidate[depth]]:
                block = (kernel, candidate[kernel]), (expansion, candidate[expansion])
                total += madds(resolution, deepest, *block) - madds(resolution, deepest)
        return total

    space = Space(paper.genes, unused=paper.unused, cost=cost)
    for candidate in map(space.decode, space.sample(20, np.random.default_rng(0))):
        assert cost(candidate) == paper.decode(candidate).cost().madds
    return space, truth


def _carved() -> Problem:
    """The main job's space, limits and first guesses, with a made-up loss that falls as channels are kept."""
    shapes = CarvedSpace(replace(LARGE.architecture, classes=10), (96, 112, 128))
    genes = shapes.genes
    space = Space(
        shapes.genes, unused=shapes.unused, cost=lambda each: shapes.decode(each).cost().madds / 30e6
    )
    generator = np.random.default_rng(0)
    worth = {name: generator.lognormal(0, 0.8) * (0.2 if "excite" in name else 1) for name in genes}
    worth["resolution"] = 15.0

    def truth(candidate: Genes) -> float:
        unused = set(shapes.unused(candidate))
        lost = [
            worth[name] * (1 - (name not in unused) * candidate[name] / genes[name][-1]) ** 2
            for name in genes
        ]
        return -sum(lost) - 2 * max(lost)

    thinned = (
        [shapes.uniform(side, percent / 100) for percent in range(100, 0, -2)] for side in shapes.resolutions
    )
    guesses = tuple(next(each for each in row if space.cost(each) <= 1) for row in thinned)
    return Problem(space, truth, 0, 1, noise=0.02, exact=False, min_cost=0.9, first_guesses=guesses)


def _best_known(space: Space, truth: Callable[[Genes], float], limit: float | None) -> float:
    """The best of 30,000 noise-free evaluations by evolution."""
    study = Study(space, "evolution", max_cost=limit, options={"population": 500, "tournament": 10})
    return study.optimize(truth, 30_000, batch=250).score
