"""Fits by Householder reflections of the triangular factor of [X, y].

Each reflection H = I - 2 v v' / v'v zeroes one column below its pivot. It preserves all cross products, so after k
pivots the rows from k on hold the residuals of every later column, and those of y have the RSS as their squares.

These fits are slow and backward stable (Higham, Accuracy and Stability of Numerical Algorithms, on the QR
factorization). They give every number that is reported, decide which subsets are dependent, and make the Gram
matrices from which the fast kernels start. `y_at` is always the index of the response's column.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.jit.compile import helper, inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, load, padded, splat, store
from fastsubset.kernels.subsets import IN, OPEN, RuleTable

_PANEL, _ROWS_AT_ONCE = 64, 8

EPS = 2.0**-52
NO_CIRCUIT, SEVERAL = -1, -2

# A column is part of a dependency if its coefficient is over 4 times, 16 in squares, what the tolerances could blur.
_CIRCUIT_SHARE = 16.0
# Large coefficients can make a real residual look dependent. One above this many times the noise is kept as real.
_NOISE_CEILING = 100.0


class Space(NamedTuple):
    """A least-squares problem as kernels see it. After the forced columns, the order is that of forward selection."""

    rules: RuleTable
    factor: Floats
    """The upper triangular factor of [X, y], with columns of unit norm."""
    tail: Floats
    """tail[r]: the norm of y from row r of the factor down."""
    tolerance: Floats
    """How far each column may be moved to make a subset singular, for it to count as dependent."""
    alias_order: Ints
    """The columns that are part of some dependency, in the order in which a model tests them for aliasing."""
    loose: Ints
    """Those whose dependency is only approximate, if any such is flexible. A span then depends on what is aliased."""
    aliasing: bool
    """Whether any is flexible. If not, a dependent subset is simply redundant."""
    noise: float
    """A column that others reproduce this closely adds nothing to them. 0 if any dependency is only approximate."""
    independent: bool
    """No subset is dependent, so none needs testing."""
    zero: float
    """An RSS up to this is an exact fit."""
    saturating: int
    """This many independent columns fit any response exactly."""
    band: int = 1
    """Column j is zero from row j + band down. If that is not 1, the factor is unordered and serves only for fits."""


class QRWorkspace(NamedTuple):
    """One thread's arrays for factoring a subset."""

    work: Floats
    """The chosen columns of the factor, then y."""
    inverse: Floats
    """Row r is column r of the inverse of the triangle so far, which makes its Gram matrix (X'X)^-1."""
    reflector: Floats
    tolerance: Floats
    entangled: Floats
    """For each column, its largest coefficient in a dependency met so far."""
    circuit: Ints
    """For each column, the dependent one that it helps to reproduce or is; else NO_CIRCUIT or SEVERAL."""
    columns: Ints
    """Which column of the space each column of `work` is."""
    states: Bytes
    trail: Ints
    """Scratch, for trying out decisions."""
    stop: Ints
    """Set by another thread to cut short the building of a large root, which is then worthless."""
    band: int = 1


class Trailing(NamedTuple):
    """What is left of `QRWorkspace.work` once the included columns are eliminated: rows top:height.

    The open columns are first:y_at. The included ones are dependent if their rank, `top`, is less than `first`.
    """

    top: int
    first: int
    y_at: int
    height: int


def new_qr_workspace(n_rows: int, n_columns: int, stop: Ints | None = None, band: int = 1) -> QRWorkspace:
    width = padded(n_columns + 1)
    shape = (n_rows + 2, width)
    floats = aligned_zeros(shape, shape, shape[:1], (width,), (width,))
    work, inverse, reflector, tolerance, entangled = floats
    circuit, trail = np.empty(n_columns + 1, np.int64), np.empty(n_columns + 1, np.int64)
    columns, states = np.arange(n_columns + 1), np.empty((3, n_columns), np.uint8)
    stop = np.zeros(1, np.int64) if stop is None else stop
    return QRWorkspace(
        work, inverse, reflector, tolerance, entangled, circuit, columns, states, trail, stop, band
    )


