"""henas as an Optuna sampler."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from netwright.errors import NetwrightError, import_extra
from netwright.seeds import derive_seed
from netwright.spaces.space import Space
from netwright.studies.methods import make_strategy
from netwright.studies.study import Genes, Study

if TYPE_CHECKING:
    import optuna
else:
    optuna = import_extra("optuna", "optuna")

Distributions = dict[str, optuna.distributions.BaseDistribution]
COMPLETE, RUNNING = optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.RUNNING
GRID = 65  # values that stand for a continuous or a very long range


class HenasSampler(optuna.samplers.BaseSampler):
    """`optuna.create_study(sampler=HenasSampler())`.

    It keeps no state but reads the Optuna study afresh for each trial, so any storage and any number
    of workers will do. Failed and pruned trials are not suggested again.
    """

    def __init__(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        self._seed = secrets.randbits(32) if seed is None else seed
        self._options = dict(options or {})
        make_strategy("henas", self._options)

    def infer_relative_search_space(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial
    ) -> Distributions:
        """Every parameter so far, conditional ones too, unless its range has changed."""
        if len(study.directions) > 1:
            raise NetwrightError("HenasSampler takes one objective: for score against cost use Pareto mode.")
        seen: dict[str, list[optuna.distributions.BaseDistribution]] = {}
        for earlier in study.get_trials(deepcopy=False):
            for name, distribution in earlier.distributions.items():
                seen.setdefault(name, []).append(distribution)
        return {
            name: ranges[0]
            for name, ranges in sorted(seen.items())
            if ranges.count(ranges[0]) == len(ranges) and not ranges[0].single()
        }

    def sample_relative(
        self, study: optuna.Study, trial: optuna.trial.FrozenTrial, search_space: Distributions
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        genes = {name: _choices(distribution) for name, distribution in search_space.items()}
        others = [other for other in study.get_trials(deepcopy=False) if other.params]
        given = [
            {name: _nearest(genes[name], value) for name, value in other.params.items() if name in genes}
            for other in others
        ]
        finished = [values for values, other in zip(given, others, strict=True) if other.state == COMPLETE]
        conditions = list(_conditions(genes, finished))
        space = Space(
            genes, unused=lambda values: [name for name, on, absent in conditions if values[on] in absent]
        )
        search = Study(space, seed=derive_seed(self._seed, trial.number), options=self._options)
        sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
        running = []
        for values, other in zip(given, others, strict=True):
            candidate = {name: choices[0] for name, choices in genes.items()} | values
            if other.state == RUNNING:
                running.append(candidate)
            else:
                search.add(candidate, sign * other.values[0] if other.state == COMPLETE else math.nan)
        search.enqueue(running)
        search.ask(search.waiting)
        return next((dict(candidate) for candidate in search.ask(1)), {})

    def sample_independent(
        self,
        study: optuna.Study,
        trial: optuna.trial.FrozenTrial,
        param_name: str,
        param_distribution: optuna.distributions.BaseDistribution,
    ) -> Any:
        """At random, for a parameter that is new, or when no candidate is left."""
        sampler = optuna.samplers.RandomSampler(derive_seed(self._seed, trial.number, param_name) % 2**32)
        return sampler.sample_independent(study, trial, param_name, param_distribution)


def _choices(distribution: Any) -> Sequence[Any]:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return distribution.choices
    low, high, step = distribution.low, distribution.high, distribution.step
    grid = (np.geomspace if distribution.log else np.linspace)(low, high, GRID)
    if step:
        grid = low + np.round((grid - low) / step) * step
    return [type(low)(value) for value in np.unique(np.clip(grid, low, high))]


def _nearest(choices: Sequence[Any], value: Any) -> Any:
    return value if value in choices else min(choices, key=lambda choice: abs(choice - value))


def _conditions(genes: Genes, finished: Sequence[Genes]) -> Iterator[tuple[str, str, set[Any]]]:
    """For each conditional parameter, the one that has so far decided on it, and the values that omit it."""
    always = [name for name in genes if all(name in values for values in finished)]
    for name in (name for name in genes if name not in always):
        for parent in sorted(always, key=lambda parent: len(genes[parent])):
            absent = {values[parent] for values in finished if name not in values}
            if absent.isdisjoint(values[parent] for values in finished if name in values):
                yield name, parent, absent
                break
