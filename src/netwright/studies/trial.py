"""The record of one evaluation."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from netwright.spaces.space import Candidate

State = Literal["pending", "complete", "failed"]


@dataclass(frozen=True)
class Trial(Mapping[str, Any]):
    """One evaluation. It also reads as its candidate does: `trial["width"]`, `dict(trial)`."""

    number: int
    candidate: Candidate
    state: State = "pending"
    score: float | None = None  # only when complete
    cost: float | None = None  # only in a space with a cost
    reason: str | None = None  # only when failed
    info: dict[str, Any] = field(default_factory=dict, hash=False)
    predicted: float | None = None  # by the surrogate, before the evaluation
    deviation: float | None = None
    batch: int | None = None  # shared by trials that were chosen together; None for an added result

    def __getitem__(self, gene: str) -> Any:
        return self.candidate[gene]

    def __iter__(self) -> Iterator[str]:
        return iter(self.candidate)

    def __len__(self) -> int:
        return len(self.candidate)


def pareto_front(trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials that score higher than every cheaper one, from the cheapest to the best."""
    scored = [(trial.cost or 0, -trial.score, trial) for trial in trials if trial.score is not None]
    front: list[Trial] = []
    lowest = float("inf")
    for _, loss, trial in sorted(scored, key=lambda entry: entry[:2]):
        if loss < lowest:
            front.append(trial)
            lowest = loss
    return front