def qr_workspace_for(space: Space, stop: Ints | None = None) -> QRWorkspace:
    return new_qr_workspace(len(space.factor), len(space.tolerance), stop, space.band)


@helper
def gather(space: Space, qr: QRWorkspace, state: Bytes, with_open: bool) -> tuple[int, int, int]:
    """Lay out the included columns, the open ones if asked, and y.

    Returns the number included, the number laid out without y, and the rows in use.
    """
    size = count = 0
    for wanted in range(IN, OPEN + with_open):
        size = count if wanted == OPEN else size
        for column in range(len(state)):
            if state[column] == wanted:
                qr.columns[count] = column
                count += 1
    return size if with_open else count, count, load_columns(space, qr, count)


@helper
def load_columns(space: Space, qr: QRWorkspace, count: int) -> int:
    """Lay out the first `count` of `qr.columns`, and y. Returns the rows in use."""
    last = 0
    for index in range(count):
        qr.tolerance[index] = space.tolerance[qr.columns[index]]
        last = max(last, qr.columns[index])
    height = min(last + space.band, len(space.factor))
    for row in range(height + 1):
        store(qr.work, (row, count), 0.0)
        if row < height:
            for index in range(count):
                qr.work[row, index] = space.factor[row, qr.columns[index]]
            qr.work[row, count] = space.factor[row, len(space.rules.position)]
        else:  # the rows below hold only y, so one row stands for them all
            for index in range(0, count, LANES):
                store(qr.work, (row, index), 0.0)
            qr.work[row, count] = space.tail[row]
    return height + 1


@inlined
def sum_squares(matrix: Floats, top: int, bottom: int, column: int) -> float:
    total = 0.0
    for row in range(top, bottom):
        total += matrix[row, column] * matrix[row, column]
    return total


@helper
def reflect(
    work: Floats, reflector: Floats, top: int, bottom: int, column: int, y_at: int, square: float
) -> None:
    """Turn rows top:bottom of `column`, whose sum of squares is `square`, into one entry. Later columns follow."""
    if bottom - top < 2 or square == 0.0:
        return
    diagonal = -math.copysign(math.sqrt(square), work[top, column])
    for row in range(top, bottom):
        reflector[row] = work[row, column]
    reflector[top] -= diagonal
    scale = 1.0 / (diagonal * reflector[top])
    for start in range(column & -LANES, y_at + 1, LANES):
        product = splat(0.0)
        for row in range(top, bottom):
            product += load(work, (row, start)) * reflector[row]
        product *= scale
        for row in range(top, bottom):
            store(work, (row, start), load(work, (row, start)) + product * reflector[row])
    for row in range(top, bottom):
        work[row, column] = diagonal if row == top else 0.0


@helper
def sensitivity(qr: QRWorkspace, top: int, row: int, column: int, y_at: int) -> float:
    """How far moving the columns by their tolerances can move the residual of `column`, squared.

    The residual is that on the pivots in rows top:row. Its coefficients are left in `inverse[row]`.
    """
    for start in range(0, y_at + 1, LANES):
        store(qr.inverse, (row, start), 0.0)
    # A few rows at a time, so that a large inverse is read in the order in which it is stored.
    for first in range(top, row, _ROWS_AT_ONCE):
        last = min(first + _ROWS_AT_ONCE, row)
        for start in range(0, last + column - row, LANES):
            total = load(qr.inverse, (row, start))
            for above in range(first, last):
                total -= load(qr.inverse, (above, start)) * qr.work[above, column]
            store(qr.inverse, (row, start), total)
    qr.inverse[row, column] = 1.0
    moved = 0.0
    for index in range(column + 1):
        moved += (qr.tolerance[index] * qr.inverse[row, index]) ** 2
    return moved


