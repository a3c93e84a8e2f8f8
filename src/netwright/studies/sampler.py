"""henas as an Optuna sampler."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from netwright.errors import NetwrightError, import_extra
from netwright.seeds import derive_seed
from netwright.studies.goal import Goal
from netwright.studies.methods import make_strategy
from netwright.studies.ranges import Float, Int, Range
from netwright.studies.region import Region
from netwright.studies.space import Candidate, Code, Point, Space
from netwright.studies.strategy import History, make_plan
from netwright.studies.trial import State, Trial

if TYPE_CHECKING:
    import optuna
else:
    optuna = import_extra("optuna", "optuna")

Distributions = dict[str, optuna.distributions.BaseDistribution]
COMPLETE, RUNNING = optuna.trial.TrialState.COMPLETE, optuna.trial.TrialState.RUNNING


class HenasSampler(optuna.samplers.BaseSampler):
    """The default method as a sampler for Optuna, with any storage and any number of workers.

    It learns to avoid trials that fail, are pruned or break a constraint given by `trial.set_constraint`.

    Args:
        seed: The same seed and results give the same suggestions. By default it is drawn at random.
        options: The hyper-parameters of "henas".

    Raises:
        NetwrightError: If an option is unknown, or the study has several objectives.

    Example:
        >>> study = optuna.create_study(sampler=HenasSampler(seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -10, 10) - 2) ** 2, n_trials=20)
    """

    def __init__(self, seed: int | None = None, options: Mapping[str, Any] | None = None) -> None:
        self._seed = secrets.randbits(32) if seed is None else seed
        self._strategy = make_strategy("henas", options or {})
        self._last: tuple[object, Mapping[str, Any]] = (
            None,
            {},
        )  # a study and its space, and the plan's memory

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
        others = [other for other in study.get_trials(deepcopy=False) if other.params]
        conditions = list(
            _conditions(search_space, [other.params for other in others if other.state == COMPLETE])
        )

        def unused(values: Mapping[str, Any]) -> list[str]:
            return [name for name, on, absent in conditions if values[on] in absent]

        genes = {name: _gene(distribution) for name, distribution in search_space.items()}
        space = Space(genes, unused=unused if conditions else None)
        (subject, memory), current = self._last, (study.study_name, search_space)
        history = _history(study, others, space, memory if subject == current else {})
        seed = derive_seed(self._seed, trial.number)
        proposals, memory = make_plan(self._strategy, [Region(space)], history, 1, seed)
        self._last = current, memory
        return dict(space.decode(proposals[0].point.code)) if proposals else {}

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


def _gene(distribution: Any) -> Sequence[Any] | Range:
    if isinstance(distribution, optuna.distributions.CategoricalDistribution):
        return list(distribution.choices)
    kind = Int if isinstance(distribution, optuna.distributions.IntDistribution) else Float
    return kind(distribution.low, distribution.high, log=distribution.log, step=distribution.step)


def _history(
    study: optuna.Study, others: Sequence[optuna.trial.FrozenTrial], space: Space, memory: Mapping[str, Any]
) -> History:
    """A trial that ended without finite results has failed. As in Optuna, a constraint left out is met."""
    constraints = [other.constraints if other.state == COMPLETE else {} for other in others]
    limits = {name: 0.0 for each in constraints for name in each}
    first = {
        name: kind.value(marks[0])
        for (name, kind), marks in zip(space.genes.items(), space.marks, strict=True)
    }
    found: dict[Code, tuple[Trial, Point]] = {}
    for other, given in zip(others, constraints, strict=True):
        try:
            point = space.locate(space.encode({name: other.params.get(name, first[name]) for name in first}))
        except NetwrightError:  # Optuna lets an enqueued trial lie outside its range
            continue
        measured = dict.fromkeys(limits, 0.0) | given
        scored = other.state == COMPLETE and math.isfinite(other.values[0] + sum(measured.values()))
        state: State = "complete" if scored else "pending" if other.state == RUNNING else "failed"
        if scored or point.key not in found:
            score = other.values[0] if scored else None
            found[point.key] = Trial(other.number, Candidate(), state, score, info=measured), point
    goal = Goal("maximize" if study.direction == optuna.study.StudyDirection.MAXIMIZE else "minimize", limits)
    return History(
        [trial for trial, _ in found.values()],
        {key: point for key, (_, point) in found.items()},
        memory,
        goal,
    )


def _conditions(
    genes: Distributions, finished: Sequence[Mapping[str, Any]]
) -> Iterator[tuple[str, str, set[Any]]]:
    """For each conditional parameter, the one that has so far decided on it, and the values that omit it."""
    always = [name for name in genes if all(name in values for values in finished)]
    for name in (name for name in genes if name not in always):
        for parent in sorted(always, key=lambda parent: len({values[parent] for values in finished})):
            absent = {values[parent] for values in finished if name not in values}
            if absent.isdisjoint(values[parent] for values in finished if name in values):
                yield name, parent, absent
                break
