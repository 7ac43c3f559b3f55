"""A node of the pruned search, its two views of the fit, and how a task's root is built.

Forward: the Schur complement S of the open columns given the included ones, their crosses c with y, and the RSS.
Adding column j gains c[j]^2 / S[j, j].
Backward: the inverse V of S, the coefficients b of the largest model left, and minus its RSS. Dropping column j
costs b[j]^2 / V[j, j].

Including j is the step S -= S[:, j] S[j, :] / S[j, j] on the first view, and dropping it is the same step on the
second: the sweep operator of Goodnight (1979), without its swept rows. A search reads only the diagonal
and the crosses, so the step is left-looking: it forms the one row that it needs from the task's matrix and the
rows before. Nothing is copied or permuted, and backtracking is free.

Invariant: both views give lower bounds on the RSS in spite of rounding, because S starts with its diagonal
deflated, and V with its diagonal inflated, by more than all rounding can amount to (`qr.gram_rounding`).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Floats, Ints
from fastsubset.kernels import prices
from fastsubset.kernels.aliasing import NONE
from fastsubset.kernels.branch_bound.terms import choose_bases
from fastsubset.kernels.incumbents import Incumbents
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.simd import LANES, aligned_zeros, load, padded, splat, store
from fastsubset.kernels.qr import (
    EPS,
    QRWorkspace,
    Space,
    Trailing,
    gram,
    gram_rounding,
    invert_open,
    is_dependent,
    sensitivity,
    squares_and_crosses,
    sum_squares,
)
from fastsubset.kernels.refining import eliminate_refined, refined_error, refines
from fastsubset.kernels.subsets import OUT, Tasks, charge, ends_term, is_required

# A node needs a new root once the deflation is over 1 / 100,000 of its RSS or 1 / 300 of a pivot. Up to there the
# bounds are tight, and every pivot is safely positive.
_RSS_OVER_ROUNDING, _PIVOT_OVER_ROUNDING = 1e5, 300.0
# It needs one too once a residual is within 100 tolerances of zero, since only QR can tell if that is dependent;
# but not before the pivot has fallen to 0.01 of its value at the root, or the new root would be no better.
_SUSPECT_TOLERANCES, _LEAST_FALL = 100.0, 0.01
# A pivot under this is tested whatever its own tolerance, because large coefficients magnify those of the others.
_SUSPECT_PIVOT = 1e-10
# The most that a cost of dropping gives up, relatively, to cover the error of the inverse.
_MOST_COST_MARGIN = 1e-3
# Past this variance inflation factor, rounding leaves no use for the diagonal D of `bounds`.
MAX_INFLATION = 1e9
# From this error in the norm of a residual, too many models come within it of the best.
_HARMFUL_ERROR = 1e-5
# A column is sturdy if the open ones before it leave over this share of its square.
_STURDY = 1e-3
# These only choose a column: the priority lost for each place in the input, the gain credited to a column with
# none, and the squared ratio of tolerance to residual from which a column counts as nearly dependent.
_PRIORITY_STEP, _LEAST_GAIN, _NEARLY_DEPENDENT = 1e-9, 1e-9, 0.01


class SchurView(NamedTuple):
    matrix: Floats
    """S or V at the task's root. The diagonal of S is NaN, so that a step closes its own column."""
    steps: Floats
    """The row of the Cholesky factor that each step made."""
    pivots: Floats
    """The diagonal, after each number of steps."""
    crosses: Floats
    value: Floats


def view_shapes(n_steps: int, n_rows: int, width: int) -> list[tuple[int, ...]]:
    return [(n_rows, width), *[(n_steps + 1, width)] * 3, (n_steps + 1,)]


@helper
def start_view(
    view: SchurView, source: Floats, top: int, bottom: int, y_at: int, scale: float, whole: bool, stop: Ints
) -> None:
    """Start from the Gram matrix of `source[top:bottom, top : y_at + 1]`, with its diagonal times `scale`."""
    squares_and_crosses(source, top, bottom, top, y_at, view.pivots[0], view.crosses[0])
    if whole:
        gram(source, top, bottom, top, y_at - top, view.matrix, stop)
    for column in range(y_at - top):
        view.pivots[0, column] *= scale
        if whole and not stop[0]:  # or an abandoned root would touch every page of the matrix
            view.matrix[column, column] = np.nan


