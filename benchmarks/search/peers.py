"""Optuna and SMAC3 on a benchmark problem, charged only for distinct candidates within the limit."""

import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np

from benchmarks.search.problems import Genes, Problem
from netwright import Float, Int, Space
from netwright.studies.space import Point

PATIENCE = 3  # free suggestions in a row, after which the nearest new network is evaluated
STARTUP = 10  # Optuna's default; SMAC's would spend a quarter of the budget before its first model


def _ranges(problem: Problem) -> dict:
    """The genes as peers see them: a list of numbers is a range of indices, and categories are indices."""
    space = problem.space
    return {
        name: space.ranges.get(gene) or (Int(0, size - 1) if space.ordered[gene] else list(range(size)))
        for gene, (name, size) in enumerate(zip(space.genes, space.sizes.tolist(), strict=True))
    }


class Optuna:
    """A trial over the limit is told as in Optuna's manual, with its true score and its constraint."""

    def __init__(self, problem: Problem, method: str, seed: int) -> None:
        import optuna
        from optuna import distributions, samplers

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        if method == "optuna-tpe":
            sampler = samplers.TPESampler(seed=seed, multivariate=True)
        elif method == "optuna-gp":
            sampler = samplers.GPSampler(seed=seed, deterministic_objective=problem.exact)
        else:
            from netwright.studies.sampler import HenasSampler

            sampler = HenasSampler(seed)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        kinds = {Float: distributions.FloatDistribution, Int: distributions.IntDistribution}
        self._distributions = {
            name: distributions.CategoricalDistribution(gene)
            if isinstance(gene, list)
            else kinds[type(gene)](gene.low, gene.high, log=gene.log)
            for name, gene in _ranges(problem).items()
        }

    def ask(self, given: Genes | None) -> Genes:
        if given:
            self._study.enqueue_trial(given)
        self._trial = self._study.ask(self._distributions)
        return self._trial.params

    def tell(self, score: float, excess: float | None) -> None:
        if excess is not None:
            self._trial.set_constraint("cost", excess)
        self._study.tell(self._trial, score)


class Smac:
    """SMAC's forest, refitted after every result. It has no constraints, so a trial over the limit
    is told as a crash with the worst cost so far."""

    def __init__(self, problem: Problem, method: str, seed: int) -> None:
        import ConfigSpace
        from smac import HyperparameterOptimizationFacade as Facade
        from smac import Scenario

        kinds = {Float: ConfigSpace.Float, Int: ConfigSpace.Integer}
        self._space = ConfigSpace.ConfigurationSpace(seed=seed)
        self._space.add(
            ConfigSpace.Categorical(name, gene)
            if isinstance(gene, list)
            else kinds[type(gene)](name, (gene.low, gene.high), log=gene.log)
            for name, gene in _ranges(problem).items()
        )
        self._folder, self._worst, self._seed = tempfile.TemporaryDirectory(), -np.inf, seed
        scenario = Scenario(
            self._space,
            output_directory=Path(self._folder.name),
            deterministic=True,
            n_trials=1000,
            seed=seed,
        )
        model = Facade.get_model(scenario)
        # The same forest, without starting processes and making room for a million leaves at each fit.
        model._rf_opts |= {"n_jobs": 1, "max_leaf_nodes": 1000}
        self._smac = Facade(
            scenario,
            lambda config, seed: 0.0,
            model=model,
            initial_design=Facade.get_initial_design(scenario, n_configs=STARTUP),
            config_selector=Facade.get_config_selector(scenario, retrain_after=1),
            intensifier=Facade.get_intensifier(scenario, max_config_calls=1),
            logging_level=logging.ERROR,
        )

    def ask(self, given: Genes | None) -> Genes:
        from ConfigSpace import Configuration
        from smac.runhistory import TrialInfo

        self._trial = (
            TrialInfo(Configuration(self._space, given), seed=self._seed) if given else self._smac.ask()
        )
        self._seed = self._trial.seed
        return dict(self._trial.config)

    def tell(self, score: float, excess: float | None) -> None:
        from smac.runhistory import StatusType, TrialValue

        self._worst = max(self._worst, -score)
        crashed = TrialValue(self._worst, status=StatusType.CRASHED)
        self._smac.tell(self._trial, crashed if (excess or 0) > 0 else TrialValue(-score), save=False)


def locate(space: Space, values: Genes) -> Point:
    code = (
        space.ranges[gene].index(values[name]) if gene in space.ranges else int(values[name])
        for gene, name in enumerate(space.genes)
    )
    return space.locate(tuple(code))


def run_peer(problem: Problem, method: str, seed: int, evaluations: int) -> list[float]:
    warnings.simplefilter("ignore")
    space, generator = problem.space, np.random.default_rng(seed)
    peer = (Smac if method == "smac" else Optuna)(problem, method, seed)
    measured: dict[tuple[int, ...], tuple[Genes, float]] = {}

    def excess(point) -> float | None:
        return problem.max_cost and float(np.log(point.cost / problem.max_cost))

    def is_new(point) -> bool:
        return point.key not in measured and (excess(point) or 0) <= 0

    def nearby(point) -> Genes:
        """One gene changed, and more if that finds nothing new within the limit."""
        for tries in range(10**6):
            code = np.array(point.code)
            genes = generator.integers(len(code), size=1 + tries // 50)
            code[genes] = np.array(space.sample(1, generator)[0])[genes]
            if is_new(space.locate(tuple(code.tolist()))):
                return {
                    name: space.ranges[gene].value(index) if gene in space.ranges else index
                    for gene, (name, index) in enumerate(zip(space.genes, code.tolist(), strict=True))
                }

    wasted, curve, given = 0, [], None
    while len(measured) < evaluations:
        point = locate(space, peer.ask(given))
        score = problem.measure(candidate := space.decode(point.code), seed)
        wasted = 0 if is_new(point) else wasted + 1
        if not wasted:
            measured[point.key] = candidate, score
            curve = problem.regrets(list(measured.values()))
        peer.tell(score, excess(point))
        given = nearby(point) if wasted >= PATIENCE else None
        if curve and curve[-1] == 0 and not problem.noise:
            break
    return curve + [0.0] * (evaluations - len(curve))
