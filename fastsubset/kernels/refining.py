"""Fits whose error does not grow with the condition of their columns.

A QR fit moves each column by a rounding. Where columns are dependent to twelve digits, that moves the RSS in its
third, and a search would have to refit every model that close to the best. So such columns are replaced by their
residuals, which keeps the span if these are summed in twice the precision, and the fit is made again.

Ogita, Rump and Oishi (2005), Accurate sum and dot product, SIAM Journal on Scientific Computing 26, 1955-1988.
"""

import math

from fastsubset.arrays import Bytes
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.qr import (
    EPS,
    QRWorkspace,
    Space,
    Trailing,
    eliminate,
    eliminate_included,
    load_columns,
)

# Fits are refined in a problem whose `refit_error` is above this.
_WORTH_REFINING = 1e-6
# Columns are replaced from the one at which the inverse of their triangle passes this norm.
_LARGEST_INVERSE = 1e3


@inlined
def refined_error(n_open: int, open_inverse: float) -> float:
    """`refit_error` for a refined fit that goes on to open columns, with this norm of their triangle's inverse."""
    return _WORTH_REFINING + 8.0 * EPS * _LARGEST_INVERSE * (1.0 + math.sqrt(n_open) * open_inverse)


@inlined
def _halves(value: float) -> tuple[float, float]:
    scaled = value * (2.0**27 + 1.0)
    high = scaled - (scaled - value)
    return high, value - high


@inlined
def _residual(space: Space, qr: QRWorkspace, row: int, column: int) -> float:
    """One entry of the combination in `qr.inverse[column]`, with the error of each product and sum put back."""
    total = error = 0.0
    for index in range(column + 1):
        a, b = space.factor[row, qr.columns[index]], qr.inverse[column, index]
        (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
        error += a_low * b_low - (product - a_high * b_high - a_low * b_high - a_high * b_low)
        before, total = total, total + product
        added = total - before
        error += (before - (total - added)) + (product - added)
    return total + error


@inlined
def refines(refit_error: float) -> bool:
    return refit_error > _WORTH_REFINING


@helper
def eliminate_refined(space: Space, qr: QRWorkspace, state: Bytes, with_open: bool, refine: bool) -> Trailing:
    """`eliminate_included`. If it is to `refine`, the triangle of the included columns is left in another basis."""
    top, first, y_at, height = eliminate_included(space, qr, state, with_open, refine)
    sound, norm = 0, 0.0
    for column in range(first if refine and top == first else 0):
        for index in range(column + 1):
            norm += qr.inverse[column, index] ** 2
        sound += norm < _LARGEST_INVERSE**2
    if norm >= _LARGEST_INVERSE**2 and not qr.stop[0]:
        load_columns(space, qr, y_at)
        for column in range(sound, first):
            for row in range(height - 1):
                qr.work[row, column] = _residual(space, qr, row, column)
        eliminate(qr, 0, 0, first, y_at, height, False)
        for column in range(sound, first):  # bring the inverse in line with the new reflections
            for index in range(column + 1):
                entry = qr.inverse[column, index]
                for above in range(index, column):
                    entry -= qr.work[above, column] * qr.inverse[above, index]
                qr.inverse[column, index] = entry / qr.work[column, column]
    return Trailing(top, first, y_at, height)
