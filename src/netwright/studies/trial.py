"""The record of one evaluation."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from netwright.studies.space import Candidate

State = Literal["pending", "complete", "failed"]


@dataclass(frozen=True)
class Trial(Mapping[str, Any]):
    """The record of one evaluation. It also reads as its candidate does, as a mapping from gene to value.

    Example:
        >>> best = study.best
        >>> print(best.score, best.cost, best["width"], dict(best))
    """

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

    @property
    def evaluated(self) -> bool:
        """Whether this study asked for it and has its result, be that a score or a failure."""
        return self.state != "pending" and self.batch is not None

    def __getitem__(self, gene: str) -> Any:
        return self.candidate[gene]

    def __iter__(self) -> Iterator[str]:
        return iter(self.candidate)

    def __len__(self) -> int:
        return len(self.candidate)


def as_table(trials: Sequence[Trial], feasible: Container[int]) -> list[dict[str, Any]]:
    notes = dict.fromkeys(name for trial in trials for name in trial.info)
    return [
        {name: value for name, value in vars(trial).items() if name not in ("candidate", "info")}
        | {"feasible": trial.number in feasible}
        | {f"gene_{name}": value for name, value in trial.items()}
        | {f"info_{name}": trial.info.get(name) for name in notes}
        for trial in trials
    ]


def front_indices(costs: ArrayLike, scores: ArrayLike) -> list[int]:
    """Those that score higher than every cheaper one, from the cheapest to the best."""
    order = np.lexsort((-np.asarray(scores), np.asarray(costs)))
    records = np.maximum.accumulate(np.asarray(scores)[order])
    return order[np.diff(records, prepend=-np.inf) > 0].tolist()
