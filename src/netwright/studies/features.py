"""Candidates as rows of numbers for the Gaussian process.

Columns come in groups, and the process learns how much each group matters:

    one for each range    its position, and curves of which the process makes that gene's own effect
    one for each list     a thermometer code and a trend if it is ordered, otherwise one-hot
    one for each family   the sum over genes that have the same choices, so that what is learnt of
                          "kernel 5" or "conv" in one place is a first guess for all the others
    the size              the sum of the ordered genes' trends
    the cost              its logarithm

Size leaves ranges out, since a larger rate or dropout is no likelier to be better.
An unused list's columns are zero and an unused range is in its middle, so every encoding of a network has
the same row.
"""

from collections.abc import Sequence

import numpy as np

from netwright.studies.space import UNUSED, Point, Space

MOST_STEPS = 8  # a longer thermometer rises linearly between this many marks
TREND = 2.0  # its height, where a whole thermometer has length 1
FAMILY_SHARE = 0.5  # expected variance of the families, and of the size, where all the genes have 1
LEAST_COST_SPREAD = 0.1  # of log cost; keeps a narrow band of costs from being blown up
SIZE_SLOPE, COST_SLOPE = 0.5, 0.5  # the first guess: larger is better, in deviations of the score
CURVES = 8  # for each range: a parabola, and cosines of falling height
SLOPE, BOWL, WAVE = 6.0, 9.0, 1.4  # the scales of a range's position, its parabola and its first cosine
DOUBT, RANGE_DOUBT = 0.8, 0.55  # how far the logarithm of a group's relevance is expected to stray


class Features:
    """The encoding of one space, with costs scaled to those of the points that were measured."""

    def __init__(self, space: Space, measured: Sequence[Point]) -> None:
        varied = np.flatnonzero(space.sizes > 1).tolist()
        self._ranges = {gene: space.ranges[gene] for gene in varied if gene in space.ranges}
        self._genes = [gene for gene in varied if gene not in space.ranges]
        self._tables = [_table(int(space.sizes[gene]), bool(space.ordered[gene])) for gene in self._genes]
        self._ordered = np.flatnonzero(space.ordered[self._genes])
        self._marks = space.marks
        self._unit = max(len(varied), 1) ** 0.5
        choices = list(space.genes.values())
        families: dict[int, list[int]] = {}
        for position, gene in enumerate(self._genes):
            families.setdefault(choices.index(choices[gene]), []).append(position)
        self._families = [family for family in families.values() if len(family) > 1]
        widths = [1 + CURVES] * len(self._ranges) + [table.shape[1] for table in self._tables]
        widths += [self._tables[family[0]].shape[1] for family in self._families] + [1, 1]
        groups = np.repeat(np.arange(len(widths)), widths)
        curves = (groups < len(self._ranges)) & (np.arange(len(groups)) % (1 + CURVES) > 0)
        doubts = np.where(np.arange(len(widths)) < len(self._ranges), RANGE_DOUBT, DOUBT)
        self.columns = groups, curves, doubts  # as the process's `Columns` has them
        costs = np.array([point.cost for point in measured])
        self._cost_unit = np.median(abs(costs)) / 20 or 1.0
        self._cost_spread = np.hypot(np.arcsinh(costs / self._cost_unit).std(), LEAST_COST_SPREAD)

    def __call__(self, points: Sequence[Point]) -> np.ndarray:
        keys = np.array([point.key for point in points])
        genes = [table[keys[:, gene]] for gene, table in zip(self._genes, self._tables, strict=True)]
        sums = [sum(genes[position] for position in family) for family in self._families]
        size = sum((genes[position][:, -1:] for position in self._ordered), np.zeros((len(points), 1)))
        columns = np.hstack(
            [_curves(self._positions(keys)), *genes, FAMILY_SHARE**0.5 * np.hstack([*sums, size])]
        )
        return np.column_stack([columns / self._unit, self.log_costs(points)])

    def positions(self, points: Sequence[Point]) -> np.ndarray:
        return self._positions(np.array([point.key for point in points]))

    def _positions(self, keys: np.ndarray) -> np.ndarray:
        """A column for each range, with an unused one in the middle."""
        positions = np.empty((len(keys), len(self._ranges)))
        for column, (gene, kind) in enumerate(self._ranges.items()):
            positions[:, column] = kind.positions(
                np.where(keys[:, gene] == UNUSED, self._marks[gene][0], keys[:, gene])
            )
        return np.where(keys[:, list(self._ranges)] == UNUSED, 0.5, positions)

    def log_costs(self, points: Sequence[Point]) -> np.ndarray:
        """arcsinh is a logarithm that is at ease with costs of zero and less."""
        return np.arcsinh(np.array([point.cost for point in points]) / self._cost_unit) / self._cost_spread


def first_guess(rows: np.ndarray) -> np.ndarray:
    """The prior mean. Both columns are features too, so a few results to the contrary overrule it."""
    return rows[:, -2:] @ [SIZE_SLOPE, COST_SLOPE]


def _curves(positions: np.ndarray) -> np.ndarray:
    x, orders = positions[:, :, None], np.arange(1, CURVES)
    waves = np.cos(np.pi * orders * x) * (WAVE / orders)
    return np.concatenate([SLOPE * (x - 0.5), BOWL * (x - 0.5) ** 2, waves], axis=2).reshape(len(x), -1)


def _table(size: int, ordered: bool) -> np.ndarray:
    """A row for each choice, of unit variance in all, and a last row of zeros that UNUSED indexes."""
    if ordered:
        steps = min(size - 1, MOST_STEPS)
        rank = np.linspace(0, 1, size)[:, None]
        trend = np.log1p(3 * rank) / np.log(4)  # returns diminish
        table = np.hstack([np.clip(rank * steps - np.arange(steps), 0, 1) / steps**0.5, TREND * trend])
    else:
        table = np.eye(size)
    table /= table.var(axis=0).sum() ** 0.5
    return np.vstack([table, np.zeros(table.shape[1])])
