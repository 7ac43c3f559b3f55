"""The visitor for `extreme_bounds`: the extremes, signs and histogram of the focus's coefficient.

The lanes of a vector hold different choices of the last few terms. A lane without a model holds NaN, which fails
every comparison.
"""

from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Bytes, Floats, Ints
from fastsubset.kernels.cholesky import descendants
from fastsubset.kernels.focus.walk import (
    ADDED,
    BLOCK_LEVELS,
    MAX_COLUMNS,
    NODE_PRICE,
    TERMS,
    TOP,
    UNDECIDED,
    Tree,
)
from fastsubset.kernels.gray.steps import include_in_lanes
from fastsubset.kernels.jit.compile import helper
from fastsubset.kernels.jit.simd import (
    LANE_BITS,
    LANES,
    aligned_zeros,
    at_most,
    count_bits,
    float_bits,
    largest,
    load,
    splat,
    square_root,
    store,
    where_less,
)
from fastsubset.kernels.jit.unroll import unrolled
from fastsubset.kernels.qr import QRWorkspace
from fastsubset.kernels.subsets import IN, Tasks, charge

RING = 1024
"""A coefficient b is counted in bin floor(b / width) modulo this."""

NANOSECONDS = 8 / LANES

# Entries of `Extremes.reach`: the largest -b, b, -lower limit and upper limit; and the task's b with no open term.
LOW, HIGH, LOWER, UPPER, _BASE = range(5)
# Entries of `Extremes.counts`.
MODELS, POSITIVE, SURELY_NEGATIVE, SURELY_POSITIVE = range(4)

_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which the lowest bits then hold
_TINY = 1e-300


def _emit_leaves(node: Any, out: Any) -> None:
    for mask, leaf in descendants(node, BLOCK_LEVELS + 1, 1):
        for row in range(3):
            out[3 * (mask >> 1) + row] = leaf[row]


_write_leaves = unrolled(_emit_leaves)


@helper
def _keep_model(
    found: Any, tasks: Tasks, qr: QRWorkspace, tree: Tree, depth: int, count: int, side: int
) -> None:
    """Keep the block's most extreme model on one side. Of equal ones, that whose state sorts first."""
    candidate, walked = found.states[2], max(tree.shape[TERMS] - LANE_BITS, 0)
    for at in range(count * LANES):
        mask, lane = at // LANES, at % LANES
        value = (2 * side - 1) * found.coefs[mask, lane]
        if not value >= found.reach[side]:
            continue
        for column in range(len(candidate)):
            candidate[column] = tasks.state[column] == IN
        for term in range(tree.shape[TERMS]):
            held = lane >> term - walked & 1 if term >= walked else term < BLOCK_LEVELS and mask >> term & 1
            for above in range(1, depth + 1):
                held |= tree.path[UNDECIDED, above] == term
            for row in range(tree.edges[term], tree.edges[term + 1]):
                candidate[qr.columns[tree.shape[TOP] + row]] = held
        first = 0
        while first < len(candidate) - 1 and candidate[first] == found.states[side, first]:
            first += 1
        if value > found.reach[side] or candidate[first] < found.states[side, first]:
            found.reach[side] = value
            for column in range(len(candidate)):
                found.states[side, column] = candidate[column]


