"""A logistic or Poisson problem: the rows as kernels take them, and the fits of chosen models.

Which columns are dependent does not depend on the family, so the least-squares problem of the same design decides.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.data.design import Design
from fastsubset.data.families import Binomial, Family
from fastsubset.glm.criteria import GLMCriteria
from fastsubset.kernels.aliasing import reduce_model
from fastsubset.kernels.glm.estimates import Estimates, find_quadratic, fit_models
from fastsubset.kernels.glm.likelihood import ROW_BLOCK, Sample
from fastsubset.kernels.glm.newton import Newton, new_newton
from fastsubset.kernels.glm.rough_fits import bound_moves
from fastsubset.kernels.jit.simd import aligned_zeros, padded
from fastsubset.kernels.qr import EPS, qr_workspace_for
from fastsubset.kernels.subsets import IN
from fastsubset.linear.criteria import Criteria
from fastsubset.linear.ordering import OrderedProblem
from fastsubset.linear.problem import Problem
from fastsubset.resources import check_fits

WIDEST_FULL_FIT = 150
"""With more columns, a fit of them all costs more than it saves as a place to start."""
_ROWS_PER_COLUMN = 10
_CHUNK_CELLS = 1 << 18
_FEWEST_UNITS = 200.0  # in the empty model's loss, however small the weights
_FIT_ERROR = 1e-11  # what the end of Newton's method may leave in a loss
_FEW_ROWS, _FEW_COPIES = 200, 0.1  # neither is worth merging
_WORK_PER_CALL = 10**8  # multiplications in one step of each model, between chances for Ctrl-C


@dataclass(frozen=True, eq=False)
class GLMProblem:
    linear: Problem
    ordered: OrderedProblem
    """That of `linear`, with the levels of rounding of these fits. Its losses mean nothing here."""
    sample: Sample
    criteria: GLMCriteria
    null_intercept: float
    spread: Floats
    """What each column was divided by."""

    @classmethod
    def of(cls, design: Design, linear: Problem, ordered: OrderedProblem) -> Self:
        """`linear` is `reduce(design)`, and `ordered` is that in search order."""
        family, y, offset = cast(Family, design.schema.coding), design.y, design.response.offsets
        family.checked(design.response)
        weights = np.ones(len(y)) if design.weights is None else design.weights
        intercept = family.null_intercept(y, weights, offset) if design.intercept else 0.0
        null, conjugate = (
            float(np.sum(weights * family.deviances(y, offset + intercept))),
            family.conjugate(y),
        )
        if not null < math.inf:
            raise ValueError("offset is too large. It is added to the log of the mean: pass log(exposure).")
        rounding = 8 * EPS * (float(np.sum(weights * (np.abs(conjugate) + y))) + math.sqrt(len(y)) * null)
        if null <= rounding:
            raise ValueError("The empty model fits the response exactly, so there is nothing to explain.")

        spread = linear.scale[:-1] / math.sqrt(linear.total_weight)
        columns = _standardised(design, linear, spread, ordered.space.rules.position)
        columns, rows, totals = _without_copies(columns, y, offset, weights)
        vectors = aligned_zeros(*[(_in_blocks(len(totals)),)] * 4)
        for vector, values in zip(
            vectors, (y[rows], 2 * totals / null, offset[rows] + intercept, conjugate[rows]), strict=True
        ):
            vector[: len(totals)] = values
        unit = 1 / max(null, _FEWEST_UNITS)
        logistic = isinstance(family, Binomial)
        scalars = (
            logistic,
            design.intercept,
            2 * linear.total_weight / null,
            unit,
            rounding / null,
            np.zeros((0, 0)),
        )
        sample = Sample._make((columns, *vectors, *scalars))

        of_least_squares: dict[str, Any] = vars(Criteria.of(linear, ordered.full)) | {
            "response_norm": math.sqrt(null)
        }
        criteria = GLMCriteria(
            **of_least_squares, saturated_loglik=family.saturated_loglik(y, weights), dispersion=1.0
        )
        space = ordered.space._replace(zero=_FIT_ERROR + sample.rounding)
        absolute_tie = ordered.absolute_tie + sample.rounding
        ordered = replace(ordered, space=space, relative_tie=_FIT_ERROR, absolute_tie=absolute_tie)
        problem = cls(linear, ordered, sample, criteria, intercept, spread)
        if ordered.n_columns <= min(WIDEST_FULL_FIT, linear.n / _ROWS_PER_COLUMN):
            problem = replace(problem, sample=sample._replace(quadratic=problem._quadratic()))
        dispersion = (
            problem._estimate_dispersion() if design.dispersion == "estimate" else float(design.dispersion)
        )
        return replace(
            problem,
            criteria=replace(criteria, dispersion=dispersion),
            sample=problem.sample._replace(unit=1 / max(null / dispersion, _FEWEST_UNITS)),
        )

    def _quadratic(self) -> Floats:
        """From it a good model's fit takes under half the steps that it takes from the empty model."""
        width = self.ordered.n_columns
        out = np.zeros((width + self.sample.intercept + 1,) * 2)
        find_quadratic(self.sample, self.new_newton(width), self._full_state(), out)
        return out

    def _estimate_dispersion(self) -> float:
        """Pearson's, from the full model. As in MuMIn it is at least 1."""
        if self.criteria.saturated:
            raise ValueError(
                "dispersion='estimate' needs residual degrees of freedom, and the model with all columns has none. "
                "Give dispersion as a number."
            )
        pearson = float(self.fit_full().pearson[0]) * self.criteria.null_deviance
        return max(pearson / self.criteria.full_df, 1.0)

    @property
    def origin(self) -> Floats:
        """A row of zeros, in the units and the order of the sample."""
        return np.asarray(-self.linear.mean[:-1] / self.spread)[self.ordered.space.rules.position]

    def new_newton(self, n_columns: int) -> Newton:
        return new_newton(self.sample, n_columns, np.zeros(1, np.int64))

    def fit(self, subsets: Sequence[Sequence[int]], newton: Newton | None = None) -> Estimates:
        """Fit these sets of positions in `Schema.columns`. See `fit_states`."""
        held = np.zeros((len(subsets), self.ordered.n_columns), np.uint8)
        for row, subset in zip(held, subsets, strict=True):
            row[list(subset)] = IN
        return self.fit_states(held, newton)

    def fit_full(self) -> Estimates:
        return self.fit_states(self._full_state()[None, self.ordered.space.rules.column_at])

    def _full_state(self) -> Bytes:
        space, state = self.ordered.space, np.full(self.ordered.n_columns, IN, np.uint8)
        if not space.independent:
            reduce_model(space, qr_workspace_for(space), state)
        return state

    def fit_states(self, held: Bytes, newton: Newton | None = None) -> Estimates:
        """Fit the columns that are IN in each row. The estimates are in the data's units, with the intercept last."""
        rules, width = self.ordered.space.rules, int((held == IN).sum(axis=1).max(initial=0))
        newton = self.new_newton(width) if newton is None else newton
        origin, states = self.origin, held.take(rules.position, axis=1)
        found = Estimates(*np.zeros((2, len(held))), *np.zeros((2, len(held), self.ordered.n_columns + 1)))
        step = self._models_per_call(width)
        for start in range(0, len(held), step):
            part = slice(start, start + step)
            fit_models(
                self.sample, newton, origin, states[part], Estimates._make(array[part] for array in found)
            )
        order, spread = np.append(rules.column_at, -1), np.append(self.spread, 1.0)
        coefficients = found.coefficients[:, order] / spread
        coefficients[:, -1] += self.null_intercept
        # The kernels' Hessian is that of the loss, which is twice the log-likelihood over the null deviance.
        variances = found.variances[:, order] * (2 * self.criteria.dispersion / self.criteria.null_deviance)
        loss = np.where(found.loss > self.ordered.space.zero, found.loss, 0.0)
        return Estimates(loss, found.pearson, coefficients, variances / spread / spread)

    def bound_moves(self, members: Collection[int], moves: Ints) -> Floats:
        """Lower bounds on the loss of a model with each row of `moves` toggled. The least are close."""
        column_at, width = self.ordered.space.rules.column_at, len(members) + moves.shape[1]
        model, coefficients = np.zeros(len(column_at), np.uint8), np.zeros(len(column_at) + 1)
        model[column_at[list(members)]], moves = IN, np.ascontiguousarray(column_at[moves])
        newton, step = self.new_newton(width), self._models_per_call(width)
        bounds, least = np.empty(len(moves)), math.inf
        for start in range(0, len(moves), step):
            part = slice(start, start + step)
            least = bound_moves(self.sample, newton, model, coefficients, moves[part], bounds[part], least)
        return bounds

    def _models_per_call(self, width: int) -> int:
        return _WORK_PER_CALL // (len(self.sample.y) * (width + 10) ** 2) + 1


