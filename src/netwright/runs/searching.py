"""Drive a `Study` over a space of architectures, with the run's limits, workers and store."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import torch

from netwright.architectures.mobile import MobileArchitecture
from netwright.carving.score import BAR
from netwright.errors import NetwrightError, is_out_of_memory
from netwright.progress import progress
from netwright.runs.cluster import on_ray
from netwright.runs.folder import CONTROL_DATABASE
from netwright.runs.job import Job, Start
from netwright.runs.threads import Evaluate, EvaluateBatch, in_threads
from netwright.studies.space import Space
from netwright.studies.study import Genes, Outcome, Study
from netwright.training.hardware import choose_device, keep_freed_memory, torch_threads

SIDE_BY_SIDE = 4  # the size of the methods' batches
MOST_TIMED = 40  # of the best candidates, to find one that keeps a latency limit


class ArchitectureSpace(Protocol):
    @property
    def genes(self) -> Mapping[str, Sequence[Any]]: ...

    def unused(self, candidate: Genes) -> Iterator[str]: ...

    def decode(self, candidate: Genes) -> MobileArchitecture: ...


@dataclass(frozen=True)
class Problem:
    space: ArchitectureSpace
    score_name: str
    # Returns a picklable function, which each worker calls with its device to get its evaluator.
    evaluator: Callable[[], Callable[[torch.device], Evaluate]]
    start: Callable[[MobileArchitecture], Start]  # readies a winner for its final training
    evaluations: int | None  # None for the method's own schedule
    scheduled: int = 0  # how many that schedule makes, for the progress bar
    least_load: float | None = None  # prefer candidates that use this much of the budget
    first_guesses: Sequence[Genes] = ()
    earlier: Sequence[tuple[Genes, float, Mapping[str, Any]]] = ()


def _workers(job: Job, problem: Problem, stack: ExitStack) -> EvaluateBatch:
    # The count is stored, because another would add in another order and change the scores' last digits.
    cores = torch.get_num_threads()
    threads = job.run.once("evaluation_threads", lambda: max(1, cores // SIDE_BY_SIDE))
    make, settings = problem.evaluator(), job.settings
    if settings.ray:
        return stack.enter_context(
            on_ray(
                _OnWorker(make, threads, "cpu" if settings.device == "cpu" else "auto"),
                settings.workers,
                settings.ray,
                threads,
            )
        )
    stack.enter_context(torch_threads(threads))
    count = settings.workers or (
        min(SIDE_BY_SIDE, max(1, cores // threads)) if job.device.type == "cpu" else 1
    )
    return stack.enter_context(in_threads(make(job.device), count, count_each=bool(settings.workers)))


@dataclass(frozen=True)
class _OnWorker:
    make: Callable[[torch.device], Evaluate]
    threads: int
    device: str

    def __call__(self) -> Evaluate:
        keep_freed_memory()
        torch.set_num_threads(self.threads)
        return self.make(choose_device(self.device))


def _score_to_beat(study: Study) -> float:
    """The best from before the batch under way, so that neither workers nor resuming can change it."""
    batch = min(trial.batch or 0 for trial in study.trials if trial.state == "pending")
    earlier = (trial for trial in study.trials[:batch] if (trial.cost or 0) <= 1)
    return max((trial.score for trial in earlier if trial.score is not None), default=-math.inf)


def _evaluate(job: Job, problem: Problem, study: Study, label: str, evaluations: int | None) -> None:
    done = sum(trial.evaluated for trial in study.trials)
    total = evaluations or problem.scheduled
    with ExitStack() as stack:
        workers: list[tuple[EvaluateBatch, Callable[[int], None]]] = []

        def evaluate_batch(candidates: Sequence[Genes]) -> Iterator[Outcome]:
            if not workers:  # started only now, so that a finished search starts none
                workers.append(
                    (_workers(job, problem, stack), stack.enter_context(progress(label, total, done)))
                )
            evaluate, advance = workers[0]
            bar, shortage = _score_to_beat(study), None
            for entry, score, info in evaluate([{**each, BAR: bar} for each in candidates]):
                if isinstance(score, BaseException) and is_out_of_memory(score):
                    shortage = score
                    continue
                candidate = {gene: entry[gene] for gene in study.space.genes}
                architecture = problem.space.decode(candidate)
                latency = job.limits.profile and job.limits.profile.predict(architecture)
                yield (
                    candidate,
                    score,
                    {**(info or {}), **architecture.cost()._asdict(), "latency_ms": latency},
                )
                advance(1)
            # No candidate is larger than the parent, which fitted. So the fault is the machine's, and the
            # candidate stays pending.
            if shortage:
                raise NetwrightError(
                    "Memory ran out while a candidate was scored: free some or give fewer --workers, "
                    "then repeat the command to resume."
                ) from shortage

        study.run(evaluate_batch, evaluations, batch=job.settings.batch)


def _winner(job: Job, problem: Problem, study: Study) -> MobileArchitecture:
    scored = [trial for trial in study.trials if trial.score is not None and (trial.cost or 0) <= 1]
    ranked = sorted(scored, key=lambda trial: (-(trial.score or 0), trial.cost)) or [study.best]
    for trial in ranked[:MOST_TIMED]:
        if job.is_fast_enough(architecture := problem.space.decode(trial)):
            return architecture
    raise NetwrightError(
        "Every good candidate was slower than --max-latency when timed: run again in another folder "
        "while the machine is quiet, or raise the limit."
    )


def search_and_train(job: Job, problem: Problem) -> None:
    """Fills the role "searched", and "control" if the user asked for one."""
    settings, shapes = job.settings, problem.space
    space = Space(shapes.genes, unused=shapes.unused, cost=lambda each: job.limits.load(shapes.decode(each)))
    common: dict[str, Any] = {"max_cost": 1, "min_cost": problem.least_load}
    job.run.put({"score_name": problem.score_name})
    options = {name: value for name, value in settings.options.items() if name not in job.plan.details}
    with Study(
        space, settings.method, seed=settings.seed, storage=job.run.database, options=options, **common
    ) as study:
        for earlier in problem.earlier:
            study.add(*earlier)
        study.enqueue(problem.first_guesses)
        _evaluate(job, problem, study, "Searching", problem.evaluations)
        made = sum(trial.evaluated for trial in study.trials)
        winner = _winner(job, problem, study)
    job.trained("searched", "the searched network", winner, lambda: problem.start(winner))
    if settings.control or job.run.get("control"):
        storage = job.run.folder / CONTROL_DATABASE
        with Study(space, "random", seed=job.seed("control"), storage=storage, **common) as study:
            _evaluate(job, problem, study, "Trying random candidates", made)
            lucky = _winner(job, problem, study)
        job.trained("control", "the best random network", lucky, lambda: problem.start(lucky))
