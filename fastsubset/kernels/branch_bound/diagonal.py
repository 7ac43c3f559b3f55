"""A large diagonal D with S - D positive semidefinite, which is what the bound of `bounds` rests on.

One D serves a whole subtree, since Schur complements and submatrices keep the semidefinite order.
"""

import math

from fastsubset.arrays import Ints
from fastsubset.kernels.branch_bound.node import (
    COSTS,
    DIAGONAL,
    INVERSE_DIAGONAL,
    MAX_INFLATION,
    ORTHOGONAL,
    PLANE_STEPS,
    SCRATCH,
    BranchWorkspace,
)
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.simd import LANES, load, store

_SWEEPS, _FIRST_BARRIER, _BARRIER_DECAY = 11, 4.5, 0.7
# The weight in D of a column that costs nothing to drop now. It may after other drops.
_IDLE_WEIGHT = 0.3
# D is lowered by this share. That covers the rounding of its updates, about EPS times the largest variance inflation
# factor each, up to `MAX_INFLATION`.
_DIAGONAL_MARGIN = 1e-3
# The Gershgorin row sum under which a design counts as orthogonal.
_MOST_COUPLING = 1.05


@helper
def find_diagonal(tree: BranchWorkspace, count: int, stop: Ints) -> float:
    """Find a large D for the task's root, and return its mean share of the most that each entry could be.

    Coordinate ascent on sum(w log D) + barrier * log det(S - D), keeping (S - D)^-1 in `plane` by rank-one updates.
    """
    view, inverse, vectors = tree.backward, tree.plane, tree.vectors
    tree.plane_state[PLANE_STEPS] = -1
    coupling = inflation = 0.0
    for i in range(count):
        row_sum = 0.0
        for j in range(count):
            inverse[i, j] = view.matrix[i, j]
            row_sum += abs(inverse[i, j]) / math.sqrt(view.pivots[0, i] * view.pivots[0, j])
        store(inverse, (i, count), 0.0)
        coupling = max(coupling, row_sum)
        inflation = max(inflation, view.pivots[0, i] * tree.forward.pivots[0, i])
        vectors[DIAGONAL, i] = 0.0
    if inflation > MAX_INFLATION:
        return 0.0
    # Gershgorin's bound is exact for an orthogonal design, whose ties only an exact bound can prune.
    orthogonal = coupling < _MOST_COUPLING
    _weigh_columns(tree, count)
    barrier = _FIRST_BARRIER
    for _ in range(0 if orthogonal else _SWEEPS):
        barrier *= _BARRIER_DECAY
        for j in range(count):
            if stop[0]:
                return 0.0
            _raise_diagonal(tree, count, j, barrier / vectors[COSTS, j])
    share = 0.0
    store(vectors, (INVERSE_DIAGONAL, count), 0.0)
    for i in range(count):
        entry = vectors[DIAGONAL, i] * (1.0 - _DIAGONAL_MARGIN)
        entry = 1.0 / (coupling * view.pivots[0, i]) if orthogonal else entry
        vectors[DIAGONAL, i], vectors[INVERSE_DIAGONAL, i] = entry, 1.0 / entry
        share += entry * view.pivots[0, i] / count
    tree.scalars[ORTHOGONAL] = orthogonal
    return share


@inlined
def _weigh_columns(tree: BranchWorkspace, count: int) -> None:
    """Leave weights w with a mean of 1 in COSTS. They favour columns of middling drop cost, whose fate is in doubt."""
    view, weights = tree.backward, tree.vectors[COSTS]
    typical, total = 1e-150, 0.0
    for j in range(count):
        weights[j] = abs(view.crosses[0, j]) / math.sqrt(view.pivots[0, j])
        typical += weights[j] / count
    for j in range(count):
        cost = (weights[j] / typical) ** 2
        weights[j] = (_IDLE_WEIGHT + cost) / (1.0 + cost * cost)
        total += weights[j]
    for j in range(count):
        weights[j] *= count / total


@inlined
def _raise_diagonal(tree: BranchWorkspace, count: int, j: int, barrier: float) -> None:
    """Move D[j] to its best value given the others, and update the inverse by Sherman and Morrison."""
    inverse, vectors = tree.plane, tree.vectors
    pivot = inverse[j, j]
    change = (1.0 - barrier * pivot * vectors[DIAGONAL, j]) / (pivot * (1.0 + barrier))
    vectors[DIAGONAL, j] += change
    weight = change / (1.0 - change * pivot)
    for start in range(0, count, LANES):
        store(vectors, (SCRATCH, start), load(inverse, (j, start)))
    for i in range(count):
        ratio = weight * vectors[SCRATCH, i]
        for start in range(0, count, LANES):
            store(inverse, (i, start), load(inverse, (i, start)) + load(vectors, (SCRATCH, start)) * ratio)