@inlined
def add_four(sums: Any, matrix: Floats, row: Any, start: int, weight: float) -> Any:
    """Add a multiple of a row to four vectors of sums. Rows are long enough for the last to overshoot."""
    return (
        sums[0] + load(matrix, (row, start)) * weight,
        sums[1] + load(matrix, (row, start + LANES)) * weight,
        sums[2] + load(matrix, (row, start + 2 * LANES)) * weight,
        sums[3] + load(matrix, (row, start + 3 * LANES)) * weight,
    )


@inlined
def store_four(matrix: Floats, row: int, start: int, sums: Any) -> None:
    store(matrix, (row, start), sums[0])
    store(matrix, (row, start + LANES), sums[1])
    store(matrix, (row, start + 2 * LANES), sums[2])
    store(matrix, (row, start + 3 * LANES), sums[3])


@inlined
def step(view: SchurView, taken: int, column: int, count: int) -> None:
    """Take step number `taken` + 1, on `column`, over the first `count` columns."""
    steps = view.steps
    scale = 1.0 / math.sqrt(view.pivots[taken, column])
    share = view.crosses[taken, column] * scale
    view.value[taken + 1] = view.value[taken] - share * share
    for start in range(0, count, 4 * LANES):
        sums = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for earlier in range(taken):
            sums = add_four(sums, steps, earlier, start, steps[earlier, column])
        store_four(steps, taken, start, sums)
    for start in range(0, count, LANES):
        row = (load(view.matrix, (column, start)) - load(steps, (taken, start))) * scale
        store(steps, (taken, start), row)
        store(view.pivots, (taken + 1, start), load(view.pivots, (taken, start)) - row * row)
        store(view.crosses, (taken + 1, start), load(view.crosses, (taken, start)) - row * share)


# Rows of `BranchWorkspace.vectors`, which have an entry for each column that is open at the task's root.
PRIORITY = 0  # about 1, a little more for columns earlier in the input; NaN once the column is decided
PRIORITY_AT_ROOT = 1
FLOOR = 2  # a forward pivot below this has lost too many digits
INDEX = 3  # 0, 1, 2, ...
DIAGONAL = 4  # the diagonal D of `bounds`; 0 until it is found
INVERSE_DIAGONAL = 5
COSTS = 6  # by the number of picks, not by column; see `bounds.least_costs`
SCRATCH, SCRATCH_2, SCRATCH_3 = 7, 8, 9

# Rows of `BranchWorkspace.indexes`.
COLUMN = 0  # the column of the space
LOCAL = 1  # its inverse
LIST = 2  # scratch
STAMP = 3  # for which PLANE_VERSION each row of `plane` was made
VOID = 4  # 1 for a column that the included ones reproduce, which adds nothing when its term enters

# Entries of `BranchWorkspace.scalars`.
RSS_FLOOR = 0  # a forward RSS below this has lost too many digits
ENTANGLED = 1  # 1 if an open column is part of a dependency
ORTHOGONAL = 2  # 1 if D alone all but equals S
CREDIT = 3  # what both views add to the RSS; see `_take_credit`

# Entries of `BranchWorkspace.plane_state`: how many steps the plane has taken, or -1, and a count of its changes.
PLANE_STEPS, PLANE_VERSION = range(2)

DEAD, CHANGED, INEXACT, FORWARD_ONLY, BOTH_SIDES = range(5)


class BranchWorkspace(NamedTuple):
    forward: SchurView
    backward: SchurView
    plane: Floats
    """The forward matrix one step before the current node, for the pair scan."""
    plane_state: Ints
    offsets: Floats
    """For each depth of the search, what the multipliers w of `bounds` add to the slopes: w - D V w."""
    shifts: Floats
    """And what they take off the coefficients: V w."""
    thresholds: Floats
    """And the term that parts the picks from the rest, or 0 until that is known."""
    vectors: Floats
    indexes: Ints
    scalars: Floats
    frames: Ints
    terms: Ints
    """The width and then the columns of each term that has several, and last a 0. It needs a backward view."""
    widest_bound: int
    """With more columns than this in the largest model, it is not worth a backward view."""


