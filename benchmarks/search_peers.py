"""Optuna's samplers on a benchmark problem, charged only for distinct networks within the limit."""

import warnings

import numpy as np
import optuna
from search_problems import Genes, Problem

PATIENCE = 3  # free suggestions in a row, after which the nearest new network is evaluated


def run_optuna(problem: Problem, sampler: str, seed: int, evaluations: int) -> list[float]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    space, generator = problem.space, np.random.default_rng(seed)
    if sampler == "optuna-tpe":
        chosen = optuna.samplers.TPESampler(seed=seed, multivariate=True)
    else:
        chosen = optuna.samplers.GPSampler(seed=seed, deterministic_objective=not problem.noise)
    study = optuna.create_study(direction="maximize", sampler=chosen)
    distributions = {
        gene: optuna.distributions.IntDistribution(0, size - 1)
        if ordered
        else optuna.distributions.CategoricalDistribution(range(size))
        for gene, size, ordered in zip(space.genes, space.sizes.tolist(), space.ordered, strict=True)
    }
    measured: dict[tuple[int, ...], tuple[Genes, float]] = {}

    def excess(point) -> float:
        return float(np.log(point.cost / problem.max_cost)) if problem.max_cost else 0.0

    def nearby(point):
        """One gene changed, and more if that finds nothing new within the limit."""
        for tries in range(10**6):
            code = np.array(point.code)
            genes = generator.integers(len(code), size=1 + tries // 50)
            code[genes] = generator.integers(space.sizes[genes])
            if (other := space.locate(tuple(code.tolist()))).key not in measured and excess(other) <= 0:
                return other

    wasted, curve = 0, []
    while len(measured) < evaluations:
        trial = study.ask(distributions)
        point = space.locate(tuple(trial.params[gene] for gene in space.genes))
        if point.key in measured or excess(point) > 0:
            wasted += 1
        else:
            wasted, candidate = 0, space.decode(point.code)
            measured[point.key] = candidate, problem.measure(candidate, seed)
            curve = problem.regrets(list(measured.values()))
        # The constraint says that a network is over the limit. A penalty too would distort the model.
        neutral = float(np.median([score for _, score in measured.values()] or [problem.optimum]))
        if problem.max_cost:
            trial.set_constraint("cost", excess(point))
        study.tell(trial, measured[point.key][1] if point.key in measured else neutral)
        if wasted >= PATIENCE:
            study.enqueue_trial(dict(zip(space.genes, nearby(point).code, strict=True)))
        if curve and curve[-1] == 0 and not problem.noise:
            break
    return curve + [0.0] * (evaluations - len(curve))
