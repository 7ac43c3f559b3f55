"""A regression reduced to a small factor, which is all that least squares needs of the rows."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.data.columns import EPS, Rows
from fastsubset.data.design import Design
from fastsubset.data.encoding import Schema
from fastsubset.data.rules import Rules
from fastsubset.resources import free_bytes
from fastsubset.stored import Frozen

INPUT_ROUNDINGS = 4.0
"""Enough for a column that was computed from others."""

LEAST_FACTOR_ROUNDING = 2.0**-47


@dataclass(frozen=True, eq=False)
class Problem(Frozen):
    """The p columns of the design and, last in every array, the response.

    With Z = sqrt(w) * ([X, y] - mean) / scale, `factor.T @ factor == Z.T @ Z`, and `factor` comes from Z
    by orthogonal transformations. Columns of Z have unit norm, or are zero where the input is constant.
    """

    schema: Schema
    rules: Rules
    factor: Floats
    """At most p + 1 rows; not necessarily triangular."""
    mean: Floats
    """Weighted means; zeros without an intercept."""
    scale: Floats
    """Weighted norms after centring; 1 for a zero column."""
    eps: Floats
    """The rounding unit of each input type."""
    rounding: Floats
    """How far one rounding of the input type moves a column of Z: eps * uncentred norm / scale."""
    factor_rounding: float
    """How far the arithmetic that made `factor` may have moved a column of Z."""
    n: float
    """Rows of positive weight, or the sum of the weights where they are frequencies."""
    total_weight: float
    sum_log_weights: float
    intercept: bool
    ridge: float
    """The penalty on standardised coefficients; `ridge / total_weight` on those of Z."""
    sigma2: float | None
    dropped_rows: tuple[Hashable, ...]

    @property
    def tolerance(self) -> Floats:
        """How far each column may be moved to make a subset singular, for that subset to count as dependent."""
        return INPUT_ROUNDINGS * self.rounding[:-1] + self.factor_rounding

    @property
    def response_spread(self) -> float:
        """The root of the empty model's weighted mean squared error."""
        return float(self.scale[-1]) / math.sqrt(self.total_weight)

    @property
    def n_free_terms(self) -> int:
        return len(self.schema.terms) - len(self.rules.forced)


# Up to this size OpenBLAS starts no threads, which would change its rounding, and a kernel is not worth loading.
_SMALL_CELLS = 1 << 13


class Moments(NamedTuple):
    """The total weight, the means and a square root of the centred cross products of some rows.

    A mean is `shift + offset`, left unsummed: near 1e9 one float would lose digits that the deviations
    from it still have. Without an intercept both are zero.
    """

    weight: float
    shift: Floats
    offset: Floats
    root: Floats

    def copy(self) -> Moments:
        return self._replace(root=self.root.copy())


def moments_of(rows: Floats, weights: Floats | None, centre: bool, offsets: Floats | None = None) -> Moments:
    """The moments of `rows + offsets`. Overwrites `rows`."""
    weight = float(len(rows) if weights is None else weights.sum())
    if centre:
        shares = np.full(len(rows), 1 / weight) if weights is None else weights / weight
        # Not a BLAS product, whose rounding may change with the number of threads.
        shift = np.einsum("i,ij->j", shares, rows)
        rows -= shift
        if offsets is not None:
            rows += offsets
        # The second pass removes the rounding error of the first mean.
        offset = np.einsum("i,ij->j", shares, rows)
        rows -= offset
    else:
        shift = offset = np.zeros(rows.shape[1])
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    return Moments(weight, shift, offset, _condense(rows))


def merge(sets: Sequence[Moments], centre: bool) -> Moments:
    """The scatter of a union is that within its sets plus that of their means. Nothing is subtracted."""
    if len(sets) == 1:
        return sets[0]
    weights, shifts, offsets, roots = zip(*sets, strict=True)
    between = moments_of(np.array(shifts), np.array(weights), centre, np.array(offsets))
    return between._replace(root=_condense(np.vstack((*roots, between.root) if centre else roots)))


def _condense(rows: Floats) -> Floats:
    """No more rows than columns, with the same cross products."""
    n_rows, width = rows.shape
    if n_rows <= width:
        return rows
    if rows.size <= _SMALL_CELLS:
        return np.asarray(np.linalg.qr(rows, mode="r"))
    from fastsubset.kernels.tall_qr import tall_triangle

    return tall_triangle(rows)


_CHUNK_CELLS = 1 << 18
_MERGED_AT_ONCE = 16
_CONSTANT_ROUNDINGS = 2.0