class Context(NamedTuple):
    """All that one thread's search works on. `keep` is 1 - tolerance."""

    space: Space
    incumbents: Incumbents
    tasks: Tasks
    qr: QRWorkspace
    tree: BranchWorkspace
    keep: float


class Root(NamedTuple):
    """What stays the same throughout a task."""

    included: int
    n_open: int
    lead: int
    bounded: bool  # whether it has a backward view
    doubts: bool  # whether an open term may add less than its width, void columns apart
    work: int  # what building it took


class Node(NamedTuple):
    added: int  # the steps taken on the forward view
    dropped: int  # and on the backward one
    decided: int  # the length of the trail
    low: int  # the sizes in question are low to high
    high: int


def new_branch_workspace(n_columns: int, n_picks: int, widest_bound: int) -> BranchWorkspace:
    """The arrays for choosing up to `n_picks` of the columns."""
    width = padded(n_columns + 3 * LANES)
    square, bounded = width if n_picks > 1 else 1, padded(widest_bound)
    arrays = aligned_zeros(
        *view_shapes(n_picks, square, width),
        *view_shapes(bounded, bounded, padded(widest_bound + 3 * LANES)),
        (square if n_picks > 2 else 1, width),
        *[(bounded, padded(widest_bound + 3 * LANES))] * 2,
        (bounded,),
        (10, width),
        (4,),
    )
    plane, offsets, shifts, thresholds, vectors, scalars = arrays[10:]
    vectors[INDEX] = np.arange(width)
    indexes, frames = np.zeros((5, width), np.int64), np.empty((n_columns + 1, 7), np.int64)
    forward, backward, state = SchurView(*arrays[:5]), SchurView(*arrays[5:10]), np.zeros(2, np.int64)
    terms = np.zeros(2 * width, np.int64)
    return BranchWorkspace(
        forward,
        backward,
        plane,
        state,
        offsets,
        shifts,
        thresholds,
        vectors,
        indexes,
        scalars,
        frames,
        terms,
        widest_bound,
    )


@helper
def _start_backward(space: Space, tree: BranchWorkspace, qr: QRWorkspace, rest: Trailing) -> tuple[bool, int]:
    """Build the backward view. Dropping a column of a dependency counts as free.

    Returns whether the view is usable, and the column of a dependency to decide first, or NONE. That is one with
    a large share in the dependency, so that the rest are well conditioned without it, and with much to add.
    """
    top, _, y_at, height = rest
    view, count = tree.backward, y_at - top
    end = invert_open(space, qr, rest)
    view.value[0] = -sum_squares(qr.work, end, height, y_at)
    start_view(view, qr.inverse, top, end, y_at, 1.0, True, qr.stop)
    trace, entangled, heaviest, most = 0.0, False, NONE, 0.0
    rounding = gram_rounding(count, end - top)
    # Among sturdy columns, a great inflation marks a dependency that is exact but for rounding, as of a total.
    # Where many columns are near copies, their drop costs are all that prunes.
    sturdy = 0
    for i in range(count):
        sturdy += qr.work[min(top + i, end - 1), top + i] ** 2 > _STURDY * tree.forward.pivots[0, i]
    most_inflation = MAX_INFLATION if 4 * sturdy > 3 * count else np.inf
    for i in range(count):
        share, column = qr.entangled[top + i] ** 2, qr.columns[top + i]
        inflation = view.pivots[0, i] * tree.forward.pivots[0, i]
        exact = share > 0.0 and share >= 4.0 * space.noise**2 * view.pivots[0, i]
        trace += 0.0 if exact else inflation
        if exact or inflation > most_inflation:
            for j in range(count):
                view.matrix[i, j] = view.matrix[j, i] = 0.0
            view.pivots[0, i], view.crosses[0, i] = 1.0, 0.0
            gain = tree.forward.crosses[0, i] ** 2 / tree.forward.pivots[0, i] / tree.forward.value[0]
            weight = (gain + _LEAST_GAIN) * (1 - tree.indexes[VOID, i])
            weight *= share * tree.forward.pivots[0, i] if exact else 1.0
            entangled |= weight > 0.0
        else:
            weight = inflation
            # One that is dependent to the rounding of the input, or of V, but not exactly, spoils the bounds as much.
            nearly = view.pivots[0, i] * space.tolerance[column] ** 2 >= _NEARLY_DEPENDENT
            if weight * rounding < 1.0 and (space.independent or not nearly):
                weight = 0.0
        if weight > most:
            heaviest, most = column, weight
    # The inverse is off by eps * condition. Its cross term with a cost is split between the two margins.
    error = 4.0 * EPS**2 * trace * count
    share = min(max(error / rounding, rounding), _MOST_COST_MARGIN)
    tree.scalars[ENTANGLED], tree.thresholds[0] = entangled, 0.0
    for i in range(count):
        view.pivots[0, i] *= 1.0 + rounding + error / share
        view.crosses[0, i] *= math.sqrt(1.0 - rounding - share)
        view.matrix[i, i] = view.pivots[0, i]
        store(view.matrix, (i, count), 0.0)
        tree.offsets[0, i] = tree.shifts[0, i] = 0.0
    return trace < 1e100, heaviest