@inlined
def is_dependent(risk: float, moved: float, square: float) -> bool:
    """The one test for dependence: whether the Frobenius norm of diag(tolerance) R^-1 reaches 1.

    Then moving each column by about its tolerance makes them singular. The test does not depend on their order,
    and holds for all their supersets. `risk` is the squared norm without the last column, whose residual has the
    sum of squares `square` and the `sensitivity` `moved`.
    """
    return moved >= (1.0 - risk) * square


@inlined
def eliminate(qr: QRWorkspace, top: int, first: int, end: int, y_at: int, height: int, invert: bool) -> int:
    """Triangularise columns first:end from row `top` on, and return the row after the last pivot.

    With `invert`, the inverse is built too and dependent columns are passed over.
    """
    return _eliminate(qr, top, first, end, y_at, height, invert, math.inf)


@helper
def _eliminate(
    qr: QRWorkspace, top: int, first: int, end: int, y_at: int, height: int, invert: bool, ceiling: float
) -> int:
    """`eliminate`, passing over no column whose squared residual is above `ceiling`."""
    row, bottom, risk = top, 0, 0.0
    for column in range(end):
        bottom = max(bottom, min(qr.columns[column] + qr.band, height - 1))
        qr.entangled[column], qr.circuit[column] = 0.0, NO_CIRCUIT
        if column < first or qr.stop[0]:
            continue
        square = sum_squares(qr.work, row, bottom, column)
        if invert:
            moved = sensitivity(qr, top, row, column, y_at)
            if is_dependent(risk, moved, square) and square <= ceiling:
                for index in range(column + 1):
                    coefficient = abs(qr.inverse[row, index])
                    qr.entangled[index] = max(qr.entangled[index], coefficient)
                    if index == column or coefficient**2 > _CIRCUIT_SHARE * moved:
                        qr.circuit[index] = column if qr.circuit[index] == NO_CIRCUIT else SEVERAL
                continue
            risk += moved / square
        reflect(qr.work, qr.reflector, row, bottom, column, y_at, square)
        if invert:
            reciprocal = 1.0 / qr.work[row, column]
            for start in range(0, column + 1, LANES):
                store(qr.inverse, (row, start), load(qr.inverse, (row, start)) * reciprocal)
        row += 1
    return row


@inlined
def eliminate_included(
    space: Space, qr: QRWorkspace, state: Bytes, with_open: bool, invert: bool
) -> Trailing:
    """Lay out the columns as `gather` does, and eliminate the included ones. `invert` asks for their inverse."""
    first, y_at, height = gather(space, qr, state, with_open)
    for index in range(first if invert and space.independent else 0):
        qr.tolerance[index] = 0.0  # nothing is to be passed over
    top = eliminate(qr, 0, 0, first, y_at, height, invert or not space.independent)
    return Trailing(top, first, y_at, height)


@inlined
def invert_open(space: Space, qr: QRWorkspace, rest: Trailing) -> int:
    """Factor the open columns, and return the row after them.

    Rows `top` on of `inverse` then have the Gram matrix [[V, b], [b', .]], where V is the inverse of the open
    columns' Schur complement and b holds their coefficients in the largest model.

    That model must fit as well as any of its subsets. So only a column that is exactly dependent is passed over:
    a subset could make use of what is left of one that is nearly so.
    """
    top, first, y_at, height = rest
    for column in range(first, y_at):
        qr.tolerance[column] = space.noise
    end = _eliminate(qr, top, first, y_at, y_at, height, True, (_NOISE_CEILING * space.noise) ** 2)
    for row in range(top, end):
        qr.inverse[row, y_at] = qr.work[row, y_at]
    return end


