"""Vector passes over a node's open columns: the next column to branch on, and the last one or two picks.

Adding a set J brings the RSS to a limit just when the forward view's matrix on J and y, with the limit taken off
the RSS, is not positive definite. So the scans test the signs of minors, with no division. A decided column has
a priority of NaN, which fails every comparison.
"""

import math

import numpy as np

from fastsubset.kernels.branch_bound.node import (
    DIAGONAL,
    FLOOR,
    INDEX,
    LIST,
    PLANE_STEPS,
    PLANE_VERSION,
    PRIORITY,
    RSS_FLOOR,
    SCRATCH,
    SCRATCH_2,
    SCRATCH_3,
    STAMP,
    BranchWorkspace,
    pool,
)
from fastsubset.kernels.jit.compile import inlined
from fastsubset.kernels.jit.simd import LANES, at_most, largest, load, lowest_bit, splat, store, where_less

_Y_STEP, _PAIR_PIVOT = SCRATCH_2, SCRATCH_3

# How much the gain from adding a column counts in branching, beside the cost of dropping it; and how much of a score
# is lost if the other open columns explain none of it. Each pair is without and with the bound of D.
_GAIN_WEIGHT, _UNEXPLAINED = (0.1, 0.03), (0.99, 0.9)
# Branching helps where the bound is weak. So the share of a drop cost that D covers is taken off, down to this.
_LEAST_SHARE = 0.02


@inlined
def choose(tree: BranchWorkspace, added: int, dropped: int, depth: int, count: int, bounded: bool) -> int:
    """The open column, among the first `count`, that matters most; the first in the input among equals."""
    forward, backward = tree.forward, tree.backward
    relaxed = int(bounded and tree.thresholds[depth] > 0.0)
    # Once the fit is exact only column order can tell models apart.
    weight = _GAIN_WEIGHT[relaxed] if tree.scalars[RSS_FLOOR] > 0.0 else 0.0
    best, chosen = splat(0.0), splat(-1.0)
    for start in range(0, count, LANES):
        cross, pivot = load(forward.crosses, (added, start)), load(forward.pivots, (added, start))
        score = cross * cross * weight / pivot + 1e-200
        if bounded:
            coefficient = load(backward.crosses, (dropped, start)) - load(tree.shifts, (depth, start))
            variance = load(backward.pivots, (dropped, start))
            share, inflation = 1.0 - load(tree.vectors, (DIAGONAL, start)) * variance, variance * pivot
            share = where_less(_LEAST_SHARE, share, share, _LEAST_SHARE)
            score += coefficient * coefficient / variance * share
            score *= 1.0 - _UNEXPLAINED[relaxed] / where_less(1.0, inflation, inflation, 1.0)
        index = load(tree.vectors, (INDEX, start))
        score = where_less(index, float(count), score * load(tree.vectors, (PRIORITY, start)), 0.0)
        best, chosen = where_less(best, score, score, best), where_less(best, score, index, chosen)
        store(tree.vectors, (SCRATCH, start), where_less(0.0, score, score, 0.0))
    if bounded and tree.terms[0] > 0:  # a term counts for all its columns together
        pool(tree, count, False)
        for start in range(0, count, LANES):
            score, index = load(tree.vectors, (SCRATCH, start)), load(tree.vectors, (INDEX, start))
            best, chosen = where_less(best, score, score, best), where_less(best, score, index, chosen)
    return int(largest(where_less(best, largest(best), -1.0, chosen)))


@inlined
def has_shrunk(tree: BranchWorkspace, added: int, count: int) -> bool:
    """Whether the RSS or an open column's pivot has lost so many digits that the node should be rebuilt."""
    low = 0
    for start in range(0, count, LANES):
        pivots = load(tree.forward.pivots, (added, start)) * load(tree.vectors, (PRIORITY, start))
        low |= at_most(pivots, load(tree.vectors, (FLOOR, start)))
    return low != 0 or tree.forward.value[added] < tree.scalars[RSS_FLOOR]