def _in_blocks(n_rows: int) -> int:
    return -(-n_rows // ROW_BLOCK) * ROW_BLOCK


def _standardised(design: Design, linear: Problem, spread: Floats, order: Ints) -> Floats:
    n_rows, width = design.n_rows, len(order)
    check_fits(8 * n_rows * width, f"A fit to {n_rows:,} rows of {width:,} columns", "Exclude columns.")
    (columns,) = aligned_zeros((width + 1, padded(_in_blocks(n_rows))))
    reciprocal = np.where(
        linear.factor[:, :-1].any(axis=0), 1 / spread, 0.0
    )  # a constant column is exactly 0
    step = _CHUNK_CELLS // width + 1
    for start in range(0, n_rows, step):
        rows = slice(start, min(start + step, n_rows))
        columns[:-1, rows] = ((design.matrix(rows) - linear.mean[:-1]) * reciprocal).T[order]
    columns[-1, :n_rows] = 1.0
    return columns


def _without_copies(
    columns: Floats, y: Floats, offset: Floats, weights: Floats
) -> tuple[Floats, Ints | slice, Floats]:
    """Equal rows are one row with the sum of their weights. Returns the columns, the rows kept and their weights.

    Tall frames of factors and whole numbers are mostly copies, and so is a third of a bootstrap resample.
    """
    n_rows, unchanged = len(y), (columns, slice(None), weights)
    if n_rows < _FEW_ROWS:
        return unchanged
    filled = columns[:-1, :n_rows]
    keys = np.einsum("j,ji->i", np.sin(np.arange(1, len(columns))), filled) + y + math.pi * offset
    if np.count_nonzero(np.diff(np.sort(keys))) > (1 - _FEW_COPIES) * n_rows:
        return unchanged
    _, firsts, group = np.unique(keys, return_index=True, return_inverse=True)
    original, differs = firsts[group], np.zeros(n_rows, bool)
    for vector in (*filled, y, offset):
        differs |= vector != vector[original]
    original[differs] = np.flatnonzero(differs)  # their keys agree only by chance
    totals = np.bincount(original, weights)
    rows = np.flatnonzero(totals)
    (merged,) = aligned_zeros((len(columns), padded(_in_blocks(len(rows)))))
    merged[:, : len(rows)] = columns.take(rows, axis=1)
    return merged, rows, np.asarray(totals[rows], np.float64)
