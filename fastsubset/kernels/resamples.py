"""Many bootstrap resamples in one call: each is factored, searched by branch and bound, and its winner fitted.

A row that is drawn c times counts as one row of c times the weight. The columns keep the search order of the whole
data. A resample whose rank is in any doubt, whose fit is nearly exact, or whose search is long is left undone, for the
search that handles those cases.
"""

import math
from typing import NamedTuple

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.branch_bound.node import BranchWorkspace
from fastsubset.kernels.branch_bound.search import prune_tasks
from fastsubset.kernels.incumbents import MEMBERS, SIZE, SPARE, VACANT, Incumbents
from fastsubset.kernels.jit.compile import helper, inlined, kernel
from fastsubset.kernels.jit.raw_array import raw
from fastsubset.kernels.jit.simd import LANES, load, store
from fastsubset.kernels.qr import QRWorkspace, Space, eliminate, gather, reflect, sum_squares
from fastsubset.kernels.subsets import COUNT, IN, OPEN, OUT, SPENT, Tasks, push

LEAST_TOLERANCE = 1e-6
"""Columns that pass for independent at this tolerance have a factor whose inverse is smaller than its reciprocal."""
SPARE_ROWS = 4
"""With this many more rows than [X, y] has columns, every criterion is defined at every size."""
_TOLERANCE_MARGIN = 100.0
# A column that keeps less of its norm than this, but some, may be constant in the resample but for rounding.
_LEAST_NORM = 1e-3
_LEAST_RSS = 1e-8
# Each of many dependent columns is left with the rounding of the one before, which would underflow.
_NEGLIGIBLE_SQUARE = 1e-200


class Rows(NamedTuple):
    """The data, which all threads share."""

    values: Floats
    """[1, X, y] in search order, padded; with 0 for the 1 if there is no intercept.

    Powers of two scale the other columns to a centred norm of about 1.
    """
    weights: Floats
    tolerance: Floats
    """`Space.tolerance`, in the units of `values`."""
    root: Bytes
    rank: int
    """That of X."""


class Resample(NamedTuple):
    """One thread's arrays for the resample in hand."""

    work: Floats
    """The triangle of the rows so far, and below it a block of the next ones."""
    reflector: Floats
    origin: Floats
    """With an intercept, the heaviest row. Measured from there, a constant column is exactly zero."""
    norm: Floats


@helper
def _triangulate(rows: Rows, counts: Ints, resample: Resample) -> int:
    """Leave the factor of the weighted rows at the top of `work`, and return the number of distinct rows.

    Its first row is that of the intercept, so the rest is the factor of the centred [X, y].
    """
    work, y, intercept = resample.work, len(rows.root) + 1, rows.values[0, 0]
    heaviest = distinct = 0
    for row in range(len(counts)):
        distinct += counts[row] > 0
        if counts[row] * rows.weights[row] > counts[heaviest] * rows.weights[heaviest]:
            heaviest = row
    for column in range(1, y + 1):
        resample.origin[column], work[0, column] = intercept * rows.values[heaviest, column], 0.0
    work[0, 0], height = 1.0 - intercept, 1
    for row in range(len(counts)):
        root = math.sqrt(counts[row] * rows.weights[row])
        for start in range(0, y + 1, LANES):
            store(
                work, (height, start), (load(rows.values, (row, start)) - load(resample.origin, start)) * root
            )
        height += counts[row] > 0
        if height == len(work) or row == len(counts) - 1:
            for column in range(y + 1):
                square = sum_squares(work, column, height, column)
                if square > _NEGLIGIBLE_SQUARE:
                    reflect(work, resample.reflector, column, height, column, y, square)
            height = y + 1
    return distinct


@inlined
def _mean(resample: Resample, column: int) -> float:
    return resample.origin[column + 1] + resample.work[0, column + 1] / resample.work[0, 0]


