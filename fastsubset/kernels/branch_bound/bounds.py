"""A bound on the best model that takes only a few of a node's open columns.

Let D be diagonal with S - D positive semidefinite. The RSS at coefficients x is then a convex function plus the
sum of D[j] x[j]^2. Replace the convex part by its tangent at b - V w, where b is the fit of the largest model and w
is any vector of multipliers. What is left separates by column. With slopes g = D b + w - D V w and terms
t[j] = g[j]^2 / D[j], a model of r open columns has an RSS of at least

    RSS(largest) + w'V w - sum of w[j]^2 / D[j] + the sum of all but the r largest terms.

For any threshold h, that last sum is at least the sum of min(t[j], h), less r h. So nothing is sorted.

This is the dual of the perspective relaxation. At its optimum w[j] is g[j] where t[j] is under the threshold, and 0
where it is over. Each node takes one step towards that fixed point, from where the node above it stopped.

Dong, Chen and Linderoth, Regularization vs. relaxation, arXiv:1510.06083, describe the relaxation.
"""

import math

import numpy as np

from fastsubset.kernels.branch_bound.node import (
    COSTS,
    DIAGONAL,
    ENTANGLED,
    INDEX,
    INVERSE_DIAGONAL,
    LIST,
    ORTHOGONAL,
    PRIORITY,
    SCRATCH,
    SCRATCH_2,
    SCRATCH_3,
    BranchWorkspace,
    add_four,
    pool,
    store_four,
)
from fastsubset.kernels.jit.compile import inlined
from fastsubset.kernels.jit.simd import LANES, lane_sum, largest, load, splat, store, where_less
from fastsubset.kernels.qr import EPS, gram_rounding

# The scratch rows hold the terms; the slopes, then the multipliers, then the thresholds tried; and sums.
_TERMS, _SLOPES, _MULTIPLIERS, _TRIED, _SUMS = SCRATCH, SCRATCH_2, SCRATCH_2, SCRATCH_2, SCRATCH_3
# The thresholds to try, as multiples of the last one. The large ones serve the smaller sizes.
_TRIALS = np.array(
    [0.3, 0.38, 0.47, 0.57, 0.67, 0.77, 0.86, 0.95, 1.05, 1.16, 1.32, 1.57, 2.0, 2.9, 4.7, 9.0]
)


@inlined
def hand_down(tree: BranchWorkspace, depth: int, count: int) -> None:
    """Start the multipliers at `depth` from those of the node above."""
    for start in range(0, count, LANES):
        store(tree.offsets, (depth, start), load(tree.offsets, (depth - 1, start)))
        store(tree.shifts, (depth, start), load(tree.shifts, (depth - 1, start)))
    tree.thresholds[depth] = tree.thresholds[depth - 1]


@inlined
def least_costs(
    tree: BranchWorkspace, dropped: int, depth: int, count: int, picks: int, price: float
) -> None:
    """Set COSTS[r], for r <= `picks`, to a bound on the cost of dropping all but r of the open columns.

    `price` is what the last pick must gain to be worth its place. It only steers the multipliers.
    """
    # The ties of an orthogonal design need an exact bound, which it has with no multipliers.
    moves = not tree.scalars[ORTHOGONAL]
    threshold, total = tree.thresholds[depth], _set_terms(tree, dropped, depth, count)
    for _ in range(2 if moves and threshold == 0.0 else 1):  # the first round then only finds a threshold
        rest = 0.0
        if threshold > 0.0:
            aim = math.sqrt(threshold * min(max(price, threshold), 2.0 * threshold))
            coupled, separable = _move_multipliers(tree, dropped, depth, count, aim)
            total = _set_terms(tree, dropped, depth, count)
            # (V w)[i] is off by some roundings of sqrt(V[i, i]) * sum(sqrt(V[j, j]) |w[j]|), and V[j, j] <= 1 / D[j].
            error = 2.0 * gram_rounding(count, count) * (separable + 2.0 * math.sqrt(separable * total))
            rest = coupled - separable - error
        threshold = moves * _add_smallest(tree, count, picks, rest, threshold if threshold else total / count)
    tree.thresholds[depth] = threshold


@inlined
def _set_terms(tree: BranchWorkspace, dropped: int, depth: int, count: int) -> float:
    """Set the slopes and the terms, with 0 for decided columns. Returns the sum of the terms."""
    vectors, total = tree.vectors, splat(0.0)
    for start in range(0, count, LANES):
        slope = load(tree.backward.crosses, (dropped, start)) * load(vectors, (DIAGONAL, start))
        slope += load(tree.offsets, (depth, start))
        slope = where_less(0.0, load(vectors, (PRIORITY, start)), slope, 0.0)
        terms = slope * slope * load(vectors, (INVERSE_DIAGONAL, start))
        store(vectors, (_SLOPES, start), slope)
        store(vectors, (_TERMS, start), terms)
        total += terms
    vectors[_TERMS, count] = 0.0
    # A term cannot be picked for its best column alone, unless a dependency may leave the others uncounted.
    if tree.terms[0] > 0 and not tree.scalars[ENTANGLED]:
        pool(tree, count, True)
    return lane_sum(total)


