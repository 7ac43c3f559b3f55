"""The walk's visitor for `model_average`: weigh every subset, and carry the moments of its coefficients up the tree.

Each node has a triangle of moments (see `cholesky.carry`) at the same place in `sums` as it has in `Walker.nodes`. So
a subtree that excludes a term adds to its parent's at no cost, and one that includes it takes one step back.
Under a mixture, a node also has a row in `means` for each of its own: the first moments under their own weight.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastsubset.arrays import Floats
from fastsubset.kernels import prices
from fastsubset.kernels.averaging.carry import carry_in_lanes, carry_mean, carry_rows
from fastsubset.kernels.averaging.moments import (
    BY_PICKS,
    FIRST,
    HELD,
    MEAN,
    SECOND,
    SPREAD,
    WEIGHT,
    WEIGHT_MEAN,
    WEIGHT_SECOND,
    Moments,
)
from fastsubset.kernels.averaging.weights import Weighing, is_mixed, shifted_rss, shrunk, weigh
from fastsubset.kernels.cholesky import descendants, packed, subtree_moments, tally
from fastsubset.kernels.gray.walk import (
    BLOCK_LEVELS,
    DEPTH,
    EDGE,
    INCLUDED,
    LEAF_ROWS,
    MAX_COLUMNS,
    N_LANES,
    NODE,
    SIZE,
    SLOT,
    TIP_LEVELS,
    TIP_ROWS,
    TIPS,
    TWIG,
    Walker,
    multiply_adds,
    twig_level,
)
from fastsubset.kernels.jit.compile import helper, inlined
from fastsubset.kernels.jit.piecewise import evaluate
from fastsubset.kernels.jit.simd import LANES, add_to, aligned_zeros, count_bits, lane_sum, load, splat, store
from fastsubset.kernels.jit.unroll import Emitted, unrolled
from fastsubset.kernels.qr import QRWorkspace, Space
from fastsubset.kernels.subsets import IN, Tasks, charge, count_terms

# `Weigher.tables` has these parts, of `_PART` rows each. The first four are those of `Weighing`, for what a lane
# and the walk add to the task. Then come Σ w by the columns walked, Σ w by term held, and Σ w and Σ u by level.
_PART = MAX_COLUMNS + 2
_BY_SIZE, _BY_TERMS, _SPREAD, _FIRST, _SIZES, _HELD, _WEIGHTS, _SPREADS = range(0, 8 * _PART, _PART)
# Rows of `Weigher.tips` for each tip: its moments, Σ u, and under a mixture Σ w and its means.
_TIP_SPREAD, _TIP_WEIGHT, _TIP_MEANS = range(TIP_ROWS, TIP_ROWS + 3)
_PER_TIP = _TIP_MEANS + TIP_LEVELS + 1
# Rows of `Weigher.looked_up` for each subset of a tip. The first two start as its location in the table.
_REST, _VARIANCE, _RATIO, _FIT, _PER_SUBSET = range(5)


def _fits(tip: Any, offset: Any, floor: Any) -> tuple[list[Any], list[Any]]:
    """The shifted RSS of each subset of a tip, and one over each."""
    shifted = descendants([tip[0] + offset, *tip[1:]], TIP_LEVELS)
    fits, reciprocals = [node[0].at_least(floor) for _, node in shifted], []
    for mask in range(0, len(fits), 2):
        both = 1.0 / (fits[mask] * fits[mask + 1])  # the divider is the bottleneck
        reciprocals += [fits[mask + 1] * both, fits[mask] * both]
    return fits, reciprocals


def _carried(tip: Any, weights: Sequence[Any], spreads: Sequence[Any]) -> tuple[list[Any], Any, list[Any]]:
    """`subtree_moments` of a tip. The compiler leaves out whatever part of it is not used."""
    return subtree_moments(tip, TIP_LEVELS, 0, lambda mask: ([weights[mask]], spreads[mask]))


def _count(weights: list[Any], holding: list[Any], held: Any, tables: Any) -> None:
    """Add the weights of a tip's subsets to the sums by size and by term."""
    for count, weight in enumerate(tally([[weight] for weight in weights])[0]):
        tables[_SIZES + count] += weight
    for term, weight in enumerate(holding):
        held[term] += weight


