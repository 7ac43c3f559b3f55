"""One model that columns enter and leave, each by a rank-one reflection.

`work` is Q'[X, y] for an orthogonal Q whose first `size` columns span the model. Its rows from `size` on hold
the residuals of the other columns and of y, which give the gain from adding each. `inverse` is the inverse
transpose of the model's square block of `work`. Its Gram matrix is V = (X'X)^-1, and its crosses with Q'y are
the coefficients b, which give the cost b[j]^2 / V[j, j] of dropping each. These are the two views of
`branch_bound/node.py` in square-root form: no refit catches a wrong turn in a path, so it must not square the
condition. Miller, Subset Selection in Regression, describes stepwise selection by orthogonal updates.

A ridge penalty is a row for each column, zero elsewhere. A column gets its row only as it enters, so p columns need no
p x p matrix.

Column 0 of both matrices is scratch for the pivot, so column j of X is `work[:, j + 1]`.
"""

import math
from typing import NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.incumbents import tie_window
from fastsubset.kernels.jit.compile import inlined, kernel
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, load, padded, splat, store
from fastsubset.kernels.qr import is_dependent, reflect, squares_and_crosses, sum_squares

# The rounding errors of a column of `inverse` stay as large as it ever was.
_SHRINKAGE = 64.0
# What a member may keep in the row that leaves, where it should have nothing.
_DRIFT = 2.0**-47
# Below this share of the RSS, a difference has lost digits that ties depend on.
_CANCELLATION = 0.1

_tie_window = inlined(tie_window)


class Tableau(NamedTuple):
    work: Floats
    inverse: Floats
    """Column s + 1 belongs to `members[s]`."""
    members: Ints
    peak: Floats
    """The largest V[j, j] that each member has had."""
    tolerance: Floats
    """As in `Space`, for each column of X."""
    scratch: Floats
    penalty: float
    """With one, no column may leave, and `work` ends in a row for each member."""


def new_tableau(n_rows: int, tolerance: Floats, largest: int, penalty: float) -> Tableau:
    """The arrays for models of up to `largest` columns. The caller fills `work`."""
    width, n_rows = padded(len(tolerance) + 2), n_rows + largest * (penalty > 0)
    shapes = (n_rows, width), (largest + 1, padded(largest + 3)), (largest + 1,), (2, max(width, n_rows))
    work, inverse, peak, scratch = aligned_zeros(*shapes)
    return Tableau(work, inverse, np.zeros(largest + 1, np.int64), peak, tolerance, scratch, penalty)


@kernel
def enter(tableau: Tableau, size: int, column: int) -> bool:
    """Add `column` to the first `size` members, unless they would be dependent."""
    work, inverse, members, peak, tolerance, scratch, penalty = tableau
    height, y_at = len(work), len(tolerance) + 1
    if penalty > 0.0:
        work[height - len(members) + 1 + size, column + 1] = math.sqrt(penalty)
    # In a triangular factor, a forced column ends at its pivot.
    while height > size and work[height - 1, column + 1] == 0.0:
        height -= 1
    square = sum_squares(work, size, height, column + 1)
    if square == 0.0:
        return False
    reciprocal = 1.0 / math.sqrt(square)
    for row in range(size):
        inverse[row, size + 1] = 0.0
    for start in range(0, size + 2, LANES):
        total = splat(0.0)
        for row in range(size):
            total -= load(inverse, (row, start)) * work[row, column + 1]
        store(inverse, (size, start), total * reciprocal)
    inverse[size, size + 1], members[size] = reciprocal, column

    squares_and_crosses(inverse, 0, size + 1, 1, size + 2, scratch[0], scratch[1])
    risk = moved = 0.0
    for slot in range(size + 1):
        last = inverse[size, slot + 1] ** 2
        risk += tolerance[members[slot]] ** 2 * (scratch[0, slot] - last)
        moved += tolerance[members[slot]] ** 2 * last * square
    if is_dependent(risk, moved, square):
        return False
    for slot in range(size + 1):
        peak[slot] = max(scratch[0, slot], peak[slot] if slot < size else 0.0)

    for row in range(size, height):
        work[row, 0] = work[row, column + 1]
    reflect(work, scratch[0], size, height, 0, y_at, square)
    for row in range(size, height):
        work[row, column + 1] = work[row, 0]
    for slot in range(size + 2):
        inverse[size, slot] *= math.copysign(1.0, work[size, 0])
    return True