class Extremes(NamedTuple):
    margins: Floats
    """By size, t² / df: a confidence limit is sqrt(margin * RSS / pivot) from its coefficient."""
    per_width: float
    reach: Floats
    states: Bytes
    """The fitted columns of the models at LOW and HIGH, and scratch."""
    counts: Ints
    ring: Ints
    """A column for each lane. Lanes without a model count in bin 0."""
    lane_margins: Floats
    """By the columns that the walk has added."""
    leaves: Floats
    coefs: Floats
    nanoseconds: float = NANOSECONDS
    rounds: int = 1
    rss_inflation: float = 1e7

    def begin(self, qr: QRWorkspace, tree: Tree, round_: int) -> int:
        top, terms, edges = tree.shape[TOP], tree.shape[TERMS], tree.edges
        walked, taken = max(terms - LANE_BITS, 0), self.coefs
        self.reach[_BASE] = qr.work[top, top + edges[terms]] / qr.work[top, top]
        for term in range(terms - 1, walked - 1, -1):
            for lane in range(LANES):
                taken[0, lane] = lane >> term - walked & 1
            for last in range(edges[term + 1], edges[term], -1):
                include_in_lanes(tree.nodes, 0, 0, last, load(taken, (0, 0)))
        for lane in range(LANES):
            size = top + 1 if lane < 1 << terms - walked else len(self.margins)
            for term in range(walked, terms):
                size += (lane >> term - walked & 1) * (edges[term + 1] - edges[term])
            for added in range(edges[walked]):
                fits = size + added < len(self.margins)
                self.lane_margins[added, lane] = self.margins[size + added] if fits else np.nan
        return walked

    def step(self, tree: Tree, source: int, target: int, last: int, rows: int) -> None:
        pass

    def visit(self, tasks: Tasks, qr: QRWorkspace, tree: Tree, depth: int, block: bool) -> None:
        leaves, row, count = tree.nodes, depth * tree.stride, 1
        if block:
            _write_leaves((tree.nodes, self.leaves), (row, 0))
            leaves, row, count = self.leaves, 0, 1 << BLOCK_LEVELS
        added, base, ring, bins = tree.path[ADDED, depth], self.reach[_BASE], self.ring, self.leaves
        low = lower = splat(np.inf)
        high = upper = splat(-np.inf)
        models = positive = surely_negative = surely_positive = 0
        for mask in range(count):
            at = row + 3 * mask
            cross, reciprocal = load(leaves, (at + 1, 0)), 1.0 / load(leaves, (at + 2, 0))
            rss = load(leaves, (at, 0)) - cross * reciprocal * cross
            margin = load(self.lane_margins, (added + count_bits(mask), 0))
            coef = where_less(0.0, margin, cross * reciprocal + base, np.nan)
            half = square_root(rss * reciprocal * margin)
            below, above = coef - half, coef + half
            low, high = where_less(coef, low, coef, low), where_less(high, coef, coef, high)
            lower, upper = where_less(below, lower, below, lower), where_less(upper, above, above, upper)
            models += count_bits(at_most(0.0, margin))
            positive += count_bits(at_most(_TINY, coef))
            surely_negative += count_bits(at_most(above, -_TINY))
            surely_positive += count_bits(at_most(_TINY, below))
            place = where_less(0.0, margin, coef * self.per_width, 0.0)
            nearest = place + _ROUNDER
            store(bins, (mask, 0), where_less(place, nearest - _ROUNDER, nearest - 1.0, nearest))
            store(self.coefs, (mask, 0), coef)
        for mask in range(count):
            for lane in range(LANES):
                ring[float_bits(bins[mask, lane]) & RING - 1, lane] += 1
        self.counts[MODELS] += models
        self.counts[POSITIVE] += positive
        self.counts[SURELY_NEGATIVE] += surely_negative
        self.counts[SURELY_POSITIVE] += surely_positive
        self.reach[LOWER] = max(self.reach[LOWER], largest(0.0 - lower))
        self.reach[UPPER] = max(self.reach[UPPER], largest(upper))
        for side in range(2):
            if at_most(self.reach[side], high if side == HIGH else 0.0 - low):
                _keep_model(self, tasks, qr, tree, depth, count, side)
        charge(tasks, NODE_PRICE, 8 * count)


def new_extremes(margins: Floats, width: float, n_columns: int) -> Extremes:
    block = 1 << BLOCK_LEVELS
    lane_margins, leaves, coefs = aligned_zeros((MAX_COLUMNS + 1, LANES), (3 * block, LANES), (block, LANES))
    counts, ring = np.zeros(4, np.int64), np.zeros((RING, LANES), np.int64)
    reach, states = np.full(5, -np.inf), np.zeros((3, n_columns), np.uint8)
    return Extremes(margins, 1 / width, reach, states, counts, ring, lane_margins, leaves, coefs)
