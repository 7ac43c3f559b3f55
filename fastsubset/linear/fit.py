"""The fit of one reported model, from the part of the problem that such models share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.data.encoding import Schema
from fastsubset.data.rules import Rules
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.problem import Problem
from fastsubset.stored import Frozen, read_only
from fastsubset.subsets.request import FullFit


def r_factor(matrix: Floats) -> Floats:
    """The R of a Householder QR decomposition."""
    return cast(Floats, np.linalg.qr(matrix, mode="r"))


def penalised(rows: Floats, n_slopes: int, penalty: float) -> Floats:
    """Rows in the units of the factor, followed by those that put a ridge penalty on their first columns."""
    return np.vstack([rows, math.sqrt(penalty) * np.eye(n_slopes, rows.shape[1])]) if penalty else rows


@dataclass(frozen=True, eq=False)
class FitData(Frozen):
    """`factor`, `mean` and `scale` as in `Problem`, cut to the `used` columns and the response."""

    schema: Schema
    criteria: Criteria
    used: Ints
    """Ascending positions in `Schema.columns`; the response, which follows them all, is last."""
    factor: Floats
    mean: Floats
    scale: Floats
    total_weight: float
    rules: Rules

    @classmethod
    def of(cls, problem: Problem, full: FullFit, subsets: Iterable[Sequence[int]]) -> FitData:
        n_columns = len(problem.scale) - 1
        used = np.array(sorted({n_columns}.union(*subsets)), dtype=np.int64)
        factor = problem.factor.take(used, axis=1)
        # With few rows the factor is not a square triangle but the rows, which a result must not keep.
        if len(factor) <= n_columns or len(factor) >= problem.n or np.count_nonzero(problem.factor[-1, :-1]):
            factor = r_factor(factor)
        criteria = Criteria.of(problem, full)
        mean, scale = problem.mean[used], problem.scale[used]
        return cls(problem.schema, criteria, used, factor, mean, scale, problem.total_weight, problem.rules)

    @property
    def weighted(self) -> bool:
        return self.total_weight != self.criteria.n or self.criteria.sum_log_weights != 0

    def locate(self, positions: Sequence[int]) -> Ints:
        """Where these columns of the schema are in `factor`, `mean` and `scale`."""
        return np.searchsorted(self.used, positions)

    def sum_of_squares(self, share: float) -> float:
        """A share of TSS in the data's units."""
        norm = self.criteria.response_norm
        return share * norm * norm


_LEVERAGE_ROUNDING = 1e-12


class Fit:
    """The fit of the response on the columns `at` of a basis.

    `objective` and `rss` are shares of TSS. A `design` is a matrix of those columns in the data's units.
    """

    def __init__(self, basis: FitData, at: Ints) -> None:
        self.basis = basis
        self.at = at
        self.mean, self.scale = basis.mean[at], basis.scale[at]
        size = len(at)
        block = basis.factor[:, [*at, -1]]
        upper = r_factor(self._penalised(block))
        self.triangle = upper[:size, :size]
        # On a triangle NumPy's solver swaps no rows, so it is back-substitution, without importing SciPy.
        scaled_coef = np.linalg.solve(self.triangle, upper[:size, size])
        self.coef = read_only(scaled_coef * (basis.scale[-1] / self.scale))
        self.objective = self.rss = float(upper[size, size] ** 2) if len(upper) > size else 0.0
        if basis.criteria.ridge:
            self.rss = float(np.sum((block[:, -1] - block[:, :-1] @ scaled_coef) ** 2))

    @property
    def intercept(self) -> float:
        return math.fsum([self.basis.mean[-1], *(-self.mean * self.coef)])

    def predict(self, design: Floats) -> Floats:
        # Centring first keeps the digits that a large offset, such as a timestamp's, would cancel.
        # One layout gives the same last bit for every kind of input.
        return np.subtract(design, self.mean, order="C") @ self.coef + self.basis.mean[-1]

    def coef_spread(self) -> Floats:
        """The standard errors of the intercept, if any, and `coef`, for errors of unit variance."""
        of_slopes = np.linalg.norm(np.linalg.inv(self.triangle), axis=1) / self.scale
        if not self.basis.criteria.intercept:
            return of_slopes
        return np.concatenate([self.fitted_spread(np.zeros((1, len(self.at)))), of_slopes])

    def fitted_spread(self, design: Floats) -> Floats:
        """The standard errors of the fitted values of these rows, for errors of unit variance."""
        rotated = (design - self.mean) / self.scale @ np.linalg.inv(self.triangle)
        of_mean = math.sqrt(self.basis.criteria.intercept / self.basis.total_weight)
        return np.hypot(np.linalg.norm(rotated, axis=1), of_mean)

    def press(self, design: Floats, response: Floats, weights: Floats | None) -> float:
        """Σ w (r / (1 - h))² as a share of TSS, with the residuals r and leverages h of a refit."""
        basis = self.basis
        columns = [(design - self.mean) / self.scale]
        if basis.criteria.intercept:
            columns.append(np.full((len(response), 1), 1 / math.sqrt(basis.total_weight)))
        rows = np.column_stack([*columns, (response - basis.mean[-1]) / basis.scale[-1]])
        if weights is not None:
            rows *= np.sqrt(weights)[:, None]
        span, lengths, _ = np.linalg.svd(self._penalised(rows)[:, :-1], full_matrices=False)
        rounding = np.finfo(np.float64).eps * rows.shape[1] * lengths.max(initial=0)
        span = span[: len(rows), lengths > rounding]
        residuals = rows[:, -1] - span @ (span.T @ rows[:, -1])
        slack = 1 - np.einsum("ij,ij->i", span, span)
        return math.inf if (slack < _LEVERAGE_ROUNDING).any() else float(np.sum((residuals / slack) ** 2))

    def _penalised(self, rows: Floats) -> Floats:
        return penalised(rows, len(self.at), self.basis.criteria.ridge / self.basis.total_weight)