@helper
def _rank(rows: Rows, resample: Resample, space: Space, qr: QRWorkspace) -> int:
    """Make `space` that of the resample. Returns its rank, or -1 if that is in doubt or y is nearly fitted.

    The rank is clear if a generous tolerance finds no more dependent columns than the noise of the factor does.
    """
    y = len(rows.root)
    for column in range(y + 1):
        norm = math.sqrt(sum_squares(resample.work, 1, column + 2, column + 1))
        if 0.0 < norm < _LEAST_NORM:
            return -1
        resample.norm[column] = norm if norm > 0.0 else 1.0
        for row in range(column + 1):
            space.factor[row, column] = resample.work[row + 1, column + 1] / resample.norm[column]
    for row in range(y + 1):
        space.tail[row] = math.sqrt(sum_squares(space.factor, row, y + 1, y))
    for column in range(y):
        space.tolerance[column] = max(rows.tolerance[column] / resample.norm[column], space.noise)
    rank = -1
    for generous in range(1, -1, -1):
        _, count, height = gather(space, qr, rows.root, True)
        for index in range(count):
            widened = max(_TOLERANCE_MARGIN * qr.tolerance[index], LEAST_TOLERANCE)
            qr.tolerance[index] = widened if generous else space.noise
        found = eliminate(qr, 0, 0, count, count, height, True)
        if sum_squares(qr.work, found, height, count) <= _LEAST_RSS or not (generous or found == rank):
            return -1
        rank = found
        if rank == count:
            break
    return rank


@helper
def _restart(root: Bytes, by_size: Floats, incumbents: Incumbents, tasks: Tasks) -> None:
    """Forget the one model kept, and stack the root."""
    for size in range(len(tasks.bound)):
        tasks.bound[size] = 0.0
        for row in range(len(incumbents.by_size)):
            incumbents.by_size[row, size] = by_size[row * len(tasks.bound) + size]
    for slot in range(2):
        incumbents.scores[slot, 0], incumbents.buckets[slot] = VACANT, -1
    incumbents.heap[0], incumbents.control[SPARE] = 0, 1
    for column in range(len(root)):
        tasks.state[column] = root[column]
    tasks.counters[COUNT] = tasks.counters[SPENT] = 0
    push(tasks, len(root), 0, len(tasks.bound), 0.0)


@helper
def _fit_winner(
    space: Space, incumbents: Incumbents, qr: QRWorkspace, resample: Resample, state: Bytes, coef: Floats
) -> None:
    """Write the model kept into `state`, and its coefficients and last its intercept into the zeros of `coef`."""
    slot, y = incumbents.heap[0], len(state)
    for column in range(y):
        state[column] = OUT
    for member in range(MEMBERS, MEMBERS + incumbents.slots[slot, SIZE]):
        state[space.rules.column_at[incumbents.slots[slot, member]]] = IN
    size, _, height = gather(space, qr, state, False)
    eliminate(qr, 0, 0, size, size, height, True)
    coef[y] = _mean(resample, y)
    for index in range(size):
        column = qr.columns[index]
        for row in range(index, size):
            coef[column] += qr.inverse[row, index] * qr.work[row, size]
        coef[column] *= resample.norm[y] / resample.norm[column]
        coef[y] -= coef[column] * _mean(resample, column)


@kernel
def search_resamples(
    rows: Rows,
    draws: tuple[Ints, Floats],
    spaces: tuple[Space, Space],
    scratch: tuple[Resample, Tasks, QRWorkspace, BranchWorkspace, Incumbents],
    budget: int,
    states: Bytes,
    coef: Floats,
) -> None:
    """For each resample, fill its row of `states` and `coef`. A state that is left OPEN was not done.

    `draws` has for each the count of every row, and the flattened `by_size` of its empty `Incumbents`. The `spaces`
    share their factor. The first knows the dependencies of the whole data, and the second allows for any.
    """
    resample, tasks, qr, _, incumbents = raw(scratch)
    data, counts, by_size, space, chosen, fitted = raw((rows, draws[0], draws[1], spaces[0], states, coef))
    for at in range(len(counts)):
        chosen[at, 0] = OPEN
        distinct = _triangulate(data, counts[at], resample)
        rank = _rank(data, resample, space, qr) if distinct > len(data.root) + SPARE_ROWS else -1
        if rank < 0:
            continue
        _restart(data.root, by_size[at], incumbents, tasks)
        searched = spaces[0] if rank == data.rank else spaces[1]
        prune_tasks(searched, scratch[1], scratch[2], scratch[3], scratch[4], 0.0, budget)
        if tasks.counters[COUNT] == 0 and incumbents.scores[incumbents.heap[0], 0] < VACANT:
            _fit_winner(space, incumbents, qr, resample, chosen[at], fitted[at])
