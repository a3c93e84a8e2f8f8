"""Candidates as rows of numbers for the Gaussian process.

Columns come in groups, and the process learns how much each group matters:

    one for each gene     a thermometer code and a trend if it is ordered, otherwise one-hot
    one for each family   the sum over genes that have the same choices, so that what is learnt of
                          "kernel 5" or "conv" in one place is a first guess for all the others
    one for the cost      its logarithm

An unused gene's columns are zero, so every encoding of a network has the same row.
"""

from collections.abc import Sequence

import numpy as np

from netwright.spaces.space import Point, Space

MOST_STEPS = 8  # a longer thermometer rises linearly between this many marks
TREND = 1.0
# The share of the scores' variance that each kind of group is expected to explain.
GENE_SHARE, FAMILY_SHARE, COST_SHARE = 1.0, 1.0, 1.0
COST_FLOOR = 0.1


class Features:
    """The encoding of one space, centred and scaled on the points that the surrogate learns from."""

    def __init__(self, space: Space) -> None:
        self._genes = np.flatnonzero(space.sizes > 1)
        self._tables = [_table(space.sizes[gene], space.ordered[gene]) for gene in self._genes]
        choices = list(space.genes.values())
        families: dict[int, list[int]] = {}
        for position, gene in enumerate(self._genes):
            families.setdefault(choices.index(choices[gene]), []).append(position)
        self._families = [family for family in families.values() if len(family) > 1]
        widths = [table.shape[1] for table in self._tables]
        widths += [widths[family[0]] for family in self._families] + [1]
        self.groups = np.repeat(np.arange(len(widths)), widths)

    def __call__(self, points: Sequence[Point], measured_costs: np.ndarray) -> np.ndarray:
        keys = np.array([point.key for point in points])
        genes = [table[keys[:, gene]] for gene, table in zip(self._genes, self._tables, strict=True)]
        sums = [FAMILY_SHARE**0.5 * sum(genes[position] for position in family) for family in self._families]
        rows = np.hstack([*genes, *sums, np.zeros((len(points), 1))]) / max(len(genes), 1) ** 0.5
        # Like a logarithm, but at ease with costs of zero and less.
        unit = np.median(abs(measured_costs)) / 20 or 1.0
        spread = np.hypot(np.arcsinh(measured_costs / unit).std(), COST_FLOOR)
        rows[:, -1] = np.arcsinh(np.array([point.cost for point in points]) / unit) * COST_SHARE**0.5 / spread
        return rows


def _table(size: int, ordered: bool) -> np.ndarray:
    """A row for each choice, of unit variance in all, and a last row of zeros that UNUSED indexes."""
    if ordered:
        steps = min(size - 1, MOST_STEPS)
        rank = np.linspace(0, 1, size)[:, None]
        table = np.hstack([np.clip(rank * steps - np.arange(steps), 0, 1) / steps**0.5, TREND * rank])
    else:
        table = np.eye(size)
    table /= table.var(axis=0).sum() ** 0.5
    return np.vstack([table, np.zeros(table.shape[1])])