def _emit_tip(tip: Any, out: Any, held: Any, tables: Any, by_terms: Any, *numbers: Any) -> None:
    """Weigh the subsets of one tip, and write their moments and Σ u to `out`."""
    offset, floor, exponent, cut = numbers
    tip = [tip[row] for row in range(TIP_ROWS)]  # loaded once, so that the steps down are not taken again
    scales = [tables[_BY_SIZE + count] * by_terms[count] for count in range(TIP_LEVELS + 1)]
    fits, reciprocals = _fits(tip, offset, floor)
    ratios = [scales[mask.bit_count()] * reciprocal for mask, reciprocal in enumerate(reciprocals)]
    weights = Emitted.half_powers(ratios, exponent, cut)
    spreads = [weights[mask] * (fit * tables[_SPREAD + mask.bit_count()]) for mask, fit in enumerate(fits)]
    moments, spread, holding = _carried(tip, weights, spreads)
    _count(weights, holding, held, tables)
    for row, value in enumerate([*moments, spread]):
        out[row] = value


def _emit_locations(tip: Any, looked_up: Any, tables: Any, by_terms: Any, *numbers: Any) -> None:
    """Under a mixture, the first step for a tip: where each subset is in the table, its ratio so far, and its RSS."""
    offset, floor, steeper, stretch, bits = numbers
    tip, counts = [tip[row] for row in range(TIP_ROWS)], range(TIP_LEVELS + 1)
    scales = [tables[_BY_SIZE + count] * by_terms[count] for count in counts]
    firsts = [tables[_FIRST + count] for count in counts]
    for mask, (fit, reciprocal) in enumerate(zip(*_fits(tip, offset, floor), strict=True)):
        location = (reciprocal * steeper - stretch).locate(firsts[mask.bit_count()], bits)
        for row, value in enumerate([*location, scales[mask.bit_count()] * reciprocal, fit]):
            looked_up[_PER_SUBSET * mask + row] = value


@inlined
def _look_up(pieces: Floats, looked_up: Floats) -> None:
    """The second step, as a loop. Unrolled in one piece with the others, it spills and takes twice as long."""
    for at in range(0, _PER_SUBSET << TIP_LEVELS, _PER_SUBSET):
        factor, rest, variance = evaluate(pieces, 0, looked_up, at, load(looked_up, (at + 1, 0)))
        store(looked_up, (at + _REST, 0), rest)
        store(looked_up, (at + _VARIANCE, 0), variance)
        store(looked_up, (at + _RATIO, 0), load(looked_up, (at + _RATIO, 0)) * factor)


def _emit_mixed_tip(tip: Any, out: Any, held: Any, tables: Any, looked_up: Any, *numbers: Any) -> None:
    """The last step: as `_emit_tip`, with Σ w and the means."""
    (exponent, cut, spread), starts = numbers, range(0, _PER_SUBSET << TIP_LEVELS, _PER_SUBSET)
    weights = Emitted.half_powers([looked_up[at + _RATIO] for at in starts], exponent, cut)
    once, twice, errors = zip(
        *(
            shrunk(weight, *(looked_up[at + row] for row in (_REST, _VARIANCE, _FIT)))
            for weight, at in zip(weights, starts, strict=True)
        ),
        strict=True,
    )
    tip, spreads = [tip[row] for row in range(TIP_ROWS)], [error * spread for error in errors]
    (total, *_), _, holding = _carried(tip, weights, spreads)
    moments, spread, _ = _carried(tip, twice, spreads)
    firsts = _carried(tip, once, spreads)[0]
    _count(weights, holding, held, tables)
    for row, value in enumerate(
        [*moments, spread, total, *(firsts[packed(i, 0)] for i in range(TIP_LEVELS + 1))]
    ):
        out[row] = value