@inlined
def _take_credit(space: Space, tree: BranchWorkspace, count: int, refit_error: float, hidden: float) -> int:
    """The limits allow for the error of the worst-conditioned fit. Raise both views by what this task cannot need.

    Returns the open column to split on, if its tiny residual is what keeps the error large; or NONE.
    """
    least, variances, worst, total = -tree.backward.value[0], tree.backward.pivots[0], 0, 0.0
    for local in range(count):
        total, worst = total + variances[local], local if variances[local] > variances[worst] else worst
    error = refined_error(count, hidden * math.sqrt(total))
    if error > _HARMFUL_ERROR < refit_error:
        return tree.indexes[COLUMN, worst]
    slack = refit_error - error
    if slack > 0.0 and least > 4.0 * space.zero:
        credit = tree.scalars[CREDIT] = 2.0 * slack * math.sqrt(least)
        tree.forward.value[0] += credit
        tree.backward.value[0] -= credit
    return NONE


@helper
def _list_terms(space: Space, tree: BranchWorkspace, count: int) -> None:
    """Fill `tree.terms` with the terms that have several columns to add."""
    start = 1
    for local in range(count):
        column, end = tree.indexes[COLUMN, local], start
        member = column
        while ends_term(space.rules, column):
            tree.terms[end] = tree.indexes[LOCAL, member]
            end, member = end + 1 - tree.indexes[VOID, tree.terms[end]], space.rules.sibling[member]
            if member == column:
                break
        if end > start + 1:
            tree.terms[start - 1], start = end - start, end + 1
    tree.terms[start - 1] = 0


@helper
def pool(tree: BranchWorkspace, count: int, as_mean: bool) -> None:
    """Replace the first `count` entries of SCRATCH by the sum or the mean over their open term."""
    terms, vectors, start = tree.terms, tree.vectors, 1
    while terms[start - 1] > 0:
        width = terms[start - 1]
        if vectors[PRIORITY, terms[start]] > 0.0:
            total = 0.0
            for index in range(start, start + width):
                total += vectors[SCRATCH, terms[index]] if terms[index] < count else 0.0
            total = total / width if as_mean else total
            for index in range(start, start + width):
                vectors[SCRATCH, terms[index]] = total if terms[index] < count else 0.0
        start += width + 1