@helper
def squares_and_crosses(
    matrix: Floats, top: int, bottom: int, first: int, y_at: int, squares: Floats, crosses: Floats
) -> None:
    """The diagonal and the y row of the Gram matrix of `matrix[top:bottom, first:]`."""
    for start in range(0, y_at - first, LANES):
        square, cross = splat(0.0), splat(0.0)
        for row in range(top, bottom):
            entries = load(matrix, (row, first + start))
            square += entries * entries
            cross += entries * matrix[row, y_at]
        store(squares, start, square)
        store(crosses, start, cross)


@helper
def gram(matrix: Floats, top: int, bottom: int, first: int, count: int, out: Floats, stop: Ints) -> None:
    """The Gram matrix of `matrix[top:bottom, first : first + count]`, by panels that stay in cache."""
    for panel in range(0, count, _PANEL):
        end = min(panel + _PANEL, count)
        for i in range(0, 0 if stop[0] else end, 4):
            for start in range(max(panel, i & -LANES), end, LANES):
                a = b = c = d = splat(0.0)
                for row in range(top, bottom):
                    entries = load(matrix, (row, first + start))
                    a += entries * matrix[row, first + i]
                    b += entries * matrix[row, first + i + 1]
                    c += entries * matrix[row, first + i + 2]
                    d += entries * matrix[row, first + i + 3]
                store(out, (i, start), a)
                store(out, (i + 1, start), b)
                store(out, (i + 2, start), c)
                store(out, (i + 3, start), d)
        for i in range(0 if stop[0] else end):
            for j in range(max(panel, (i & -LANES) + LANES), end):
                out[j, i] = out[i, j]


@inlined
def gram_rounding(steps: int, rows: int) -> float:
    """The share of the diagonal that outweighs all rounding in a Gram matrix and `steps` Cholesky steps on it.

    The computed result is exact for G + E with |E[i, j]| <= (rows + steps + 2) u sqrt(G[i, i] G[j, j]),
    the usual backward errors of inner products and of Cholesky (Higham). On steps + 1 columns,
    E therefore lies between -+ this share of diag(G) in the semidefinite order.
    """
    return (steps + 1) * (rows + steps + 4) * 2.0**-53


# A column whose residual is this much smaller, squared, than another's waits, so dependent ones come last.
_PIVOT_SHARE = 1e-8


@kernel
def order_columns(
    qr: QRWorkspace, order: Ints, scores: Floats, factor: Floats, forced: int, first: int, end: int
) -> int:
    """Take steps first:end of forward selection on `work`, moving each column chosen to the front.

    The first `forced` columns are taken as they stand. The last step leaves a triangle, which is copied to
    `factor`; then the rank is returned, with `inverse` as `eliminate` leaves it. Until then -1 is returned.
    """
    qr, order, scores, factor = raw((qr, order, scores, factor))
    work, y_at, height = qr.work, len(order), len(factor)
    squares, crosses = scores[0], scores[1]
    for step in range(first, end):
        chosen = step
        if forced <= step < y_at:
            squares_and_crosses(work, step, height, step, y_at, squares, crosses)
            widest, best = 0.0, -1.0
            for index in range(y_at - step):
                widest = max(widest, squares[index])
            for index in range(y_at - step):
                if squares[index] > _PIVOT_SHARE * widest and crosses[index] ** 2 > best * squares[index]:
                    chosen, best = step + index, crosses[index] ** 2 / squares[index]
            for row in range(height):
                work[row, step], work[row, chosen] = work[row, chosen], work[row, step]
            order[step], order[chosen] = order[chosen], order[step]
            qr.tolerance[step], qr.tolerance[chosen] = qr.tolerance[chosen], qr.tolerance[step]
        reflect(work, qr.reflector, step, height, step, y_at, sum_squares(work, step, height, step))
    if end < min(height, y_at + 1):
        return -1
    for row in range(height):
        for column in range(y_at + 1):
            factor[row, column] = work[row, column]
    return eliminate(qr, 0, 0, min(y_at, 2 * height), y_at, height + 1, True)
