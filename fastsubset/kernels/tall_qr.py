"""The triangular factor of a tall matrix, by Householder reflections on a block of rows at a time.

With R the factor of the rows so far, that of [R; next block] is the factor of them all, since both have the
same cross products. Unlike LAPACK's, its rounding does not change with the number of BLAS threads, and it is
faster on such shapes.
"""

import math
from typing import Any

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.kernels.jit.compile import inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, lane_numbers, load, splat, store, where_less

# A block is stored as panels of columns, two of which fit in the first-level cache.
_ROWS, _PANEL = 96, 2 * LANES


def tall_triangle(rows: Floats) -> Floats:
    """The R of a QR decomposition of `rows`."""
    triangle = _factor(rows)
    pivots = triangle.diagonal().tolist()
    if min(pivots) > 1e-100 and sum(pivots) < 1e100:
        return triangle
    sizes = np.abs(triangle).max(axis=0)
    if not rows[:, ~((sizes > 1e-100) & (sizes < 1e100))].any():
        return triangle
    # Squares may have overflowed or vanished. Scaling by powers of two is exact.
    _, exponent = np.frexp(np.abs(rows).max(axis=0))
    return np.ldexp(_factor(np.ldexp(rows, -exponent)), exponent)


def _factor(rows: Floats) -> Floats:
    # The first panel meets the fewest reflections, so it takes the padding.
    first = -rows.shape[1] % _PANEL
    span = first + rows.shape[1]
    triangle, *scratch = aligned_zeros((span, span), (span // _PANEL * _ROWS, _PANEL), (2, span), (_PANEL,))
    _absorb(np.ascontiguousarray(rows.T), triangle, tuple(scratch))
    return triangle[first:, first:]


@kernel
def _absorb(columns: Floats, triangle: Floats, scratch: tuple[Floats, ...]) -> None:
    """Reflect each block of rows into `triangle`, keeping the cross products of the two together.

    Reflection j is I + scale u u', where u is `head` in row j of the triangle and column j in the block.
    That column is left in place, for the later panels.
    """
    width, n_rows = columns.shape
    source, upper, block, reflectors, dots = raw((columns, triangle, scratch[0], scratch[1], scratch[2]))
    first = len(triangle) - width
    for top in range(0, n_rows, _ROWS):
        height = min(_ROWS, n_rows - top)
        for j in range(first, first + width):
            for row in range(_ROWS):
                entry = source[j - first, top + row] if row < height else 0.0
                block[j // _PANEL * _ROWS + row, j % _PANEL] = entry
        for start in range(0, len(triangle), _PANEL):
            low = high = splat(0.0)
            for j in range(first, start + _PANEL):
                low, high = _sweep(block, start // _PANEL * _ROWS, max(j - 1, 0), low, high, j)
                if j >= start:
                    store(dots, 0, low)
                    store(dots, LANES, high)
                    upper[j, j], reflectors[0, j], reflectors[1, j] = _reflector(upper[j, j], dots[j - start])
                low = _reflect_row(upper, j, start, low, reflectors[0, j], reflectors[1, j])
                high = _reflect_row(upper, j, start + LANES, high, reflectors[0, j], reflectors[1, j])


@inlined
def _reflector(diagonal: float, squares: float) -> tuple[float, float, float]:
    """The new diagonal entry, `head` and `scale`.

    The diagonal keeps its sign (Golub and Van Loan, algorithm 5.1.1), so a block changes the triangle
    little and adds little rounding.
    """
    if squares < max(1e-40 * diagonal * diagonal, 1e-280):
        return diagonal, 0.0, 0.0
    grown = math.sqrt(diagonal * diagonal + squares)
    head = -squares / (diagonal + grown)
    return grown, head, 1.0 / (grown * head)


@inlined
def _reflect_row(triangle: Floats, j: int, start: int, dots: Any, head: float, scale: float) -> Any:
    """Update a vector of row j, right of the diagonal. Returns the multiples of column j that the block gains."""
    entries = load(triangle, (j, start))
    multiples = where_less(
        splat(float(j - start)), lane_numbers(), (entries * head + dots) * scale, splat(0.0)
    )
    store(triangle, (j, start), entries + multiples * head)
    return multiples


@inlined
def _sweep(block: Floats, panel: int, previous: int, low: Any, high: Any, following: int) -> tuple[Any, Any]:
    """In one pass, add multiples of column `previous` to a panel and take its products with `following`.

    `panel` is the row of `block` at which it starts.
    """
    even_low = even_high = odd_low = odd_high = splat(0.0)
    for row in range(0, _ROWS, 2):
        a, b = _sweep_row(block, panel, row, previous, low, high, following)
        c, d = _sweep_row(block, panel, row + 1, previous, low, high, following)
        even_low, even_high, odd_low, odd_high = even_low + a, even_high + b, odd_low + c, odd_high + d
    return even_low + odd_low, even_high + odd_high


@inlined
def _sweep_row(
    block: Floats, panel: int, row: int, previous: int, low: Any, high: Any, following: int
) -> tuple[Any, Any]:
    entry = block[previous // _PANEL * _ROWS + row, previous % _PANEL]
    low, high = load(block, (panel + row, 0)) + low * entry, load(block, (panel + row, LANES)) + high * entry
    store(block, (panel + row, 0), low)
    store(block, (panel + row, LANES), high)
    entry = block[following // _PANEL * _ROWS + row, following % _PANEL]
    return low * entry, high * entry