def _emit_block(node: Any, tips: Any, sums: Any, means: Any, held: Any, levels: Any, mixed: bool) -> None:
    """Carry the moments of a block's tips up to its node."""

    def carried(rows: list[int]) -> tuple[list[Any], Any, list[Any]]:
        def below(mask: int) -> tuple[list[Any], Any]:
            first = (mask >> TIP_LEVELS) * _PER_TIP
            return [tips[first + row] for row in rows], tips[first + _TIP_SPREAD]

        return subtree_moments(node, BLOCK_LEVELS, TIP_LEVELS, below)

    node = [node[row] for row in range(packed(BLOCK_LEVELS + 1, 0))]
    moments, spread, holding = carried(list(range(TIP_ROWS)))
    total = moments[0]
    if mixed:  # of these triangles only the first column is used, and that depends on no other
        (total, *_), _, holding = carried([_TIP_WEIGHT] * TIP_ROWS)
        firsts = carried([_TIP_MEANS + i for i in range(TIP_LEVELS + 1) for _ in range(i + 1)])[0]
        for i in range(BLOCK_LEVELS + 1):
            means[i] += firsts[packed(i, 0)]
    for row, value in enumerate(moments):
        sums[row] += value
    for term, weight in enumerate(holding):
        held[term] += weight
    levels[_WEIGHTS], levels[_SPREADS] = total, spread


_sum_tip, _locate_tip, _sum_mixed_tip = (
    unrolled(_emit_tip),
    unrolled(_emit_locations),
    unrolled(_emit_mixed_tip),
)
_sum_block, _sum_mixed_block = (unrolled(partial(_emit_block, mixed=mixed)) for mixed in (False, True))


@inlined
def _move(sums: Floats, source: int, target: int, rows: int) -> None:
    for row in range(rows):
        add_to(sums, (target + row, 0), load(sums, (source + row, 0)))
        store(sums, (source + row, 0), 0.0)


@inlined
def _carry_term(
    walker: Walker, weigher: Any, term: int, parent: int, slot: int, count: int, apart: int
) -> None:
    """Add the moments of `count` slots that include `term` to their parents'. Σ u of each is in `looked_up`."""
    nodes, sums, means, mixed = walker.nodes, weigher.sums, weigher.means, is_mixed(weigher.weighing)
    low, edge = walker.levels[EDGE, term], walker.levels[EDGE, term + 1]
    # Of a group's columns, the last was included from the parent and the others within the slot.
    for last in range(low + 1, edge + 1):
        node = parent if last == edge else slot
        carry_rows(nodes, sums, weigher.looked_up, node, slot, last, count, apart)
        for index in range(count if mixed else 0):
            carry_mean(nodes, means, node + index * apart, slot + index * apart, last, splat(1.0))
    for index in range(count):
        _move(sums, slot + index * apart, parent + index * apart, packed(edge + 1, 0))
        if mixed:
            _move(means, slot + index * apart, parent + index * apart, edge + 1)


@helper
def _add_lanes(walker: Walker, weigher: Any) -> None:
    """Carry the moments through the terms that the lanes decide, and write their total to `moments`."""
    sums, means, tables, moments = weigher.sums, weigher.means, weigher.tables, weigher.moments
    levels, depth = walker.levels, walker.shape[DEPTH]
    root, terms = levels[NODE, depth], depth + count_bits(walker.shape[N_LANES] - 1)
    count, weight, spread = (
        levels[EDGE, terms],
        load(tables, (_WEIGHTS + depth, 0)),
        load(tables, (_SPREADS + depth, 0)),
    )
    for term in range(depth, terms):
        for lane in range(LANES):
            walker.tips[0, lane] = lane >> term - depth & 1
        taken = load(walker.tips, (0, 0))
        store(tables, (_HELD + term, 0), taken * weight)
        for last in range(levels[EDGE, term] + 1, levels[EDGE, term + 1] + 1):
            carry_in_lanes(walker.nodes, sums, root, root, last, spread, taken)
            if is_mixed(weigher.weighing):
                carry_mean(walker.nodes, means, root, root, last, taken)
    moments.totals[0, WEIGHT], moments.totals[0, SPREAD] = lane_sum(weight), lane_sum(spread)
    moments.totals[0, WEIGHT_MEAN] = lane_sum(load(means, (root, 0)))
    moments.totals[0, WEIGHT_SECOND] = lane_sum(load(sums, (root, 0)))
    for i in range(count if moments.stride else 0):
        for start in range(i + 1 & -LANES, count, LANES):
            store(moments.products, (i, start), 0.0)
    for term in range(terms):
        for row in range(levels[EDGE, term] + 1, levels[EDGE, term + 1] + 1):
            i, edge = walker.sources[row], root + packed(row, 0)
            moments.vectors[HELD, i] = lane_sum(load(tables, (_HELD + term, 0)))
            moments.vectors[FIRST, i] = -lane_sum(load(sums, (edge, 0)))
            moments.vectors[MEAN, i] = -lane_sum(load(means, (root + row, 0)))
            moments.vectors[SECOND, i] = lane_sum(load(sums, (edge + row, 0)))
            for other in range(1, row if moments.stride else 0):
                j = walker.sources[other]
                moments.products[min(i, j), max(i, j)] = lane_sum(load(sums, (edge + other, 0)))
    for row in range(root, root + packed(count + 1, 0)):
        store(sums, (row, 0), 0.0)
    for row in range(root, root + count + 1):
        store(means, (row, 0), 0.0)