def reduce(design: Design, rows: Rows | None = None, n_jobs: int = 1) -> Problem:
    """The problem on `rows`, centred and scaled by those rows alone; by default on all.

    A constant response is an error on all rows, and a zero column on some of them.
    """
    if rows is None:
        return whole_problem(design, read_moments(design, None, n_jobs))
    positions = np.arange(design.n_rows)[rows]
    if not len(positions):
        raise ValueError("A training set has no rows.")
    weights = None if design.weights is None else design.weights[positions]
    return problem_of(design, read_moments(design, positions, n_jobs), len(positions), sum_of_logs(weights))


def read_moments(design: Design, positions: Ints | None, n_jobs: int = 1) -> Moments:
    """The chunks, and the order of their merging, are the same on any number of threads."""
    width = len(design.eps)
    step = max(_CHUNK_CELLS // width, 8 * width)
    starts = range(0, design.n_rows if positions is None else len(positions), step)

    def of_chunk(start: int) -> Moments:
        rows = slice(start, start + step) if positions is None else positions[start : start + step]
        weights = None if design.weights is None else design.weights[rows]
        return moments_of(design.with_response(rows), weights, design.intercept)

    def of_all(each: Callable[..., Iterable[Moments]]) -> Moments:
        moments = merge(list(each(of_chunk, starts[:_MERGED_AT_ONCE])), design.intercept)
        for at in range(_MERGED_AT_ONCE, len(starts), _MERGED_AT_ONCE - 1):
            moments = merge(
                [moments, *each(of_chunk, starts[at : at + _MERGED_AT_ONCE - 1])], design.intercept
            )
        return moments

    # The chunks in hand must stay a small part of the data, and of the memory.
    if (n_threads := min(n_jobs, len(starts) // 4)) < 2:
        return of_all(map)
    room = free_bytes() // (32 * step * width)
    with ThreadPoolExecutor(int(min(n_threads, room + 1)), thread_name_prefix="fastsubset") as threads:
        return of_all(threads.map)


def sum_of_logs(weights: Floats | None) -> float:
    return 0.0 if weights is None else float(np.log(weights).sum())


def whole_problem(design: Design, moments: Moments) -> Problem:
    problem = problem_of(design, moments, design.n_rows, sum_of_logs(design.weights))
    if not np.count_nonzero(problem.factor[:, -1]):
        name = "y" if design.schema.response is None else repr(design.schema.response)
        state = "constant" if design.intercept else "constant at zero"
        raise ValueError(f"The response {name} is {state}, so there is nothing to explain.")
    return problem


def problem_of(design: Design, moments: Moments, n_rows: int, sum_log_weights: float) -> Problem:
    """Overwrites `moments.root`, which for wide data is as large as X."""
    mean = moments.shift + moments.offset
    scale = _column_norms(moments.root)
    noise = design.eps * np.hypot(scale, math.sqrt(moments.weight) * mean)
    root, varies = np.ascontiguousarray(moments.root), scale > _CONSTANT_ROUNDINGS * noise
    if np.count_nonzero(varies) < len(varies):
        if not math.isfinite(noise.max()):
            label = (*design.schema.columns, design.schema.response or "y")[np.argmin(np.isfinite(noise))]
            raise ValueError(f"The weighted norm of column {label!r} overflows. Rescale it or the weights.")
        # A zero column is exact, and must not look noisy just because its constant was large.
        root[:, ~varies], scale[~varies], noise[~varies] = 0.0, 1.0, design.eps[~varies]
    root /= scale
    return Problem(
        schema=design.schema,
        rules=design.rules,
        factor=root,
        mean=mean,
        scale=scale,
        eps=design.eps,
        rounding=noise / scale,
        factor_rounding=_factor_rounding(n_rows, len(scale)),
        n=moments.weight if design.frequencies else n_rows,
        total_weight=moments.weight,
        sum_log_weights=0.0 if design.frequencies else sum_log_weights,
        intercept=design.intercept,
        ridge=design.ridge,
        sigma2=design.sigma2,
        dropped_rows=design.dropped_rows,
    )


def _factor_rounding(n_rows: int, width: int) -> float:
    """Equal values, as in dummies, round alike, so the error of a sum grows with the rows of a chunk.

    On sorted dummies of up to 6 million rows and 1,500 levels it was at most a quarter of this.
    """
    return max(LEAST_FACTOR_ROUNDING, EPS * (6.0 * math.sqrt(min(n_rows, _CHUNK_CELLS)) + width))


def _column_norms(root: Floats) -> Floats:
    """Where a square might overflow or vanish, the columns are scaled by powers of two, which is exact."""
    norms = np.sqrt(np.einsum("ij,ij->j", root, root))
    if norms[norms.argmin()] > 1e-100 and norms[norms.argmax()] < 1e100:
        return norms
    _, exponent = np.frexp(np.abs(root).max(axis=0))
    scaled = np.ldexp(root, -exponent)
    return np.ldexp(np.sqrt(np.einsum("ij,ij->j", scaled, scaled)), exponent)