@helper
def _close_void_terms(space: Space, tasks: Tasks, tree: BranchWorkspace, count: int) -> bool:
    """Put out the terms that would make a model redundant for want of anything to add. Returns if there were any."""
    closed = False
    for local in range(count):
        column = tree.indexes[COLUMN, local]
        if tree.indexes[VOID, local]:
            member = space.rules.sibling[column]
            while member != column and tree.indexes[VOID, tree.indexes[LOCAL, member]]:
                member = space.rules.sibling[member]
            if not space.rules.flexible[column] or (
                member == column and not is_required(space.rules, tasks.state, column)
            ):
                tasks.state[column], closed = OUT, True
    return closed


@helper
def start_root(
    space: Space, tasks: Tasks, qr: QRWorkspace, tree: BranchWorkspace, picks: int, refit_error: float
) -> tuple[int, int]:
    """Build both views for the task in hand, to which up to `picks` columns will be added.

    Returns DEAD if its included columns are dependent; CHANGED if open terms that depend on them were put out, so
    that the task must be started again; INEXACT if it must be split; and otherwise which views it has. With that
    goes a column of a dependency to split on, or NONE.
    """
    rest = eliminate_refined(space, qr, tasks.state, True, refines(refit_error))
    top, first, y_at, height = rest
    count, view, vectors = y_at - top, tree.forward, tree.vectors
    charge(tasks, prices.BRANCH_ROOT, height * y_at * (y_at if picks > 1 else 8))
    if top < first:
        return DEAD, NONE
    hidden = choose_bases(space, qr, rest)
    rounding = gram_rounding(picks, height - top)
    start_view(view, qr.work, top, height, y_at, 1.0 - rounding, picks + space.aliasing > 1, qr.stop)
    rss = sum_squares(qr.work, top, height, y_at)
    view.value[0] = rss * (1.0 - rounding)
    tree.scalars[RSS_FLOOR] = _RSS_OVER_ROUNDING * rounding * rss if rss > space.zero else -np.inf

    tree.backward.value[0], tree.plane_state[PLANE_STEPS], void = 0.0, -1, False
    loose, tree.scalars[CREDIT] = NONE, 0.0
    store(vectors, (PRIORITY, count), np.nan)
    for local in range(count):
        column, pivot = qr.columns[top + local], view.pivots[0, local]
        tree.indexes[COLUMN, local], tree.indexes[LOCAL, column] = column, local
        tree.indexes[STAMP, local], tree.indexes[VOID, local], vectors[DIAGONAL, local] = -1, 0, 0.0
        priority = 1.0 - _PRIORITY_STEP * space.rules.position[column]
        vectors[PRIORITY, local] = vectors[PRIORITY_AT_ROOT, local] = priority
        doubtful = (_SUSPECT_TOLERANCES * space.tolerance[column]) ** 2
        floor = _PIVOT_OVER_ROUNDING * rounding * pivot
        vectors[FLOOR, local] = max(floor, min(doubtful, _LEAST_FALL * pivot))
        # A column that `choose_bases` replaced is part of no dependency, and has lost its coefficients.
        is_itself = space.rules.flexible[column] or space.rules.sibling[column] == column
        suspect = is_itself and not space.independent and pivot < max(doubtful, _SUSPECT_PIVOT)
        for index in range(len(space.loose) * suspect):
            loose = column if space.loose[index] == column else loose
        if suspect and is_dependent(0.0, sensitivity(qr, 0, top, top + local, y_at), pivot):
            tree.indexes[VOID, local], void = 1, True
            view.pivots[0, local], view.crosses[0, local] = 1.0, 0.0
            for row in range(top, height):
                qr.work[row, top + local] = 0.0
    if loose != NONE:
        return INEXACT, loose
    if void and _close_void_terms(space, tasks, tree, count):
        return CHANGED, NONE
    if picks <= 2 or y_at > tree.widest_bound or rss <= space.zero:
        return FORWARD_ONLY, NONE
    _list_terms(space, tree, count)
    usable, heaviest = _start_backward(space, tree, qr, rest)
    tree.backward.value[0] = tree.backward.value[0] if usable else 0.0
    if usable and refines(refit_error) and heaviest == NONE and not tree.scalars[ENTANGLED]:
        heaviest = _take_credit(space, tree, count, refit_error, hidden)
    return BOTH_SIDES if usable else FORWARD_ONLY, heaviest