class Weigher(NamedTuple):
    weighing: Weighing
    moments: Moments
    """Where a task's sums are left. Sizes whose bound in the task is infinite get no weight."""
    sums: Floats
    means: Floats
    tables: Floats
    tips: Floats
    looked_up: Floats
    accuracy: float
    offset: float
    one_sided: bool = False
    spans: bool = False

    def begin(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        weighing, tables = self.weighing, self.tables
        included, terms = walker.shape[INCLUDED], count_terms(space.rules, tasks.state, IN)
        for added in range(walker.levels[EDGE, walker.shape[DEPTH]] + 1):
            for part in range(0, _SPREADS + 1, _PART):
                store(tables, (part + added, 0), 0.0)
            for lane in range(walker.shape[N_LANES]):
                size, count = included + added + walker.lane_size[lane], terms + added + count_bits(lane)
                if size < len(tasks.bound) and tasks.bound[size] < np.inf:
                    tables[_BY_SIZE + added, lane] = weighing.by_size[size]
                    tables[_SPREAD + added, lane] = weighing.spread[size]
                    tables[_FIRST + added, lane] = weighing.table.first[size]
                if count < len(weighing.by_terms):
                    tables[_BY_TERMS + added, lane] = weighing.by_terms[count]

    def block(self, walker: Walker, code: int) -> bool:
        tables, weighing, looked_up = self.tables, self.weighing, self.looked_up
        offset, floor, exponent, cut = weighing.offset, weighing.floor, weighing.exponent, weighing.cut
        pieces, _, stretch, bits = weighing.table
        columns = walker.levels[SIZE, BLOCK_LEVELS] - walker.shape[INCLUDED]
        for tip in range(TIPS):
            added, terms = columns + count_bits(tip), _BY_TERMS + count_bits(code) + count_bits(tip)
            start, out = tip * TIP_ROWS, tip * _PER_TIP
            if is_mixed(weighing):
                locating = walker.tips, looked_up, tables, tables, offset, floor, 1.0 + stretch, stretch, bits
                _locate_tip(locating, (start, 0, added, terms))
                _look_up(pieces, looked_up)
                mixing = walker.tips, self.tips, tables, tables, looked_up, exponent, cut, weighing.spread[0]
                _sum_mixed_tip(mixing, (start, out, _HELD, added, 0))
            else:
                summing = walker.tips, self.tips, tables, tables, tables, offset, floor, exponent, cut
                _sum_tip(summing, (start, out, _HELD, added, terms))
        node = walker.levels[NODE, BLOCK_LEVELS]
        whole = walker.nodes, self.tips, self.sums, self.means, tables, tables
        starts = node, 0, node, node, _HELD + TIP_LEVELS, BLOCK_LEVELS
        if is_mixed(weighing):
            _sum_mixed_block(whole, starts)
        else:
            _sum_block(whole, starts)
        return True

    def twig(self, space: Space, tasks: Tasks, qr: QRWorkspace, walker: Walker, code: int) -> bool:
        tables, leaves, levels, top = self.tables, self.tips, walker.levels, twig_level(walker)
        rows, columns = walker.shape[LEAF_ROWS], levels[SIZE, top] - walker.shape[INCLUDED]
        for mask in range(1 << top):
            added, terms = columns + walker.leaf_size[mask], count_bits(code | mask)
            scale = load(tables, (_BY_SIZE + added, 0)) * load(tables, (_BY_TERMS + terms, 0))
            spread, first = load(tables, (_SPREAD + added, 0)), load(tables, (_FIRST + added, 0))
            fit = shifted_rss(self.weighing, load(walker.rss, (mask, 0)))
            weight, once, twice, spread = weigh(self.weighing, scale, fit, spread, first)
            store(self.sums, (mask * rows, 0), twice)
            if is_mixed(self.weighing):
                store(self.means, (mask * rows, 0), once)
            add_to(tables, (_SIZES + added, 0), weight)
            store(leaves, (mask, 0), weight)
            store(leaves, (TWIG + mask, 0), spread)
        for term in range(top):
            count, held = 1 << top - term - 1, load(tables, (_HELD + term, 0))
            for pair in range(count):  # Σ w and Σ u of the level above take the place of this one's
                weight, spread = load(leaves, (2 * pair + 1, 0)), load(leaves, (TWIG + 2 * pair + 1, 0))
                store(leaves, (pair, 0), load(leaves, (2 * pair, 0)) + weight)
                store(leaves, (TWIG + pair, 0), load(leaves, (TWIG + 2 * pair, 0)) + spread)
                store(self.looked_up, (pair, 0), spread)
                held += weight
            store(tables, (_HELD + term, 0), held)
            _carry_term(walker, self, term, 0, rows << term, count, rows << term + 1)
        _move(self.sums, 0, levels[NODE, top], rows)
        if is_mixed(self.weighing):
            _move(self.means, 0, levels[NODE, top], levels[EDGE, top] + 1)
        store(tables, (_WEIGHTS + top, 0), load(leaves, (0, 0)))
        store(tables, (_SPREADS + top, 0), load(leaves, (TWIG, 0)))
        return True

    def leave(self, walker: Walker, code: int, term: int) -> None:
        levels, tables = walker.levels, self.tables
        if code >> term & 1:
            add_to(tables, (_HELD + term, 0), load(tables, (_WEIGHTS + term, 0)))
            store(self.looked_up, (0, 0), load(tables, (_SPREADS + term, 0)))
            _carry_term(walker, self, term, levels[NODE, term + 1], levels[SLOT, term], 1, 0)
        _move(tables, _WEIGHTS + term, _WEIGHTS + term + 1, 1)
        _move(tables, _SPREADS + term, _SPREADS + term + 1, 1)

    def end(self, space: Space, tasks: Tasks, walker: Walker) -> None:
        _add_lanes(walker, self)
        n_sizes, totals = len(tasks.bound) - walker.shape[INCLUDED], self.moments.totals
        for added in range(n_sizes):
            totals[0, BY_PICKS + added] = 0.0
        for added in range(walker.levels[EDGE, walker.shape[DEPTH]] + 1):
            for lane in range(walker.shape[N_LANES]):
                if added + walker.lane_size[lane] < n_sizes:
                    totals[0, BY_PICKS + added + walker.lane_size[lane]] += self.tables[_SIZES + added, lane]
        charge(tasks, prices.WALK, int(multiply_adds(space.rules, tasks.state) * (6 << walker.shape[DEPTH])))


def new_weigher(weighing: Weighing, moments: Moments, walker: Walker) -> Weigher:
    rows = len(walker.nodes), len(walker.nodes), _SPREADS + _PART, TIPS * _PER_TIP, _PER_SUBSET << TIP_LEVELS
    sums, means, tables, tips, looked_up = aligned_zeros(*((count, LANES) for count in rows))
    return Weigher(weighing, moments, sums, means, tables, tips, looked_up, weighing.accuracy, weighing.floor)