@inlined
def next_single(tree: BranchWorkspace, added: int, count: int, limit: float, after: int) -> int:
    """The first open column past `after` whose addition brings the RSS to `limit` or under, or -1."""
    excess = tree.forward.value[added] - limit
    for start in range(after + 1 & -LANES, count, LANES):
        cross = load(tree.forward.crosses, (added, start))
        margin = load(tree.forward.pivots, (added, start)) * excess - cross * cross
        hits = at_most(margin * load(tree.vectors, (PRIORITY, start)), 0.0) >> max(after + 1 - start, 0)
        if hits:
            return max(after + 1, start) + lowest_bit(hits)
    return -1


@inlined
def prepare_pairs(tree: BranchWorkspace, added: int, count: int) -> int:
    """List the open columns, bring their rows of `plane` to `added` - 1 steps, and return how many there are."""
    view, n_open = tree.forward, 0
    for column in range(count):
        tree.indexes[LIST, n_open] = column
        n_open += tree.vectors[PRIORITY, column] > 0.0
    if added < 2:
        return n_open
    tree.plane_state[PLANE_VERSION] += tree.plane_state[PLANE_STEPS] != added - 1
    tree.plane_state[PLANE_STEPS], version = added - 1, tree.plane_state[PLANE_VERSION]
    for index in range(n_open):
        row = tree.indexes[LIST, index]
        if tree.indexes[STAMP, row] != version:
            tree.indexes[STAMP, row] = version
            for start in range(row & -LANES, count, 2 * LANES):
                a, b = load(view.matrix, (row, start)), load(view.matrix, (row, start + LANES))
                for earlier in range(added - 1):
                    a -= load(view.steps, (earlier, start)) * view.steps[earlier, row]
                    b -= load(view.steps, (earlier, start + LANES)) * view.steps[earlier, row]
                store(tree.plane, (row, start), a)
                store(tree.plane, (row, start + LANES), b)
    return n_open


@inlined
def next_pair(tree: BranchWorkspace, added: int, count: int, n_open: int, limit: float, after: int) -> int:
    """The next pair of open columns whose addition brings the RSS to `limit`, which it now exceeds, or under.

    Take the limit off the RSS and make one more Cholesky step, on y. A pair reaches the limit just when its
    2 x 2 minor is then not positive, which takes no division to test. Pairs are numbered, in the order of the
    scan, by (start of j's vector * count + i's place in the list) * LANES + j's lane. Returns -1 at the end.
    """
    view, vectors = tree.forward, tree.vectors
    plane = tree.plane if added > 1 else view.matrix
    scale = 1.0 / math.sqrt(view.value[added] - limit)
    for start in range(0, count, LANES):
        share = load(view.crosses, (added, start)) * scale
        pivot = load(view.pivots, (added, start)) - share * share
        store(vectors, (SCRATCH, start), load(view.steps, (added - 1, start)) if added else splat(0.0))
        store(vectors, (_Y_STEP, start), share)
        pivot = where_less(pivot, 0.0, 0.0, pivot)
        store(vectors, (_PAIR_PIVOT, start), where_less(0.0, load(vectors, (PRIORITY, start)), pivot, np.nan))
    resume, rows = (after + 1) // LANES, 0
    first_start, first_index, skipped = resume // count, resume % count, (after + 1) % LANES
    for start in range(first_start, count, LANES):
        step, share = load(vectors, (SCRATCH, start)), load(vectors, (_Y_STEP, start))
        pivot = load(vectors, (_PAIR_PIVOT, start))
        while rows < n_open and tree.indexes[LIST, rows] < start + LANES:
            rows += 1
        for index in range(first_index, rows):
            i = np.uint64(tree.indexes[LIST, index])
            entry = load(plane, (i, start)) - step * vectors[SCRATCH, i] - share * vectors[_Y_STEP, i]
            hits = at_most(pivot * vectors[_PAIR_PIVOT, i], entry * entry)
            if hits:
                hits &= -1 << max(tree.indexes[LIST, index] + 1 - start, 0)
                if start == first_start and index == first_index:
                    hits &= -1 << skipped
                if hits:
                    return (start * count + index) * LANES + lowest_bit(hits)
        first_index = 0
    return -1
