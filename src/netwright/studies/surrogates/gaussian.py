"""A Gaussian process with linear, Matérn 5/2 and additive parts, and a relevance for each column group.

    n, m, d   measured rows, rows to predict, columns
    z, c      (n, d) together: centred rows, each column times the relevance of its group; c are the curves
    k         = 1 + linear · z·z' + smooth · Matérn(|z - z'| / length) + additive · c·c', plus noise
    settings  logarithms of linear, smooth, length, noise and additive, then of each group's relevance

Equation numbers are those of Rasmussen and Williams, Gaussian Processes for Machine Learning.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack, solve_triangular
from scipy.optimize import minimize

# Log-normal priors, for targets of unit variance. With tens of rows they decide as much as the data.
PRIOR_MEDIANS = np.array([0.05, 0.8, 1.8, 0.01, 0.3])
PRIOR_WIDTHS = np.array([1.0, 0.7, 0.4, 1.5, 1.0])
SHARED = len(PRIOR_MEDIANS)
FARTHEST = 5  # prior widths; keeps the kernel matrix well conditioned on noise-free scores
COLD_STEPS, WARM_STEPS = 30, 8


class Columns(NamedTuple):
    groups: np.ndarray  # (d,) of each column
    curves: np.ndarray  # (d,) whether it belongs to the additive part, and to no other
    widths: np.ndarray  # of the prior of each group's relevance


class GaussianProcess:
    """The posterior, given rows, targets of about unit variance, and settings from `fit_settings`."""

    def __init__(self, rows: np.ndarray, targets: np.ndarray, columns: Columns, settings: np.ndarray):
        self._linear, self._smooth, self._length, self.noise, additive = np.exp(settings[:SHARED])
        self._centre, self._relevance = rows.mean(axis=0), np.exp(settings[SHARED:])[columns.groups]
        self._curves, self._slopes = columns.curves, np.where(columns.curves, additive, self._linear)
        self._z = self._scale(rows)
        covariance = self._kernel(self._z, self._z) + self.noise * np.eye(len(rows))
        self._factor = cholesky(covariance, lower=True, check_finite=False)
        self._weights = cho_solve((self._factor, True), targets, check_finite=False)

    def _scale(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self._centre) * self._relevance

    def _kernel(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        curves, additive = self._curves, 0
        if curves.any():
            additive = (left[:, curves] * self._slopes[curves]) @ right[:, curves].T
            left, right = left[:, ~curves], right[:, ~curves]
        products = left @ right.T
        matern, _ = _matern(_squared_distances(left, right, products) / self._length**2)
        return 1 + self._linear * products + self._smooth * matern + additive


class Belief:
    """Mean and deviation at some rows (Eq. 2.25, 2.26), and how measuring one would narrow the rest."""

    def __init__(self, process: GaussianProcess, rows: np.ndarray, prior_mean: np.ndarray) -> None:
        self._process, self._z = process, process._scale(rows)
        cross = process._kernel(self._z, process._z)
        self.mean: np.ndarray = prior_mean + cross @ process._weights
        self._explained = solve_triangular(process._factor, cross.T, lower=True, check_finite=False)
        prior = 1 + self._z**2 @ process._slopes + process._smooth
        self._variance = prior - (self._explained**2).sum(axis=0)

    @property
    def deviation(self) -> np.ndarray:
        return np.sqrt(np.maximum(self._variance, 1e-12))

    def expect(self, index: int) -> None:
        """Take row `index` as measured at its mean: one more row of the Cholesky factor."""
        prior = self._process._kernel(self._z, self._z[index, None])[:, 0]
        covariance = prior - self._explained[:, index] @ self._explained
        row = covariance / np.sqrt(max(covariance[index], 0) + self._process.noise)
        self._explained = np.vstack([self._explained, row])
        self._variance = self._variance - row**2


def fit_settings(
    rows: np.ndarray, targets: np.ndarray, columns: Columns, start: np.ndarray | None = None
) -> np.ndarray:
    """The most probable settings, in a few steps from an earlier fit or in more from the prior."""
    centre = np.concatenate([np.log(PRIOR_MEDIANS), np.zeros(len(columns.widths))])
    widths = np.concatenate([PRIOR_WIDTHS, columns.widths])
    rows = rows - rows.mean(axis=0)

    def loss(standardised: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = negative_log_likelihood(centre + widths * standardised, rows, targets, columns)
        return value + standardised @ standardised / 2, gradient * widths + standardised

    result = minimize(
        loss,
        np.zeros_like(centre) if start is None else (start - centre) / widths,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-FARTHEST, FARTHEST)] * len(centre),
        options={"maxiter": COLD_STEPS if start is None else WARM_STEPS, "ftol": 1e-4},
    )
    return centre + widths * result.x


def negative_log_likelihood(
    settings: np.ndarray, rows: np.ndarray, targets: np.ndarray, columns: Columns
) -> tuple[float, np.ndarray]:
    """Eq. 2.30 up to a constant, and its gradient by Eq. 5.9."""
    linear, smooth, length, noise, additive = np.exp(settings[:SHARED])
    scaled = rows * np.exp(settings[SHARED:])[columns.groups]
    z, curves = scaled[:, ~columns.curves], scaled[:, columns.curves]
    products, sums = z @ z.T, additive * curves @ curves.T
    squares = _squared_distances(z, z, products) / length**2
    matern, slope = _matern(squares)
    covariance = 1 + linear * products + smooth * matern + sums + noise * np.eye(len(z))
    factor = cholesky(covariance, lower=True, check_finite=False)
    weights = cho_solve((factor, True), targets, check_finite=False)
    lower = lapack.dpotri(factor, lower=True)[0]
    by_covariance = (lower + np.tril(lower, -1).T - np.outer(weights, weights)) / 2
    by_squares = by_covariance * smooth * slope
    by_products = linear * by_covariance + 2 * (np.diag(by_squares.sum(axis=1)) - by_squares) / length**2
    by_column = np.empty(len(columns.groups))
    by_column[~columns.curves] = 2 * (z * (by_products @ z)).sum(axis=0)
    by_column[columns.curves] = 2 * additive * (curves * (by_covariance @ curves)).sum(axis=0)
    gradient = [
        linear * np.vdot(by_covariance, products),
        smooth * np.vdot(by_covariance, matern),
        -2 * np.vdot(by_squares, squares),
        noise * np.trace(by_covariance),
        np.vdot(by_covariance, sums),
    ]
    value = targets @ weights / 2 + np.log(np.diag(factor)).sum()
    return value, np.concatenate([gradient, np.bincount(columns.groups, by_column)])


def _squared_distances(left: np.ndarray, right: np.ndarray, products: np.ndarray) -> np.ndarray:
    return np.maximum((left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * products, 0)


def _matern(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 4.17, and its derivative by the squared distance."""
    root = np.sqrt(5 * squares)
    decay = np.exp(-root)
    near = (1 + root) * decay
    return near + 5 / 3 * squares * decay, -5 / 6 * near
