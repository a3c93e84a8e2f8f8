"""Drive a `Study` over a space of architectures, with the run's limits, workers and store."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, Protocol

import torch

from netwright.architectures.mobile import MobileArchitecture
from netwright.errors import NetwrightError, is_out_of_memory
from netwright.networks.mobile import MobileNet
from netwright.progress import progress
from netwright.runs import state
from netwright.runs.cluster import on_ray
from netwright.runs.final import Entrant, Start
from netwright.runs.folder import CONTROL_DATABASE
from netwright.runs.job import Job
from netwright.runs.threads import Evaluate, EvaluateBatch, in_threads
from netwright.runs.timing import is_fast_enough
from netwright.studies.space import Space
from netwright.studies.study import Genes, Outcome, Study
from netwright.studies.trial import Trial
from netwright.training.batches import Images
from netwright.training.hardware import (
    bfloat16_agrees,
    choose_device,
    has_bfloat16,
    keep_freed_memory,
    release_freed_memory,
    torch_threads,
)

SIDE_BY_SIDE = 4  # the size of the methods' batches
MOST_TIMED = 40  # of the best candidates, to find one that keeps a latency limit


class ArchitectureSpace(Protocol):
    @property
    def genes(self) -> Mapping[str, Sequence[Any]]: ...

    def unused(self, candidate: Genes) -> Iterator[str]: ...

    def decode(self, candidate: Genes) -> MobileArchitecture: ...


class Scorer(Protocol):
    def __call__(self, candidate: Genes, score_to_beat: float, /) -> tuple[float, Mapping[str, Any]]:
        """A score, and facts about it. It may stop early if the candidate cannot reach `score_to_beat`."""


MakeScorer = Callable[[torch.device], Scorer]  # picklable, since each worker calls it with its own device


@dataclass(frozen=True)
class Problem:
    """What a method gives to the search."""

    space: ArchitectureSpace
    score_name: str
    scorer: Callable[[], MakeScorer]  # called only if there is something left to score
    strategy: str  # a method of `Study`
    evaluations: int | None  # None for the strategy's own schedule
    options: Mapping[str, Any] = field(default_factory=dict)  # of the strategy
    scheduled: int = 0  # how many evaluations that schedule makes, for the progress bar
    least_share: float | None = None  # prefer candidates that use this much of the budget
    first_guesses: Sequence[Genes] = ()
    others: Mapping[float, Genes] = field(default_factory=dict)  # for the report, by multiple of the budget
    earlier: Sequence[tuple[Genes, float, Mapping[str, Any]]] = ()


class Found(NamedTuple):
    winner: MobileArchitecture
    control: MobileArchitecture | None  # the winner of a random search of the same length, if asked for

    def entrants(self, start: Callable[[MobileArchitecture], Start]) -> list[Entrant]:
        found = (
            (state.SEARCHED, "the searched network", self.winner),
            (state.CONTROL, "the best random network", self.control),
        )
        return [Entrant(role, title, shape, partial(start, shape)) for role, title, shape in found if shape]


class _Task(NamedTuple):
    candidate: Genes
    score_to_beat: float


def scoring_type(job: Job, trained: Callable[[], MobileNet], images: Images) -> torch.dtype:
    """bf16 if the device has it and a folded, trained network answers nearly the same in it."""
    rounds = has_bfloat16(job.device) and job.run.once(
        state.BFLOAT16, lambda: bfloat16_agrees(trained(), images)
    )
    return torch.bfloat16 if rounds else torch.float32


def _workers(job: Job, problem: Problem, stack: ExitStack) -> EvaluateBatch:
    # The count is stored, because another would add in another order and change the scores' last digits.
    cores = torch.get_num_threads()
    threads = job.run.once(state.EVALUATION_THREADS, lambda: max(1, cores // SIDE_BY_SIDE))
    make, settings = problem.scorer(), job.settings
    if settings.ray:
        start = _OnWorker(make, threads, "cpu" if settings.device == "cpu" else "auto")
        return stack.enter_context(on_ray(start, settings.workers, settings.ray, threads))
    stack.enter_context(torch_threads(threads))
    count = settings.workers or (
        min(SIDE_BY_SIDE, max(1, cores // threads)) if job.device.type == "cpu" else 1
    )
    scorer = make(job.device)
    release_freed_memory()
    return stack.enter_context(
        in_threads(lambda task: scorer(*task), count, count_each=bool(settings.workers))
    )


@dataclass(frozen=True)
class _OnWorker:
    make: MakeScorer
    threads: int
    device: str

    def __call__(self) -> Evaluate:
        keep_freed_memory()
        torch.set_num_threads(self.threads)
        scorer = self.make(choose_device(self.device))
        return lambda task: scorer(*task)


def _score_to_beat(study: Study) -> float:
    """The best from before the batch under way, so that neither workers nor resuming can change it."""
    batch = min(trial.batch or 0 for trial in study.trials if trial.state == "pending")
    earlier = (trial for trial in study.trials[:batch] if (trial.cost or 0) <= 1)
    return max((trial.score for trial in earlier if trial.score is not None), default=-math.inf)


def _evaluate(
    job: Job,
    problem: Problem,
    workers: Callable[[], EvaluateBatch],
    study: Study,
    label: str,
    evaluations: int | None,
) -> None:
    done, profile = sum(trial.evaluated for trial in study.trials), job.limits.target.profile

    def evaluate_batch(candidates: Sequence[Genes]) -> Iterator[Outcome]:
        bar, shortage = _score_to_beat(study), None
        for (candidate, _), score, info in workers()([_Task(dict(each), bar) for each in candidates]):
            if isinstance(score, BaseException) and is_out_of_memory(score):
                shortage = score
                continue
            architecture = problem.space.decode(candidate)
            latency = profile and profile.predict(architecture)
            yield candidate, score, {**(info or {}), **architecture.cost()._asdict(), "latency_ms": latency}
            advance(1)
        # No candidate is larger than the parent, which fitted. So the fault is the machine's, and the
        # candidate stays pending.
        if shortage:
            raise NetwrightError(
                "Memory ran out while a candidate was scored: free some or give fewer --workers, "
                "then repeat the command to resume."
            ) from shortage

    with progress(label, evaluations or problem.scheduled, done) as advance:
        study.run(evaluate_batch, evaluations, batch=job.settings.batch)


def _other_budgets(problem: Problem, workers: Callable[[], EvaluateBatch]) -> list[state.Estimate]:
    release_freed_memory()
    tasks = [_Task(each, -math.inf) for each in problem.others.values()]
    scored = {
        problem.space.decode(task.candidate): info
        for task, score, info in workers()(tasks)
        if isinstance(score, float)
    }
    return [
        state.Estimate(multiple=multiple, madds=shape.cost().madds, accuracy=info["accuracy"])
        for multiple, candidate in problem.others.items()
        if (info := scored.get(shape := problem.space.decode(candidate)))
    ]


def _ranked(study: Study) -> list[Trial]:
    scored = [trial for trial in study.trials if trial.score is not None and (trial.cost or 0) <= 1]
    return sorted(scored, key=lambda trial: (-(trial.score or 0), trial.cost)) or [study.best]


def _winner(job: Job, problem: Problem, ranked: Sequence[Trial]) -> MobileArchitecture:
    for trial in ranked[:MOST_TIMED]:
        if is_fast_enough(job, architecture := problem.space.decode(trial)):
            return architecture
    raise NetwrightError(
        "Every good candidate was slower than --max-latency when timed: run again in another folder "
        "while the machine is quiet, or raise the limit."
    )


def search(job: Job, problem: Problem) -> Found:
    """Evaluate what is left of the run's candidates. The control starts from the same first guesses."""
    settings, shapes = job.settings, problem.space
    space = Space(
        shapes.genes, unused=shapes.unused, cost=lambda each: job.limits.share_used(shapes.decode(each))
    )
    common: dict[str, Any] = {"max_cost": 1, "min_cost": problem.least_share}
    job.run.put({state.SCORE_NAME: problem.score_name})
    with ExitStack() as stack:
        workers = cache(partial(_workers, job, problem, stack))  # so that a finished search starts none
        with Study(
            space,
            problem.strategy,
            seed=settings.seed,
            storage=job.run.database,
            options=problem.options,
            **common,
        ) as study:
            for earlier in problem.earlier:
                study.add(*earlier)
            study.enqueue(problem.first_guesses)
            _evaluate(job, problem, workers, study, "Searching", problem.evaluations)
            searched, made = _ranked(study), sum(trial.evaluated for trial in study.trials)
        if problem.others:
            job.run.once(state.OTHER_BUDGETS, partial(_other_budgets, problem, workers))
        drawn: Sequence[Trial] = ()
        if settings.control or job.run.get(state.CONTROL) is not None:
            storage = job.run.folder / CONTROL_DATABASE
            with Study(space, "random", seed=job.seed("control"), storage=storage, **common) as study:
                study.enqueue(problem.first_guesses)
                _evaluate(job, problem, workers, study, "Trying random candidates", made)
                drawn = _ranked(study)
    return Found(_winner(job, problem, searched), _winner(job, problem, drawn) if drawn else None)