@inlined
def _move_multipliers(
    tree: BranchWorkspace, dropped: int, depth: int, count: int, threshold: float
) -> tuple[float, float]:
    """Set w from the slopes. Returns w'V w, and the sum of w[j]^2 / D[j].

    Its share of a slope falls from all to none as the term goes from 0.5 to 1.5 thresholds. A jump would oscillate.
    """
    vectors, scale = tree.vectors, 1.0 / threshold
    for start in range(0, count, LANES):
        share = 1.5 - load(vectors, (_TERMS, start)) * scale
        share = where_less(0.0, share, where_less(share, 1.0, share, 1.0), 0.0)
        store(vectors, (_MULTIPLIERS, start), load(vectors, (_SLOPES, start)) * share)
    _set_shifts(tree, dropped, depth, count)
    coupled = separable = splat(0.0)
    for start in range(0, count, LANES):
        multiplier, shift = load(vectors, (_MULTIPLIERS, start)), load(tree.shifts, (depth, start))
        store(tree.offsets, (depth, start), multiplier - shift * load(vectors, (DIAGONAL, start)))
        coupled += multiplier * shift
        separable += multiplier * multiplier * load(vectors, (INVERSE_DIAGONAL, start))
    return lane_sum(coupled), lane_sum(separable)


@inlined
def _set_shifts(tree: BranchWorkspace, dropped: int, depth: int, count: int) -> None:
    """V w, where the node's V is that of the root less the outer product of each step."""
    view, vectors, listed = tree.backward, tree.vectors, 0
    for column in range(count):
        tree.indexes[LIST, listed] = column
        listed += vectors[_MULTIPLIERS, column] != 0.0
    for taken in range(dropped):
        product = splat(0.0)
        for start in range(0, count, LANES):
            product -= load(view.steps, (taken, start)) * load(vectors, (_MULTIPLIERS, start))
        vectors[_SUMS, taken] = lane_sum(product)
    for start in range(0, count, 4 * LANES):
        sums = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
        for index in range(listed):
            row = np.uint64(tree.indexes[LIST, index])
            sums = add_four(sums, view.matrix, row, start, vectors[_MULTIPLIERS, row])
        for taken in range(dropped):
            sums = add_four(sums, view.steps, taken, start, vectors[_SUMS, taken])
        store_four(tree.shifts, depth, start, sums)


@inlined
def _add_smallest(tree: BranchWorkspace, count: int, picks: int, rest: float, near: float) -> float:
    """COSTS[r] = `rest` plus a bound on all but the r largest terms. Returns the best threshold for `picks`.

    The thresholds tried are `near` a guess, or for an exact bound the terms themselves.
    """
    vectors, exact = tree.vectors, tree.scalars[ORTHOGONAL]
    n_tried, best, chosen = count if exact else len(_TRIALS), splat(-np.inf), splat(0.0)
    for start in range(0, n_tried, 2 * LANES):
        if exact:
            first, second = load(vectors, (_TERMS, start)), load(vectors, (_TERMS, start + LANES))
        else:
            first, second = load(_TRIALS, start) * near, load(_TRIALS, start + LANES) * near
        a = b = c = d = splat(0.0)
        for column in range(0, count, 2):
            term, other = vectors[_TERMS, column], vectors[_TERMS, column + 1]
            a, b = a + where_less(first, term, first, term), b + where_less(second, term, second, term)
            c, d = c + where_less(first, other, first, other), d + where_less(second, other, second, other)
        for at, tried, capped in ((start, first, a + c), (start + LANES, second, b + d)):
            cost = capped * (1.0 - 2 * count * EPS) + rest
            store(vectors, (_TRIED, at), tried)
            store(vectors, (_SUMS, at), cost)
            cost -= tried * float(picks)
            best, chosen = where_less(best, cost, cost, best), where_less(best, cost, tried, chosen)
    for start in range(0, picks + 1, LANES):
        kept, a, b = load(vectors, (INDEX, start)), splat(0.0), splat(0.0)
        for at in range(0, n_tried, 2):
            c = vectors[_SUMS, at] - kept * vectors[_TRIED, at]
            d = vectors[_SUMS, at + 1] - kept * vectors[_TRIED, at + 1]
            a, b = where_less(a, c, c, a), where_less(b, d, d, b)
        store(vectors, (COSTS, start), where_less(a, b, b, a))
    return largest(where_less(best, largest(best), 0.0, chosen))
