"""A search space: genes and their choices, which candidates are the same, and what they cost."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from operator import call
from typing import Any, NamedTuple, NoReturn

import numpy as np

from netwright.errors import NetwrightError
from netwright.studies.ranges import Range

UNUSED = -1
MOST_CHOICES, MOST_CATEGORIES = 10_000, 1_000  # each category is a column of the surrogate
MARKS = 17  # values that stand for a range where each of a gene's is tried

Code = tuple[int, ...]  # for each gene, the index of its choice or the code of its value in a range


class Choices(tuple[Any, ...]):
    """A gene's choices, once they are known to be meant as such."""

    value = tuple.__getitem__


class Candidate(dict[str, Any]):
    """A read-only mapping from gene to value. Being a dict, it goes into JSON and `**` as it is."""

    def _refuse(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("A candidate is read-only: change a copy made with dict(candidate).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return Candidate, (dict(self),)


class Point(NamedTuple):
    """A candidate as the search methods see it."""

    code: Code
    key: Code  # the code with UNUSED for each unused gene: equal keys name the same network
    cost: float  # 0 in a space without a cost


class Space:
    """Genes, each with its choices or its range. Numeric choices are ordered and others are categories.

    Each function takes a mapping from gene to value, and depends on nothing else.

    Args:
        genes: For each gene, a list of choices, a `Float` or an `Int`.
        cost: What a candidate costs, in any unit. An infinite cost rules the candidate out.
        unused: The names of the genes that have no effect in a candidate.
        canonical: The one candidate that stands for all that name the same network. Genes that it
            leaves out are unused.
        members: The only candidates that exist, where not every combination does.

    Raises:
        NetwrightError: If a gene has no choices or too many, or is a pair such as `(0.1, 0.9)`, which could
            mean a range or two choices.

    Example:
        >>> import netwright as nw
        >>> genes = {"width": [16, 32, 64], "op": ["conv", "pool"], "rate": nw.Float(1e-4, 0.1, log=True)}
        >>> space = nw.Space(genes, cost=lambda candidate: candidate["width"] ** 2)
    """

    def __init__(
        self,
        genes: Mapping[str, Sequence[Any] | Range],
        *,
        cost: Callable[[Mapping[str, Any]], float] | None = None,
        unused: Callable[[Mapping[str, Any]], Iterable[str]] | None = None,
        canonical: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None,
        members: Iterable[Mapping[str, Any]] | None = None,
    ) -> None:
        if not isinstance(genes, Mapping) or not genes:
            raise NetwrightError('A space needs genes with their choices, such as {"width": [16, 32]}.')
        self.genes = {name: _read_choices(name, choices) for name, choices in genes.items()}
        self.cost, self.unused, self.canonical = cost, unused, canonical
        kinds = list(self.genes.values())
        self.ranges = {gene: kind for gene, kind in enumerate(kinds) if isinstance(kind, Range)}
        self.ordered = np.array([isinstance(kind, Range) or _are_numbers(kind) for kind in kinds])
        self.marks = list(map(_marks, kinds))
        self.sizes = np.array(list(map(len, self.marks)))
        self._counts = [kind.count if isinstance(kind, Range) else len(kind) for kind in kinds]
        self._decoders = [kind.value for kind in kinds]
        self._positions = {name: position for position, name in enumerate(self.genes)}
        if members is not None and self.ranges:
            raise NetwrightError("`members` does not go with Float or Int: list each gene's choices.")
        self.members = None if members is None else dict.fromkeys(map(self.encode, members))
        if self.members == {}:
            raise NetwrightError("`members` is empty: list at least one candidate, or leave it out.")

    def __repr__(self) -> str:
        return f"Space({self.genes})"

    @property
    def size(self) -> float:
        """The number of encodings, of which several may name one network."""
        return len(self.members) if self.members else math.prod(self._counts)

    def encode(self, candidate: Mapping[str, Any]) -> Code:
        """Unused genes may be left out."""
        code = self._indices(candidate)
        if UNUSED not in code:
            return code
        filled = tuple(
            marks[0] if index == UNUSED else index for index, marks in zip(code, self.marks, strict=True)
        )
        for name, index, used in zip(self.genes, code, self.identify(filled)[1], strict=True):
            if index == UNUSED and used != UNUSED:
                raise NetwrightError(f"The candidate has no value for the gene {name!r}: give it one.")
        return filled

    def decode(self, code: Code) -> Candidate:
        return Candidate(self._values(code))

    def identify(self, code: Code) -> tuple[Code, Code]:
        """The canonical code, in which unused genes keep what they held, and the key."""
        key = code
        if self.canonical:
            key = self._indices(self.canonical(self._values(code)))
            code = tuple(old if new == UNUSED else new for old, new in zip(code, key, strict=True))
        if self.unused:
            masked = list(key)
            for name in self.unused(self._values(code)):
                if name not in self._positions:
                    raise NetwrightError(f"`unused` gave {name!r}: it must return a list of gene names.")
                masked[self._positions[name]] = UNUSED
            key = tuple(masked)
        return code, key

    def locate(self, code: Code) -> Point:
        code, key = self.identify(code)
        if not self.cost:
            return Point(code, key, 0.0)
        cost = self.cost(self._values(code))
        if not hasattr(cost, "__float__") or math.isnan(cost):
            raise NetwrightError(f"`cost` gave {cost!r} for {self.decode(code)}: it must return a number.")
        return Point(code, key, float(cost))

    def codes(self) -> Iterator[Code]:
        return iter(self.members or itertools.product(*self._every_code()))

    def _every_code(self) -> Iterator[Sequence[int]]:
        for marks, count in zip(self.marks, self._counts, strict=True):
            yield marks if len(marks) == count else range(int(count))

    def sample(self, count: int, generator: np.random.Generator) -> list[Code]:
        """Uniformly random encodings."""
        if self.members:
            rows = self._member_rows[generator.integers(len(self.members), size=count)]
        else:
            rows = generator.integers(self.sizes, size=(count, len(self.sizes)))
            for gene, kind in self.ranges.items():
                rows[:, gene] = kind.codes(generator.random(count))
        return list(map(tuple, rows.tolist()))

    def nearest(self, code: Code) -> Code:
        """The code itself or, if it is not a member, the member that differs in the fewest genes."""
        if not self.members or code in self.members:
            return code
        differences = (self._member_rows != np.array(code, np.int16)).sum(axis=1)
        return tuple(self._member_rows[differences.argmin()].tolist())

    @cached_property
    def _member_rows(self) -> np.ndarray:
        return np.array(list(self.codes()), np.int16, order="F")

    def _values(self, code: Code) -> dict[str, Any]:
        return dict(zip(self.genes, map(call, self._decoders, code, strict=True), strict=True))

    def _indices(self, candidate: Mapping[str, Any]) -> Code:
        if not isinstance(candidate, Mapping):
            raise NetwrightError(f"Expected a mapping from gene to value, not {candidate!r}.")
        code = [UNUSED] * len(self.genes)
        for name, value in candidate.items():
            try:
                code[self._positions[name]] = self.genes[name].index(value)
            except KeyError:
                raise NetwrightError(f"There is no gene {name!r}: use {', '.join(self.genes)}.") from None
            except ValueError:
                raise NetwrightError(
                    f"{value!r} is not a choice of the gene {name!r}: take it from {self.genes[name]}."
                ) from None
        return tuple(code)


def _are_numbers(choices: Sequence[Any]) -> bool:
    return all(isinstance(choice, Real) and not isinstance(choice, bool) for choice in choices)


def _marks(kind: Choices | Range) -> Sequence[int]:
    if isinstance(kind, Range):
        if kind.step and kind.count <= MARKS:
            return range(int(kind.count))
        return list(dict.fromkeys(kind.codes(np.linspace(0, 1, MARKS)).tolist()))
    return range(len(kind))


def _read_choices(name: str, given: Iterable[Any] | Range) -> Choices | Range:
    if not isinstance(name, str):
        raise NetwrightError(f"The gene {name!r} needs a string for its name.")
    if isinstance(given, Range):
        return given
    # Other libraries read (low, high) and (low, high, "log") as ranges.
    if (
        type(given) is tuple
        and len(given) in (2, 3)
        and _are_numbers(given[:2])
        and all(isinstance(scale, str) for scale in given[2:])
    ):
        raise NetwrightError(
            f"The gene {name!r} is {given}, which could be a range or choices: write Float{given[:2]} or "
            f"Int(low, high) for a range, with log=True if it spans magnitudes, or {list(given)} for choices."
        )
    # A set is refused because its order, and so the search, would change from process to process.
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise NetwrightError(
            f"The gene {name!r} has the choices {given!r}: give them as a list, a Float or an Int."
        )
    choices = [
        choice.item() if isinstance(choice, np.generic) else choice
        for choice in itertools.islice(given, MOST_CHOICES + 1)
    ]
    if not 1 <= len(choices) <= MOST_CHOICES:
        raise NetwrightError(f"Give the gene {name!r} between 1 and {MOST_CHOICES:,} choices.")
    if _are_numbers(choices):
        return Choices(sorted(set(choices)))
    if len(choices) > MOST_CATEGORIES:
        raise NetwrightError(f"The gene {name!r} has over {MOST_CATEGORIES:,} categories: split it up.")
    return Choices(choice for index, choice in enumerate(choices) if choices.index(choice) == index)