@kernel
def leave(tableau: Tableau, size: int, column: int) -> bool:
    """Remove `column` from the `size` members. Returns False if that cost digits, so that a rebuild is due.

    Its column of `inverse` is orthogonal to all other members: that direction becomes the row that leaves.
    """
    work, inverse, members, peak, tolerance, scratch, _ = tableau
    y_at, last, gone = len(tolerance) + 1, size - 1, 0
    while members[gone] != column:
        gone += 1
    for row in range(size):
        work[row, 0] = inverse[row, 0] = inverse[row, gone + 1]
        inverse[row, gone + 1] = inverse[row, size]
    members[gone], peak[gone] = members[last], peak[last]
    square = sum_squares(inverse, 0, size, 0)
    reflect(work, scratch[0], 0, size, 0, y_at, square)
    reflect(inverse, scratch[0], 0, size, 0, last, square)
    for index in range(y_at + 1):
        work[0, index], work[last, index] = work[last, index], work[0, index]
    for index in range(size):
        inverse[0, index] = inverse[last, index]

    squares_and_crosses(inverse, 0, last, 1, size, scratch[0], scratch[1])
    sound = True
    for slot in range(last):
        sound &= abs(work[last, members[slot] + 1]) <= _DRIFT
        sound &= peak[slot] <= _SHRINKAGE * scratch[0, slot]
        work[last, members[slot] + 1] = 0.0
    return sound


@kernel
def score_moves(tableau: Tableau, size: int, adding: bool, dropping: bool, after: Floats) -> None:
    """The RSS `after` each column enters, or leaves if it is a member. It is infinite for one in the span."""
    work, inverse, members, _, tolerance, scratch, penalty = tableau
    height, y_at = len(work), len(tolerance) + 1
    squares, crosses = scratch[0], scratch[1]
    rss = sum_squares(work, size, height, y_at)
    if adding:
        squares_and_crosses(work, size, height, 1, y_at, squares, crosses)
        for column in range(y_at - 1):
            squares[column] += penalty
            slope = crosses[column] / squares[column]
            left = rss - slope * crosses[column]
            if squares[column] <= tolerance[column] ** 2:
                left = np.inf
            elif left < _CANCELLATION * rss:
                left = penalty * slope**2
                for row in range(size, height):
                    left += (work[row, y_at] - slope * work[row, column + 1]) ** 2
            after[column] = left
    if dropping:
        for row in range(size):
            inverse[row, size + 1] = work[row, y_at]
        squares_and_crosses(inverse, 0, size, 1, size + 1, squares, crosses)
        for slot in range(size):
            after[members[slot]] = rss + crosses[slot] ** 2 / squares[slot]


@kernel
def score_groups(
    tableau: Tableau, size: int, groups: Ints, adding: bool, block: Floats, reflector: Floats, out: Floats
) -> None:
    """Each row of `out` gets the RSS after that group of columns enters or leaves, and then their pivots.

    A column that is plainly aliased is passed over, and its pivot is 0. `block` and `reflector` are scratch, with a
    row for each row of `work` and each column of a group.
    """
    work, inverse, members, tolerance = tableau.work, tableau.inverse, tableau.members, tableau.tolerance
    y_at, width, penalty = len(tolerance) + 1, groups.shape[1], tableau.penalty
    source, first, n_rows = (work, size, len(work) - size) if adding else (inverse, 0, size)
    height, rss = n_rows + width * (penalty > 0.0), sum_squares(work, size, len(work), y_at)
    for at in range(len(groups)):
        for index in range(width + 1):
            matrix, column = (source, groups[at, index] + 1) if index < width else (work, y_at)
            if index < width and not adding:
                column = 1
                while members[column - 1] != groups[at, index]:
                    column += 1
            for row in range(n_rows):
                block[row, index] = matrix[first + row, column]
            for row in range(n_rows, height):
                block[row, index] = math.sqrt(penalty) * (row - n_rows == index)
        top = 0
        for index in range(width):
            square, out[at, index + 1] = sum_squares(block, top, height, index), 0.0
            if square > (adding * tolerance[groups[at, index]]) ** 2:
                reflect(block, reflector, top, height, index, width, square)
                out[at, index + 1], top = math.sqrt(square), top + 1
        out[at, 0] = (
            sum_squares(block, top, height, width) if adding else rss + sum_squares(block, 0, top, width)
        )


@kernel
def take_clear_moves(
    tableau: Tableau,
    size: int,
    target: int,
    movable: Bytes,
    rounding: tuple[float, float, float],
    log: Floats,
) -> tuple[int, bool]:
    """Go towards `target` columns, moving `movable` ones, for as long as one move is clearly the best.

    Ties, exact fits and dependent columns are left to the caller. `rounding` holds the relative and absolute
    tie and the RSS of an exact fit. Rows 0 and 1 of `log` get each move's column and RSS; row 2 is scratch.
    Returns the number of moves, and False if a rebuild is due.
    """
    work, after, adding = tableau.work, log[2], target > size
    count, sound = 0, True
    while size != target and sound:
        score_moves(tableau, size, adding, not adding, after)
        chosen, best, second = 0, np.inf, np.inf
        for column in range(len(movable)):
            if movable[column] and after[column] < second:
                second = max(best, after[column])
                if after[column] < best:
                    chosen, best = column, after[column]
        if not rounding[2] < best < second - 2.0 * _tie_window(best, rounding[0], rounding[1]):
            break
        if not adding:
            sound = leave(tableau, size, chosen)
        elif not enter(tableau, size, chosen):
            break
        size += 1 if adding else -1
        movable[chosen] = 0
        log[0, count], log[1, count] = chosen, sum_squares(work, size, len(work), len(movable) + 1)
        count += 1
    return count, sound
